"""The home page's figures and proposals, from runs on the real engine."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals import control, runs, steering
from approvals.attention import votes
from approvals.drills import announcing, planting
from approvals.gate.journal import claim
from approvals.models import Bookmark, Draft, Run
from approvals.policy.parse import parse
from approvals.words import Dial
from audit import log
from audit.access import operator
from audit.incidents.records import open_incident
from oversight import decide, flow
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.guidance import guidance_from
from oversight.monitoring import changes, dial, drift, facts, index, proposals
from oversight.monitoring.models import Change, Day, Proposal, RunFacts, Versions
from oversight.providers.base import Reply
from oversight.shop import seed
from oversight.shop.flows import support
from tests.approvals.test_drills import Lucky
from tests.audit.test_report_pages import text_of
from tests.support.driving import AGENT, Driven, publish, run, start, work
from tests.support.erasure import erase, tables_with
from tests.support.flows import mailing, payment


class Priced:
    """Gets its first answer wrong if it is `clumsy`."""

    provider = "acme"

    def __init__(self, name, cost):
        self.name, self.cost = name, cost

    def answer(self, question):
        wrong = self.name == "clumsy" and not question.turns
        return Reply("?" if wrong else '{"value": 1}', tokens={"input": 1}, cost=self.cost)


@pytest.fixture
def ask(db):
    @flow
    def counting() -> int:
        return decide(int, "How many?", data="one")

    def ask(times, name="good", cost=100, guidance=()):
        around = Surroundings(model=Priced(name, cost), guidance=guidance_from(guidance, "all"))
        for _ in range(times):
            start(counting)
            execute(claim(1, timedelta(days=1))[0], around)

    return ask


def settle():
    """What the scheduler does."""
    index.catch_up()
    votes.follower.follow()
    proposals.refresh()
    return {(each.kind, each.flow): each for each in Proposal.objects.all()}


def words(client, address="/monitoring"):
    main = client.get(address).text.partition("<main")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", main)).split())


def write(message):
    return run(support, customer_id="C-1", message=message)


def test_each_ended_run_counts_once_on_its_path_and_drills_never(cast, monkeypatch):
    monkeypatch.setattr("approvals.following.BATCH", 7)
    seed.add_customers()
    announcing.announce(cast.adam.actor, 25, "A few requests are made up.")
    write("No more spam.")
    write("Refund A-1001.").reject()
    write("Refund A-1002.").approve().approve()
    write("Close my account.")
    planting.plant_due(Lucky(1))
    Driven(Run.objects.filter(drill=True)[0].id).reject(by=cast.rita.actor)
    settle(), settle()
    fields = ("route", "path", "status", "asked", "rejections")
    assert [*RunFacts.objects.order_by("leaf").values_list(*fields)] == [
        ("account", "account/set_preferences", "completed", False, 0),
        ("refund", "refund", "rejected", True, 1),
        ("refund", "refund", "completed", True, 0),
    ]
    shown = words(cast.client("adam"))
    assert "support 3 Completed 2 · Rejected 1 67% 0" in shown
    assert "refund 2 Completed 1 · Rejected 1 100% 0" in shown
    assert "account → set_preferences 1 Completed 1 0% 0" in shown

    # A log from before these indexes, and in one batch, gives the same.
    monkeypatch.undo()
    for table in (RunFacts, Day, Versions, Bookmark.objects.filter(name="monitoring")):
        getattr(table, "objects", table).all().delete()
    index.catch_up()
    assert words(cast.client("adam")) == shown


def test_the_page_reads_nothing_that_grows_with_the_runs(cast, ask):
    ask(2, "clumsy"), ask(1, cost=None)
    settle()
    client = cast.client("adam")
    with CaptureQueriesContext(connection) as queries:
        assert "2 Retries at least $0.0004 Cost" in words(client)
    growing = ("monitoring_runfacts", "approvals_vote")
    assert not [each for each in queries if any(name in each["sql"] for name in growing)]
    assert client.get("/monitoring?period=ever").status_code == 422


def test_latency_leaves_out_waits_even_where_they_overlap():
    timeline = [
        (0, "run.started", ""),
        (1, "checkpoint.opened", "1.1.1"),
        (2, "wait.started", "1.2.1"),
        (20, "checkpoint.decided", "1.1.1"),
        (30, "wait.ended", "1.2.1"),
        (32, "run.held", ""),
        (50, "tool.intent", "2"),
        (54, "run.completed", ""),
    ]
    named = {"stream": "run/1", "flow": "f"}
    entries = [
        named | {"time": f"2026-01-01T00:00:{second:02}Z", "type": type, "step": step}
        for second, type, step in timeline
    ]
    assert facts.facts_of(entries, 0).latency == 7000


def test_drift_after_a_new_model_is_on_the_page_and_in_the_report(cast, ask, tmp_path):
    ask(changes.FEWEST), ask(drift.LOOKS[0], "clumsy")
    settle()
    told = "The model of counting went from acme:good to acme:clumsy."
    for shown in (
        words(cast.client("adam")),
        words(cast.client("carla"), "/report?period=this_year"),
    ):
        assert told in shown
        assert "All paths: Runs with a retry 0% 100%" in shown
        assert "All paths: Median cost $0.0001 $0.0002" in shown
        assert "Needed a person 0%" not in shown
    call_command("audit", "report", "--period", "this_year", "--out", tmp_path / "report.pdf")
    printed = text_of(tmp_path / "report.pdf")
    assert "All paths: Runs with a retry 0% 100%" in printed
    assert "counting 40 40 0 0 0 0 0" in printed


def test_changes_close_together_are_one_and_a_late_run_is_no_step_back(ask):
    late = run(payment, order=1, amount=5)
    run(payment, order=2, amount=5).approve()
    publish("rules: []")
    run(payment, order=3, amount=5).approve()
    ask(1), ask(1, guidance="Count twice."), ask(1, "better", guidance="Count twice.")
    settle()
    late.reject()
    settle()
    found = {each.flow: [part["kind"] for part in each.what] for each in Change.objects.all()}
    assert found == {"payment": ["policy"], "counting": ["guidance", "model"]}
    assert Change.objects.count() == 2


def review(times, verdict="approve", seconds=60):
    for _ in range(times):
        context = {"seen_ms": seconds * 1000} if seconds else {}
        last = run(mailing, text="Hello")
        last.decide(verdict, reason="No.", context=context)
    work()
    return last


def test_only_approvals_that_took_time_open_the_dial_and_only_by_a_person(cast, monkeypatch):
    monkeypatch.setattr(dial, "RARE", 0.4)  # Six approvals are then enough.
    steering.set_dial(operator, "mailing", Dial.ASK_EVERY_WRITE, "It is new.")
    review(5, seconds=1), review(5, seconds=None), review(5)
    assert [*settle()] == [("unread", "mailing")]
    last = review(1)
    assert [*settle()] == [("open", "mailing")]
    shown = words(cast.client("adam"))
    assert "Open the dial of mailing to “By policy alone”" in shown
    assert re.search(r"Since \d+ \w+ \d{4}, reviewers rejected or edited 0 of 6 requests", shown)
    assert "or with no time measured: 10." in shown
    assert control.current().dials == {"mailing": Dial.ASK_EVERY_WRITE}

    steering.set_dial(operator, "mailing", Dial.POLICY, "As proposed.")
    assert "Open the dial" not in words(cast.client("adam"))
    steering.set_dial(operator, "mailing", Dial.ASK_EVERY_WRITE, "Once more.")
    assert settle() == {}
    review(6)
    assert [*settle()] == [("open", "mailing")]
    open_incident(operator, "Wrong mail", "not_serious", datetime.now(UTC), f"run/{last.id}")
    assert [*settle()] == [("rule", "mailing")]


def test_frequent_objections_propose_closing_the_dial(db):
    publish("rules: [{ask: send_mail}]")
    review(5), review(4, "reject")
    assert settle() == {}
    review(2, "reject")
    assert settle()["close", "mailing"].evidence["to"] == "ask_every_write"
    assert control.current().dials == {}


def test_a_repeated_correction_is_proposed_as_guidance_until_it_is_erased(cast):
    def reject(reason):
        started = Driven(runs.start(AGENT, "payment", {"order": 1, "amount": 9}, subjects=["P"]))
        work()
        started.reject(reason)

    reject("Order 7 was <b>repaid</b> already."), reject("This order was repaid already")
    reject("The account looks forged.")
    assert settle() == {}
    reject("Already repaid, see order 9.")
    made = settle()["guidance", "payment"]
    client, address = cast.client("carla"), f"/monitoring/guidance/{made.id}"
    assert "It happened in 3 runs." in words(client)
    assert "Order 7 was <b>repaid</b> already." in words(client, address)
    assert "forged" not in words(client, address)
    erase("P")
    assert tables_with("repaid") == set()
    assert "repaid" not in words(client, address)
    assert settle() == {}
    assert client.get(address).status_code == 404


def test_a_dismissed_proposal_comes_back_only_on_new_evidence(cast, monkeypatch):
    monkeypatch.setattr(dial, "FEWEST", 3)
    publish("rules: [{ask: send_mail}]")
    client, kinds = cast.client("adam"), {"close", "guidance"}

    def reject(times):
        for _ in range(times):
            run(mailing, text="Hello").reject("Wrong tone.")
        work()
        return {kind for kind, _ in settle()}

    harmful = run(mailing, text="Hello").approve()
    open_incident(operator, "Harm", "not_serious", datetime.now(UTC), f"run/{harmful.id}")
    assert reject(4) == {*kinds, "rule"}
    for made in settle().values():
        address = f"/monitoring/dismiss/{made.id}"
        assert address in client.get("/monitoring").text
        assert client.post(address, {"reason": " "}).status_code == 422
        assert client.post(address, {"reason": "Known."}).status_code == 302
    assert "Nothing is proposed." in words(client)
    logged = [(each.entry["actor"], each.body["reason"]) for each in log.read("proposals")]
    assert logged == [(cast.adam.actor.id, "Known.")] * 3
    assert (reject(2), reject(1)) == (set(), kinds)


def test_a_repeated_edit_is_proposed_as_guidance(cast):
    for amount in (8, 7, 6):
        run(payment, order=1, amount=9).approve(amount=amount)
    made = settle()["guidance", "payment"]
    shown = words(cast.client("adam"), f"/monitoring/guidance/{made.id}")
    assert "Reviewers keep lowering amount of pay." in shown


@pytest.mark.parametrize(
    ("approved", "tool", "quorum"), [(False, "send_mail", 1), (True, "pay", 2)]
)
def test_an_incident_becomes_a_draft_that_asks_one_more_person(cast, approved, tool, quorum):
    def again():
        return run(payment, order=1, amount=9) if approved else run(mailing, text="Hello")

    harmful = again().approve() if approved else again()
    open_incident(operator, "Harm", "not_serious", datetime.now(UTC), f"run/{harmful.id}")
    (made,) = settle().values()
    reply = cast.client("adam").post(f"/monitoring/rules/{made.id}/draft")
    assert reply.url == "/policy/layers/organisation/draft/review"
    text = Draft.objects.get().text
    assert [rule.tool for rule in parse(text, "organisation").rules] == [tool]
    assert control.current().layers == {}
    publish(text)
    assert again().pending.body["needs"] == {"": quorum}
    assert settle() == {}
