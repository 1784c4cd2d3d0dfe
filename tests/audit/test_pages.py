import html
import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.template import engines
from django.test import Client
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from audit import log, sealer
from audit.errors import Invalid
from audit.events import event, timestamp
from audit.models import Body, Entry, Leaf
from audit.pages import conditions, stretches, text
from audit.pages.filters import LogFilter, suggestions
from audit.pages.names import names_of
from audit.pages.paging import page_of

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


def at(time, type="tool.intent", body=None, **fields):
    made = event(type, body or {}, **fields)
    made.entry["time"] = timestamp(datetime.fromisoformat(time).replace(tzinfo=UTC))
    return made


def listed(reply):
    return re.findall(r'class="row-link" href="/log/([^"]+)"', reply.text)


def rendered(source, **context):
    return engines["django"].from_string("{% load ui %}" + source).render(context)


def words(markup):
    return html.unescape(re.sub(r"<[^>]+>", "", markup))


@pytest.fixture
def history(cast):
    refund = {"flow": "refund", "tool": "pay"}
    decided = {"actor": cast.rita.pseudonym, "verdict": "approve", **refund}
    log.record(
        "run/a",
        at("2020-03-01T00:00", "run.started", {"input": {"order_id": "<b>1</b>"}}, flow="refund"),
        at("2020-03-02T23:59:59.999999", "checkpoint.decided", **decided),
        at("2020-03-03T00:00", verdict="allow", **refund),
    )
    log.record("run/b", at("2020-03-02T00:00", flow="lookup", tool="get", verdict="allow"))
    return cast.client("carla")


@pytest.mark.parametrize("address", ["/log", "/log/run/a/1"])
def test_only_compliance_and_admins_read_the_log(cast, history, address):
    statuses = {name: cast.client(name).get(address).status_code for name in ("carla", "adam")}
    assert statuses == {"carla": 200, "adam": 200}
    assert [cast.client(name).get(address).status_code for name in ("rita", "bot")] == [403, 403]
    assert Client().get(address).url.startswith("/sign-in")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("until=2020-12-31", "a/3 a/2 b/1 a/1"),
        ("since=2020-03-02&until=2020-03-02", "a/2 b/1"),
        ("type=run.started", "a/1"),
        ("flow=lookup", "b/1"),
        ("tool=pay", "a/3 a/2"),
        ("verdict=allow", "a/3 b/1"),
        ("verdict=allow&flow=refund", "a/3"),
        ("actor=RITA", "a/2"),
        ("actor=system", "a/3 b/1 a/1"),
        ("stream=run/a", "a/3 a/2 a/1"),
        ("flow=lookup&tool=pay", ""),
    ],
)
def test_filters_choose_events_newest_first(history, query, expected):
    reply = history.get(f"/log?{query}")
    assert reply.status_code == 200
    assert listed(reply) == [f"run/{place}" for place in expected.split()]


def test_a_bad_filter_is_named_and_lists_nothing(history):
    for query, cause in [
        ({"since": "March"}, "Write the date as"),
        ({"since": "2020-03-02", "until": "2020-03-01"}, "ends before it starts"),
        ({"type": "run.begun"}, "no event type “run.begun”"),
        ({"flow": "<refnud>"}, "No event has the flow “<refnud>”"),
        ({"tool": "x" * 201}, "at most 200"),
        ({"verdict": "maybe"}, "No event has the verdict “maybe”"),
        ({"actor": "nobody"}, "no user “nobody”"),
        ({"stream": "run/c"}, "No event has the stream “run/c”"),
    ]:
        reply = history.get("/log", query)
        assert (reply.status_code, listed(reply)) == (422, [])
        assert cause in words(reply.text)
        with pytest.raises(Invalid, match=cause):
            LogFilter(query).entries()
    assert listed(history.get("/log?since=0001-01-01&until=9999-12-31&flow=lookup")) == ["run/b/1"]


