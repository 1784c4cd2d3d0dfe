import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from django.db import DatabaseError, connection

from approvals import catalog, runs, sql
from approvals.checkpoints import decisions
from approvals.checkpoints.decisions import Decision
from approvals.models import Checkpoint
from audit.access import Actor, Role
from audit.errors import Forbidden, Invalid, Stale
from audit.statements import in_dialect
from oversight import Effect, Preview, flow, last_call, tool
from oversight.engine import sweeper
from tests.support.driving import AGENT, REVIEWER, Driven, publish, reviewer, run, work
from tests.support.flows import pay, payment, repayment
from tests.support.ledger import noted, set_switch
from tests.support.outages import log_refusing

FINANCE = [reviewer(name, "finance") for name in ("fiona", "frank", "faye")]
TWO_FROM_FINANCE = "rules: [{ask: pay, when: args.amount > 500, reviewers: finance, quorum: 2}]"


def test_a_rejection_needs_a_reason_and_ends_the_run_with_it(db):
    waiting = run(payment, order=7, amount=50)
    with pytest.raises(Invalid, match="needs a reason"):
        waiting.decide("reject", reason=" \n")
    assert waiting.reject("Wrong order.").status == "rejected"
    assert (waiting.error, noted()) == ("Wrong order.", [])


def test_a_decision_names_the_digest_and_covers_one_call(db):
    @flow(tools=[pay])
    def twice():
        pay(7, Decimal(5))
        pay(7, Decimal(5))

    waiting = run(twice)
    first = waiting.pending.entry
    second = waiting.approve().pending.entry
    for checkpoint in (first, second):
        with pytest.raises(Stale):
            decisions.decide(
                REVIEWER, checkpoint["checkpoint"], Decision("approve", first["digest"])
            )
    assert len(noted("paid")) == 1


@pytest.mark.parametrize("role", [Role.AGENT, Role.ADMIN, Role.COMPLIANCE])
def test_only_a_reviewer_decides(db, role):
    with pytest.raises(Forbidden):
        run(payment, order=7, amount=50).decide("approve", Actor("u-x", "x", frozenset({role})))


def test_nobody_decides_on_their_own_run(cast):
    for_rob = Driven(
        runs.start(cast.rita.actor, "payment", {"order": 7, "amount": 5}, on_behalf_of="ROB")
    )
    work()
    for person in (cast.rita, cast.rob):
        with pytest.raises(Forbidden, match="Nobody decides"):
            for_rob.decide("approve", person.actor)
    assert for_rob.approve(cast.fiona.actor).status == "completed"


def test_a_quorum_counts_each_member_of_the_group_once(db):
    publish(TWO_FROM_FINANCE)
    waiting = run(payment, order=7, amount=600)
    with pytest.raises(Forbidden, match="finance"):
        waiting.decide("approve")
    assert waiting.approve(FINANCE[0]).status == "waiting"
    with pytest.raises(Stale, match="already"):
        waiting.decide("approve", FINANCE[0])
    assert waiting.approve(FINANCE[1]).status == "completed"


def test_of_racing_reviewers_exactly_one_wins(db):
    waiting = run(payment, order=7, amount=50)
    entry, together = waiting.pending.entry, threading.Barrier(6)

    def vote(n):
        together.wait()
        decision = Decision(["approve", "reject"][n % 2], entry["digest"], "Because.")
        try:
            return decisions.decide(reviewer(f"r{n}"), entry["checkpoint"], decision).verdict
        except Stale:
            return None

    with ThreadPoolExecutor(6) as pool:
        [winner] = filter(None, pool.map(vote, range(6)))
    work()
    assert len(noted("paid")) == (winner == "approve")


def test_an_approval_whose_event_cannot_be_written_rolls_back(db):
    waiting = run(payment, order=7, amount=50)
    with log_refusing("checkpoint.decided"), pytest.raises(DatabaseError):
        waiting.decide("approve")
    work()
    assert (waiting.status, Checkpoint.objects.get().status, noted()) == ("waiting", "pending", [])


def test_a_changed_preview_reopens_the_checkpoint_unless_the_row_is_informative(db):
    changed, same = (run(payment, order=order, amount=50) for order in (1, 2))
    set_switch("balance", "3")
    assert same.approve().status == "completed"
    set_switch("iban", "XX99")
    reopened = changed.approve().pending.body
    assert reopened["reopened"]["cause"] == "preview"
    assert reopened["reopened"]["preview"]["rows"][0]["after"] == "DE01"
    assert reopened["preview"]["rows"][0]["after"] == "XX99"
    assert len(noted("paid")) == 1


def test_an_edit_is_what_runs_and_the_flow_sees_it(db):
    @flow(tools=[pay])
    def edited():
        pay(7, Decimal(500))
        return last_call()["amount"] + 1

    done = run(edited).approve(amount="50")
    assert (done.result, noted("paid")[0][2]) == ("51", "50")
    [asked], [intent] = done.events("checkpoint.opened"), done.events("tool.intent")
    assert (asked.body["arguments"]["amount"], intent.body["arguments"]["amount"]) == ("500", "50")
    assert intent.entry["digest"] != asked.entry["digest"]


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"order": 8}, "cannot be edited"),
        ({"amount": "lots"}, "decimal"),
        ({"x": 1}, "no argument"),
    ],
)
def test_a_faulty_edit_is_refused(db, edits, cause):
    with pytest.raises(Invalid, match=cause):
        run(payment, order=7, amount=50).approve(**edits)


