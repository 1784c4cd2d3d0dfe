"""Choosing part of the log by period, flow, outcome, kind, article and data subject."""

from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit import log
from audit.errors import Invalid
from audit.models import Entry, Subject
from audit.pages import conditions
from audit.pages.filters import LogFilter, describe
from audit.pages.periods import days_of
from audit.subjects import subject_key
from tests.audit.test_pages import at, listed, plan_of, words

DAY = "2020-03-01"


@pytest.fixture
def runs(db):
    """In run a, support routes to refund, which calls on payout. Run b never gets to refund."""

    def within(flow, type, **fields):
        return at(DAY, type, root="support", flow=flow, **fields)

    log.record(
        "run/a",
        within("support", "run.started"),
        within("refund", "checkpoint.opened", kind="plan", verdict="ask", step="2.1"),
        within("refund", "checkpoint.decided", kind="plan", verdict="reject", step="2.1"),
        within("payout", "checkpoint.expired", kind="action", verdict="expired", step="2.2.1"),
        within("support", "run.expired"),
    )
    log.record("run/b", within("support", "run.started"), within("support", "run.failed"))
    log.record("run/c", at(DAY, "run.started", root="invoice", flow="invoice"))
    log.record("control", *(at(DAY, "halt.set", flow=flow) for flow in ("refund", None, "invoice")))
    log.record("policy", at(DAY, "policy.published"))
    Subject.objects.create(key=subject_key("Zoë Müller"), stream="run/b")
    Subject.objects.create(key=subject_key("Zoë Müller"), stream="run/a", step="2.2")


def chosen(**query):
    places = LogFilter(query).entries().order_by("id").values_list("stream", "seq")
    return " ".join(f"{stream.removeprefix('run/')}{seq}" for stream, seq in places)


@pytest.mark.parametrize("rare", [0, 2000])
def test_a_flow_brings_its_whole_runs_and_the_halts_that_cover_it(runs, monkeypatch, rare):
    monkeypatch.setattr(conditions, "RARE", rare)
    assert chosen(flow="refund") == "a1 a2 a3 a4 a5 control1 control2"
    assert chosen(flow="support") == "a1 a2 a3 a4 a5 b1 b2 control2"
    both = "a1 a2 a3 a4 a5 c1 control2 control3"
    assert chosen(flow=["payout", "invoice"]) == chosen(flow="payout, invoice") == both


def test_filters_by_outcome_kind_article_and_subject(runs):
    assert chosen(outcome="failed") == "b2"
    assert chosen(outcome="expired") == "a4 a5"
    assert chosen(kind="plan") == "a2 a3"
    assert chosen(kind="plan", outcome="reject") == "a3"
    assert chosen(article="14(4)(d)") == "a3"
    assert chosen(article="14", flow="invoice") == "control2 control3"
    assert chosen(type="run.failed,policy.published") == "b2 policy1"
    assert chosen(subject=subject_key(" ZOË MÜLLER")) == "a4 b1 b2"


def test_a_choice_that_cannot_be_meant_is_refused(runs):
    for query, cause in [
        ({"article": "1"}, "No event is mapped to “1”"),
        ({"article": "14(9)"}, "No event is mapped"),
        ({"flow": "refund,refnud"}, "No event has the flow “refnud”"),
        ({"flow": ",".join(map(str, range(101)))}, "at most 100"),
        ({"outcome": "won"}, "no outcome “won”"),
        ({"kind": "chat"}, "no kind of checkpoint"),
        ({"period": "last_quarter", "since": DAY}, "not both"),
        ({"subject": "Zoë Müller"}, "Nothing is tagged"),
    ]:
        with pytest.raises(Invalid, match=cause):
            LogFilter(query).entries()


def test_a_rare_flow_an_article_and_a_subject_need_no_scan(runs):
    for query in [
        {"flow": "refund"},
        {"article": "14(4)(d)"},
        {"subject": subject_key("Zoë Müller")},
    ]:
        plan = plan_of(LogFilter(query).entries())
        assert "SCAN audit_entry" not in plan and "Seq Scan" not in plan, plan
        assert "SEARCH audit_entry" in plan or "Index Cond" in plan, plan


def test_kept_parameters_hold_dates_and_no_name(runs, cast):
    kept = LogFilter(
        {"period": "today", "actor": "rita", "flow": ["refund", "payout"]}
    ).parameters()
    today = kept["since"]
    assert abs(date.fromisoformat(today) - datetime.now(UTC).date()) <= timedelta(1)
    assert kept == {
        "since": today,
        "until": today,
        "flow": "payout,refund",
        "actor": cast.rita.pseudonym,
    }
    assert LogFilter(kept).parameters() == kept
    assert describe(kept) == f"From {today} · to {today} · flow payout, refund · actor rita"


def test_a_subjects_name_is_posted_and_goes_no_further(runs, cast):
    client = cast.client("carla")
    reply = client.post("/log", {"person": "Zoë Müller", "outcome": "failed", "flow": ""})
    assert reply.url == f"/log?outcome=failed&subject={subject_key('Zoë Müller')}"
    page = client.get(reply.url)
    assert listed(page) == ["run/b/2"] and "Müller" not in page.text
    unknown = client.post("/log", {"person": "Nobody Known"})
    assert (unknown.status_code, listed(unknown)) == (422, [])
    assert 'value="Nobody Known"' in unknown.text and "Nothing is tagged" in unknown.text


def test_an_event_says_what_it_is_evidence_for(runs, cast):
    client = cast.client("carla")
    page = client.get("/log/run/a/3").text
    assert "Art. 14(4)(d)Overseers can decline" in words(page)
    assert listed(client.get("/log?article=14%284%29%28d%29")) == ["run/a/3"]
    assert len(listed(client.get("/log?flow=payout&flow=invoice"))) == 8 < Entry.objects.count()


@pytest.mark.parametrize(
    ("period", "first", "last"),
    [
        ("last_7_days", "2028-02-24", "2028-03-01"),
        ("last_month", "2028-02-01", "2028-02-29"),
        ("this_quarter", "2028-01-01", "2028-03-01"),
        ("last_quarter", "2027-10-01", "2027-12-31"),
        ("last_year", "2027-01-01", "2027-12-31"),
    ],
)
def test_periods(period, first, last):
    assert [*map(str, days_of(period, date(2028, 3, 1)))] == [first, last]


@given(st.dates(date(1971, 1, 1)))
def test_last_quarter_is_whole_and_ends_where_this_one_starts(today):
    (first, last), (start, _) = days_of("last_quarter", today), days_of("this_quarter", today)
    assert last + timedelta(1) == start
    assert (first.day, first.month % 3, last.month - first.month) == (1, 1, 2)