def test_a_bad_place_is_refused(history):
    moment = "2020-01-01 00:00+00:00"
    for cursor in ["x", "~", "x~1", f"{moment}~{2**70}", f"{moment}~1~1", "0001-01-01T00:00+09~1"]:
        assert history.get("/log", {"after": cursor}).status_code == 422
    assert history.get(f"/log/run/a/{2**70}").status_code == 404


def test_suggestions_are_the_values_in_the_log(history):
    assert suggestions() == {
        "flow": ["lookup", "refund"],
        "tool": ["get", "pay"],
        "verdict": ["allow", "approve"],
    }


@pytest.mark.parametrize("order", [("-time", "-id"), ("time", "-seq"), ("seq",)])
@pytest.mark.parametrize("size", [1, 4, 6, 12, 13])
def test_paging_visits_each_row_once_in_both_directions(db, order, size):
    log.record("run/a", *(at(f"2020-01-0{1 + n % 3}") for n in range(12)))
    rows = Entry.objects.all()
    pages = [page_of(rows, order, {}, size)]
    while pages[-1].next and len(pages) < 20:
        pages.append(page_of(rows, order, {"after": pages[-1].next}, size))
    assert [row for page in pages for row in page.items] == list(rows.order_by(*order))
    back = [pages[-1]]
    while back[-1].previous and len(back) < 20:
        back.append(page_of(rows, order, {"before": back[-1].previous}, size))
    assert back == pages[::-1]


def test_the_next_page_keeps_its_filters_and_its_place(cast):
    log.record("run/a", *(at("2020-01-01", tool=tool) for tool in ["x", "y"] * 52))
    client = cast.client("carla")
    link = re.search(r'rel="next" href="([^"]+)"', client.get("/log?tool=x").text)[1]
    log.record("run/a", at("2021-01-01", tool="x"))
    assert listed(client.get(f"/log{html.unescape(link)}")) == ["run/a/3", "run/a/1"]


@pytest.mark.parametrize("query", ["tool=x&verdict=deny", "tool=x&verdict=deny&flow=refund"])
def test_filters_that_seldom_meet_are_searched_in_stretches(cast, monkeypatch, query):
    monkeypatch.setattr(conditions, "RARE", 0)
    monkeypatch.setattr(stretches, "FLOW_COST", 1)
    monkeypatch.setattr(stretches, "FIRST", 3)
    monkeypatch.setattr(stretches, "FURTHER", 5)
    meeting = (1, 9, 10, 21, 22, 23)  # Three events share each day, so stretches end among equals.
    for seq in range(1, 41):
        tool, verdict = ("x", "allow") if seq % 2 else ("y", "deny")
        fields = {"tool": tool, "verdict": verdict, "flow": "refund"}
        fields |= {"tool": "x", "verdict": "deny"} if seq in meeting else {}
        log.record("run/a", at(f"2020-01-{1 + seq // 3:02}", **fields))
    client = cast.client("carla")
    pages = [client.get(f"/log?{query}")]
    assert "No match in this stretch" in pages[0].text
    assert "the search stopped at 12 Jan 2020" in words(pages[0].text)
    while link := re.search(r'href="([^"]+)">Search further back', pages[-1].text):
        pages.append(client.get(f"/log{html.unescape(link[1])}"))
    assert len(pages) > 2
    found = [each for page in pages for each in listed(page)]
    assert found == [f"run/a/{seq}" for seq in reversed(meeting)]
    assert not any("No event matches" in page.text for page in pages)
    back = re.search(r'rel="prev" href="([^"]+)"', pages[-1].text)[1]
    earlier = client.get(f"/log{html.unescape(back)}")
    assert listed(earlier) == found and "Search further back" in earlier.text
    assert "No older event matches" in client.get(f"/log?{query}&after=2019-01-01 00:00Z~0").text
    since = client.get(f"/log?{query}&since=2020-01-08&until=2020-01-08")
    assert listed(since) == found[:3] and "Search further back" not in since.text
    assert "Search further back" not in client.get("/log?tool=y").text