@pytest.mark.parametrize("amount", [60, -60])
def test_raising_a_number_needs_another_approver(db, amount):
    waiting = run(payment, order=7, amount=50).approve(amount=amount)
    with pytest.raises(Forbidden, match="someone else"):
        waiting.approve()
    assert not noted("paid")
    assert waiting.approve(FINANCE[0]).result["amount"] == str(amount)


def test_an_edit_meets_plan_and_policy_again(db):
    publish(TWO_FROM_FINANCE)
    waiting = run(repayment, message="7 50").approve().approve(amount=50_000)
    assert waiting.pending.body["departure"]["beyond"] == ["amount"]
    waiting.approve(FINANCE[0]).approve(FINANCE[1])
    assert (waiting.pending.entry["kind"], waiting.pending.body["needs"]) == (
        "action",
        {"finance": 2},
    )
    assert not noted("paid")


def test_earlier_votes_fall_with_an_edit(db):
    publish(TWO_FROM_FINANCE)
    waiting = run(payment, order=7, amount=900).approve(FINANCE[0]).approve(FINANCE[1], amount=800)
    assert (waiting.status, noted()) == ("waiting", [])


def test_nothing_is_allowed_after_the_deadline(db):
    publish("rules: [{ask: pay, expires: 3s}, {ask: pay, expires: 1d}]")
    unheard, late, idle = (run(payment, order=order, amount=5) for order in (1, 2, 3))
    idle.decide("approve")
    time.sleep(3.05)
    with pytest.raises(Stale, match="expired"):
        late.decide("approve")
    sweeper.expire_overdue()
    work()
    assert [each.status for each in (unheard, late, idle)] == ["expired"] * 3
    assert late.events("checkpoint.expired")[0].entry["actor"] == "system"
    assert not late.events("checkpoint.decided")
    assert not noted()


@pytest.mark.servers
def test_the_look_for_overdue_checkpoints_reads_no_others(db):
    with connection.cursor() as cursor:
        cursor.execute(f"PREPARE look AS {in_dialect(sql.OVERDUE_CHECKPOINTS, 'postgresql')}")
        cursor.execute("EXPLAIN EXECUTE look(now(), 1)")
        plan = str(cursor.fetchall())
        cursor.execute("DEALLOCATE look")
    assert "Index Cond: (deadline <= $1)" in plan


def test_a_stop_withdraws_the_checkpoint_and_is_final(db):
    waiting, approved = (run(payment, order=order, amount=5) for order in (1, 2))
    entry = waiting.pending.entry
    approved.decide("approve")
    for each in (waiting, approved):
        runs.stop(AGENT, each.id, "Changed my mind.")
    with pytest.raises(Stale, match="withdrawn"):
        decisions.decide(REVIEWER, entry["checkpoint"], Decision("approve", entry["digest"]))
    work()
    assert (waiting.status, approved.status, noted()) == ("stopped", "stopped", [])
    assert approved.error == "Changed my mind."


def test_a_decision_is_refused_by_the_databases_clock(db, monkeypatch):
    publish("rules: [{ask: pay, expires: 1s}]")
    waiting = run(payment, order=1, amount=5)
    time.sleep(1.05)
    monkeypatch.setattr(decisions.Snapshot, "overdue", False)  # This server's clock is behind.
    with pytest.raises(Stale, match="expired"):
        waiting.decide("approve")


def test_an_expiry_that_was_shortened_since_holds(db):
    approved = run(payment, order=1, amount=5)
    approved.decide("approve")
    publish("rules: [{ask: pay, expires: 1s}]")
    time.sleep(1.05)
    work()
    assert (approved.status, noted()) == ("expired", [])


def test_a_looser_policy_does_not_excuse_a_changed_preview(db):
    waiting = run(payment, order=1, amount=5)
    publish("rules: [{allow: pay}]")
    set_switch("iban", "XX99")
    assert (waiting.approve().status, noted()) == ("waiting", [])


def wiring(function, **options):
    catalog.tools.pop("wire", None)
    function.__name__ = "wire"
    wire = tool(effect=Effect.IRREVERSIBLE, editable=["amount"], **options)(function)

    @flow(tools=[wire])
    def wiring():
        wire("50")

    return wiring


def test_a_deploy_that_changes_the_final_arguments_asks_again(db):
    waiting = run(wiring(lambda amount: None))
    wiring(lambda amount, express=True: None)
    assert waiting.approve().pending.body["reopened"]["cause"] == "arguments"


def test_an_edit_that_brings_a_new_warning_asks_again(db):
    def describe(amount):
        return Preview("Wires", warnings=["Less than is owed."] * (amount != "50"))

    waiting = run(wiring(lambda amount: None, preview=describe)).approve(amount="40")
    assert waiting.pending.body["reopened"]["cause"] == "preview"


def test_a_number_written_as_text_cannot_be_raised_alone(db):
    waiting = run(wiring(lambda amount: None)).approve(amount="5000")
    assert waiting.pending.body["reopened"]["cause"] == "raised"
