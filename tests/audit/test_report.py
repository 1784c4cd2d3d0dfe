"""What the report counts, and what it says is in force or missing."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from urllib.parse import urlsplit

import pytest
from django.http import QueryDict
from hypothesis import given
from hypothesis import strategies as st

from approvals import runs, steering
from approvals.accounts.users import add_user
from approvals.words import Dial
from audit import log
from audit.access import operator
from audit.articles import ARTICLES, PARAGRAPHS, within
from audit.erasure import retention
from audit.events import event, timestamp
from audit.explanations import records as explanations
from audit.incidents import records as incidents
from audit.models import Body
from audit.reports import document, figures, record, tally
from audit.reports.controls import CONTROLS
from audit.reports.duties import articles, duties
from audit.reports.forms import ScopeForm
from audit.reports.scope import MAX_SLICES, Scope
from audit.types import TYPES
from oversight import Effect, decide, flow, tool
from tests.support.driving import AGENT, publish, run, start

TODAY = datetime.now(UTC).date()
AROUND_NOW = Scope(TODAY - timedelta(1), TODAY + timedelta(1))
SPRING = Scope(date(2025, 4, 1), date(2025, 6, 30))
BLANK = dict.fromkeys(record.FIELDS, "")


@tool(effect=Effect.READ)
def look() -> int:
    return 1


@tool(effect=Effect.IRREVERSIBLE, editable=["amount"])
def remit(amount: int) -> int:
    return amount


@flow(tools=[remit])
def payout(amount: int) -> int:
    return remit(amount)


@flow(tools=[look], flows=[payout])
def repay(amount: int) -> int:
    look()
    return payout(amount)


@flow(flows=[payout])
def gift(amount: int) -> int:
    return payout(amount)


def always(data):
    return True


@flow(tools=[look], flows=[repay, gift])
def desk(refunded: int = 0, given: int = 0) -> int:
    decide(bool, "Is it polite?", data="Hello", stand_in=always)
    look()
    return (repay(refunded) if refunded else 0) + (gift(given) if given else 0)


def of(*flows):
    return Scope(AROUND_NOW.since, AROUND_NOW.until, flows)


def counts(scope=AROUND_NOW):
    return {key: number for key, number in tally.count(scope)["counts"].items() if number}


def report(scope=AROUND_NOW):
    return document.build(tally.count(scope))


def duty(built, paragraph):
    found = (each for article in built["articles"] for each in article["duties"])
    return next(each for each in found if each["paragraph"] == paragraph)


def controls(built, paragraph):
    return " ".join(said["text"] for said in duty(built, paragraph)["controls"])


def missing(built, paragraph):
    return " ".join(duty(built, paragraph)["missing"])


def all_figures(part):
    if isinstance(part, dict) and "shown" in part:
        yield part
    elif isinstance(part, dict):
        # Attention has rates and times, which are no counts of events.
        yield from all_figures([each for name, each in part.items() if name != "attention"])
    elif isinstance(part, list):
        for each in part:
            yield from all_figures(each)


def at(when, stream, type, body=None, **fields):
    past = event(type, body or {}, **fields)
    past.entry["time"] = timestamp(datetime.fromisoformat(when).replace(tzinfo=UTC))
    log.record(stream, past)


def a_days_work():
    publish(
        "rules:\n- {allow: remit, when: args.amount < 5}\n- {deny: remit, when: args.amount > 900}"
    )
    run(desk, refunded=10).approve()
    run(desk, refunded=20, given=30).approve(amount=15).reject()
    run(desk, refunded=1)
    run(desk, refunded=1000)
    run(desk, given=40).approve()
    runs.stop(AGENT, run(desk, refunded=50).id)
    run(desk)


def test_the_duties_name_only_what_exists():
    assert [str(article.number) for article in articles()] == list(ARTICLES)
    assert {f"14(4)({point})" for point in "abcde"} <= duties().keys()
    for paragraph, each in duties().items():
        assert any(within(known, paragraph) for known in PARAGRAPHS)
        assert {*each.figures} <= figures.FIGURES.keys()
        assert {*each.controls} <= CONTROLS.keys()
    assert {figure.type for figure in figures.FIGURES.values()} - TYPES.keys() == {""}


def test_a_flow_counts_what_is_nested_in_it_and_nothing_beside_it(db):
    a_days_work()
    refunds, everything = counts(of("repay")), counts()
    del refunds["events"]
    assert refunds == {
        "runs": 5,
        "runs_completed": 2,
        "runs_rejected": 1,
        "runs_denied": 1,
        "runs_stopped": 1,
        "flows_entered": 10,
        "tool_calls": 8,
        "automatic": 6,
        "auto_reads": 5,
        "auto_irreversible": 1,
        "ran_approved": 2,
        "denied": 1,
        "asked": 3,
        "asked_action": 3,
        "decided": 2,
        "approved": 2,
        "approved_quickly": 2,
        "edited": 1,
        "withdrawn": 1,
        "policies": 1,
    }
    assert [everything[key] for key in ("runs", "approved", "rejected")] == [7, 3, 1]
    assert counts(of("desk")) == everything
    assert [counts(of("gift"))[key] for key in ("runs", "approved", "rejected")] == [2, 1, 1]
    assert counts(of("gift", "repay"))["asked"] == counts(of("payout"))["asked"] == 5

    Body.objects.filter(stream__startswith="run/").delete()
    assert counts() == everything


def test_each_link_gives_exactly_its_figure_though_the_log_has_grown(cast):
    for name in ("ann", "bea", "cy"):
        add_user(operator, name, ["reviewer"], ["claims"])
    a_days_work()
    run(desk, refunded=60).approve(cast.rita.actor)
    start(desk, refunded=65)  # It reaches the flow only after the report is made.
    built = [report(), report(of("repay"))]
    run(desk, refunded=70).approve(cast.rita.actor)
    linked = {each["link"]: each for each in all_figures(built)}
    assert {each["key"].partition(":")[0] for each in linked.values()} == {
        *figures.FIGURES,
        "model",
        "team",
    }
    client = cast.client("carla")
    for link, figure in linked.items():
        query = QueryDict(urlsplit(link).query)
        scope = ScopeForm(query).scope()
        assert (
            figures.named(query["figure"], scope).among(scope.entries()).count() == figure["count"]
        )
        if figure["count"] and scope.flows:
            listed = client.get(link).text.count('class="row-link"')
            assert listed == min(figure["count"], 50), link


def test_a_period_holds_whole_days_and_an_expiry_is_nobodys_decision(db):
    times = ["03-31T23:59:59.999999", "04-01T00:00", "06-30T23:59:59.999999", "07-01T00:00"]
    for time in times:
        at(f"2025-{time}", "run/a", "checkpoint.expired", verdict="expired")
    for checkpoint, seconds in (("a", "10"), ("b", "11")):
        same = {"checkpoint": checkpoint, "digest": "d"}
        at("2025-05-01T12:00:00", "run/a", "checkpoint.opened", **same)
        at(f"2025-05-01T12:00:{seconds}", "run/a", "checkpoint.decided", verdict="approve", **same)
    found = counts(SPRING)
    assert [found[key] for key in ("expired", "decided", "approved_quickly")] == [2, 2, 1]
    columns = report(SPRING)["articles"][3]["trend"]["columns"]
    assert {each["label"]: each["total"] for each in columns if each["total"] != "0"} == {
        "1 Apr": "1",
        "29 Apr": "2",
        "24 Jun": "1",
    }


@given(st.dates(date(2000, 1, 1), date(2100, 1, 1)), st.integers(0, 15 * 366 - 1))
def test_slices_cover_the_period_once(since, days):
    slices = Scope(since, since + timedelta(days)).slices()
    assert len(slices) <= MAX_SLICES
    assert (slices[0].since, slices[-1].until) == (since, since + timedelta(days))
    assert all(first.end == second.start for first, second in pairwise(slices))


def test_teams_single_out_nobody(db):
    def join(team, *names):
        return [add_user(operator, name, ["reviewer"], [team]).actor for name in names]

    def rows():
        return tally.count(AROUND_NOW)["teams"]

    ann, *_ = join("claims", "ann", "bea", "cy")
    [solo] = join("legal", "solo")
    run(desk, given=1).approve(ann)
    run(desk, given=2).reject(by=solo)
    assert rows() == []  # The total less the team would be one person's figure.
    join("finance", "dan", "eve")
    assert rows() == [["claims", 1, 0], ["", 0, 1]]
    assert solo.id not in str(report()) and "solo" not in str(report())


def test_controls_are_those_at_the_end_of_the_period(cast):
    old = {"layer": "organisation", "text": "rules: [{deny: remit}]"}
    at("2025-01-01", "policy", "policy.published", old, versions={"policy": 1})
    at("2025-06-01", "control", "halt.set", {"scope": "gift"})
    at("2025-07-01", "control", "halt.lifted", {"scope": "gift"})
    publish("rules: [{ask: remit, quorum: 2}]")
    steering.set_dial(operator, "repay", Dial.ASK_EVERY_WRITE, "Caution.")
    steering.freeze(operator, "*", "Audit.")
    retention.set_period(cast.carla.actor, 24, "Our schedule.")

    then, now = report(SPRING), report()
    assert then["policy"][0]["rules"] == ["Deny remit."]
    assert "2 reviewers must approve" in now["policy"][0]["rules"][0]
    assert "held for the whole period" in controls(then, "14(3)")
    assert "Dial" not in controls(then, "14(3)")
    assert "repay asks before every write" in controls(now, "14(3)")
    assert controls(then, "26(5)") == "The flow gift was halted, since 1 June 2025."
    assert controls(now, "26(5)") == "Every flow was frozen."
    assert (missing(then, "19(1)"), missing(now, "19(1)")) == ("No retention period was set.", "")
    assert "24 months" in controls(now, "19(1)")
    assert ("0 users" in controls(then, "26(2)"), "4 users" in controls(now, "26(2)")) == (
        True,
        True,
    )


def test_gaps_close_when_the_evidence_exists(cast):
    carla = cast.carla.actor
    run(desk)
    at(f"{TODAY}", "run/x", "model.intent", versions={"model": "anthropic:model-4.5"})
    long_ago = datetime.now(UTC) - timedelta(days=16)
    incident = incidents.open_incident(carla, "Wrong payment", "serious", long_ago)
    before = report()
    assert before["gaps"][0].startswith("Overdue: 1 serious incident")
    assert "has no record" in before["record"]["missing"][0]
    assert "No seal was sent" in missing(before, "12(1)")
    assert "stand-ins took 1 request" in missing(before, "15(1)")
    assert "No attestation" in missing(before, "26(7)")

    incidents.record_report(carla, incident, "authority", "The authority", datetime.now(UTC))
    log.record("seals", event("seal.delivered", {}))
    record.attest(carla, "26(7)", "The works council was told.", TODAY)
    values = dict.fromkeys(BLANK, "x") | {"risk_class": "annex_3", "role": "both"}
    record.change(carla, values | {"models": "model-4"}, 0)
    after = report()
    assert missing(after, "73(1)") == "Reported after the deadline: 1 serious incident."
    assert missing(after, "12(1)") == missing(after, "26(7)") == ""
    assert after["record"]["missing"] == ["The log shows 1 model that the record does not name."]
    assert "No attestation" in missing(report(SPRING), "26(7)")  # It is dated later.

    record.change(carla, values | {"models": "Model-4.5."}, record.read().version)
    record.withdraw(carla, record.read().standing[0].entry["seq"], "It was another system.")
    last = report()
    assert last["record"]["missing"] == []
    assert "No attestation" in missing(last, "26(7)")
    assert "compliant" not in str([before, after, last]).lower()


@pytest.mark.parametrize(
    ("role", "risk_class", "expected"),
    [
        ("", "", [None, None, None, None]),
        ("provider", "", [None, False, True, False]),
        ("deployer", "annex_1", [False, True, False, False]),
        ("both", "annex_3", [True, True, True, True]),
        ("both", "not_high", [False, False, True, False]),
    ],
)
def test_whose_duty_follows_the_record(role, risk_class, expected):
    stated = record.Record(BLANK | {"role": role, "risk_class": risk_class})
    paragraphs = ("14(1)", "26(2)", "50(1)", "86(1)")
    assert [duties()[each].ours(stated)[0] for each in paragraphs] == expected


def test_a_retried_call_counts_once(db):
    failures = [ConnectionError()] * 2

    @tool(effect=Effect.IRREVERSIBLE, idempotent=True)
    def shaky() -> None:
        if failures:
            raise failures.pop()

    @flow(tools=[shaky])
    def shaking():
        shaky()

    run(shaking).approve()
    counts = tally.count(AROUND_NOW)["counts"]
    assert (counts["tool_calls"], counts["ran_approved"]) == (3, 1)


def test_explanations_count_for_the_flows_of_their_run(db):
    @flow
    def part(): ...

    @flow(flows=[part])
    def whole():
        part()

    explained = run(whole)
    explanations.produce(operator, explained.id, "", len(explained.events()), [], "Us")
    scopes = (replace(AROUND_NOW, flows=(name,)) for name in ("whole", "part", "mailing"))
    assert [tally.count(scope)["counts"]["explanations"] for scope in scopes] == [1, 1, 0]