def test_a_large_flow_that_has_long_been_idle_is_searched_in_stretches(cast, monkeypatch):
    monkeypatch.setattr(conditions, "RARE", 1)
    monkeypatch.setattr(stretches, "FIRST", 30)
    log.record("run/a", at("2020-01-01", flow="idle"), at("2020-01-02", flow="idle"))
    log.record("run/b", *(at(f"2021-01-{1 + day % 28:02}", flow="busy") for day in range(80)))
    log.record("run/a", at("2021-02-01", flow="outer"))
    client = cast.client("carla")
    first = client.get("/log?flow=idle")
    assert listed(first) == ["run/a/3"]
    link = re.search(r'href="([^"]+)">Search further back', first.text)[1]
    last = client.get(f"/log{html.unescape(link)}")
    assert listed(last) == ["run/a/2", "run/a/1"] and "Search further back" not in last.text


def plan_of(rows):
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            return rows.explain()
        # The table is so small here that reading it whole would be the better plan.
        cursor.execute("SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = 0")
        try:
            return rows.explain()
        finally:
            cursor.execute("RESET enable_seqscan; RESET enable_bitmapscan; RESET enable_sort")


def test_each_filter_reads_its_index_in_order(history):
    log.record("run/c", *(at("2021-01-01", "tool.result", flow="other") for _ in range(300)))
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE audit_entry")
    for query, index in [
        ({"since": "2020-01-01"}, "entry_time"),
        ({"type": "run.started"}, "entry_type"),
        ({"outcome": "failed"}, "entry_type"),
        ({"outcome": "approve"}, "entry_verdict"),
        ({"tool": "pay"}, "entry_tool"),
        ({"verdict": "allow"}, "entry_verdict"),
        ({"actor": "rita"}, "entry_actor"),
        ({"kind": "in_doubt"}, "entry_kind"),
        ({"stream": "run/a"}, "entry_no_fork|autoindex"),
    ]:
        form = LogFilter(query)
        plan = plan_of(form.entries().order_by(*form.newest_first())[:51])
        assert re.search(index, plan), plan
        assert not re.search(r"TEMP B-TREE|->  Sort", plan), plan


def test_the_page_counts_nothing_and_more_rows_need_no_more_queries(cast, history):
    def queries(address):
        with CaptureQueriesContext(connection) as captured:
            history.get(address)
        return [query["sql"] for query in captured]

    few, many = queries("/log?type=checkpoint.decided"), queries("/log")
    assert len(few) == len(many) > 0
    assert "COUNT(" not in "".join(many)
    assert names_of(["system", cast.rob.pseudonym, "u-gone"]) == {
        "system": "System",
        cast.rob.pseudonym: "rob",
        "u-gone": "u-gone",
    }


def test_an_event_shows_its_body_its_run_and_its_leaf(history):
    before = history.get("/log/run/a/1").text
    assert "Order id<b>1</b>" in words(before)
    assert 'href="/runs/a"' in before
    assert "Not sealed yet" in before
    assert log.read("run/a")[1].entry["prev"] in before
    sealer.seal()
    leaf = Leaf.objects.get(entry__stream="run/a", entry__seq=1)
    assert f"Leaf index{leaf.index}\n" in words(history.get("/log/run/a/1").text)


def test_a_body_is_called_erased_only_if_an_erasure_names_it(history):
    assert not re.search("Erased|Missing", history.get("/log/run/a/1").text)
    Body.objects.filter(stream="run/a", seq__in=[1, 2]).delete()
    log.record("run/a", event("content.erased", {"erased": {"run/a": [1]}}))
    named, quiet = (history.get(f"/log/run/a/{seq}").text for seq in (1, 2))
    assert "Erased" in named and 'href="/log/run/a/4"' in named
    assert "Erased" not in quiet and "no erasure names it" in quiet
    fates = [rendered("{{ event|fate }}", event=each) for each in log.read("run/a", last=2)]
    assert fates == ["erased", "removed without an erasure"]


def test_awkward_text_stays_text_in_a_browser(cast, site, page):
    deep = "bottom"
    for _ in range(120):
        deep = {"k": deep}
    body = {"<i>k</i>": "<img src=x>pay \u202e001\0", "long": "x" * 20_000, "deep": deep}
    log.record("run/a", event("tool.result", body))
    cast.sign_in(page, "carla")
    page.goto(f"{site}/log")
    page.get_by_role("link", name="Tool returned").click()
    shown = page.locator(".values").first.inner_text()
    for part in ("<i>k</i>", "<img src=x>pay U+202E001U+0000", "x" * 20_000, "bottom"):
        assert part in shown
    assert json.loads(page.locator("pre").first.text_content()) == body
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


@pytest.mark.parametrize(
    "character", "\0\x1b\r\x7f\x85\xad\u200b\u200d\u2028\u202e\u2066\u3164\ufe0f\ufeff\U000e0041"
)
def test_hidden_characters_are_shown(character):
    assert words(text.visible(f"a{character}b")) == f"aU+{ord(character):04X}b"
    assert character not in text.labelled({character: [character]}) + text.as_json(character)


def test_ordinary_text_is_left_alone():
    ordinary = "Grüße, 你好, مرحبا 👍 \u2764\ufe0f 1\u00a0000\r\n\tend"
    assert text.visible(ordinary) == ordinary


def leaves(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


@given(JSON)
def test_any_value_is_shown_whole_and_adds_no_markup(value):
    markup = text.labelled(value)
    assert not re.search(r"<(?!/?(dl|div|dt|dd|ol|li|span|bdi|code)[ >])", markup)
    restored = re.sub(
        r"<span class=.hidden[^>]*>U\+(\w+)<", lambda m: f"{chr(int(m[1], 16))}<", markup
    )
    for leaf in leaves(value):
        assert (leaf if isinstance(leaf, str) else str(leaf).lower()) in words(restored)
    assert json.loads(text.as_json(value)) == value


@pytest.mark.parametrize(
    ("filter", "value", "expected"),
    [
        ("cost", None, "unknown"),
        ("cost", 0, "$0.00"),
        ("cost", 7, "$0.000007"),
        ("cost", 4200, "$0.0042"),
        ("cost", 1_234_500_000, "$1,234.50"),
        ("duration", 0.25, "250 ms"),
        ("duration", 1.26, "1.3 s"),
        ("duration", 3601, "1 h"),
        ("duration", timedelta(hours=2, minutes=5, seconds=9), "2 h 5 min"),
        ("duration", None, ""),
        ("moment", "2026-03-03T15:05:09+01:00", "3 Mar 2026, 14:05:09 UTC"),
        ("moment", None, ""),
        ("short", "0123456789abcdef", "89abcdef"),
        ("event_words", "new.type", "new.type"),
    ],
)
def test_filters_word_values(filter, value, expected):
    assert words(rendered(f"{{{{ value|{filter} }}}}", value=value)) == expected


@pytest.mark.parametrize(("hours", "expected"), [(4.5, "in 4 h"), (-50, "2 d ago")])
def test_relative_times_look_both_ways(hours, expected):
    time = datetime.now(UTC) + timedelta(hours=hours)
    assert words(rendered("{{ time|relative }}", time=time)) == expected


@pytest.mark.parametrize(
    "source",
    [
        "{% badge x %}",
        "{% raw_json x %}",
        "{% difference rows %}",
        "{% claimed x %}{{ x }}{% endclaimed %}",
        "{% established %}{{ x }}{% endestablished %}",
        "{% quoted %}{{ x }}{% endquoted %}",
        "{% empty_state x %}{{ x }}{% endempty_state %}",
        '{% include "components/warnings.html" %}',
    ],
)
def test_components_escape_what_they_show_exactly_once(source):
    x = "<script>"
    markup = rendered(source, x=x, warnings=[x], rows=[{"label": x, "before": x, "after": [x]}])
    assert x not in markup
    assert "&lt;script&gt;" in markup
    assert "&amp;" not in markup
