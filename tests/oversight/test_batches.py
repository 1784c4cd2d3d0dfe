"""A reviewer changes a plan, and a plan's approval stands for its calls."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from approvals.checkpoints.recheck import recheck
from approvals.gate import gate
from audit.errors import Invalid
from oversight import (
    Effect,
    Preview,
    Rejected,
    Row,
    SentBack,
    anything,
    approve_plan,
    at_most,
    flow,
    one_of,
    tool,
)
from tests.oversight.test_api import decide, pending
from tests.support.driving import publish, reviewer, run, work

FINANCE, TREASURY = reviewer("finance", "finance"), reviewer("treasury", "treasury")
BATCH = """
rules:
  - ask: settle_invoice
    satisfied_by: plan
    reviewers: finance
"""
CHANGED = """
  - ask: settle_invoice
    when: facts.iban_changed
    reviewers: treasury
"""
paid, moved = [], set()


@pytest.fixture(autouse=True)
def bank(db):
    paid.clear()
    moved.clear()


def describe(number, amount):
    rows = [Row("IBAN", after="LT99" if number in moved else "DE01")]
    return Preview(f"Pays invoice {number}", rows, facts={"iban_changed": number in moved})


@tool(effect=Effect.IRREVERSIBLE, preview=describe)
def settle_invoice(number: int, amount: Decimal) -> None:
    paid.append(number)


@tool(effect=Effect.REVERSIBLE)
def credit(customer: str, amount: Decimal, note: str = "") -> None:
    paid.append((customer, amount))


def settle_each(numbers):
    refused = []
    for number in numbers:
        try:
            settle_invoice(number, Decimal(10))
        except Rejected as rejection:
            refused.append([number, rejection.reason])
    return refused


@flow(tools=[settle_invoice], plan_first=True)
def invoices(count: int, spare: bool = False, extra: bool = False) -> list:
    steps = [settle_invoice.step(number=n, amount=10) for n in range(count)]
    steps += [settle_invoice.step(number=anything, amount=at_most(10))] * spare
    approve_plan("Pay the invoices", steps, ordered=not spare)
    return settle_each(range(count + extra))


@flow(tools=[credit])
def crediting(amount: Decimal) -> str:
    bounds = {"customer": one_of("a", "b"), "amount": at_most(80), "note": anything}
    [step] = approve_plan("Credit", [credit.step(bounds, times=3)])
    credit("a", amount, "sorry")
    return f"{step.times} {step.arguments['amount'].values[0]} {step.arguments['note']}"


@flow(tools=[credit])
def replanning(stubborn: bool = False) -> str:
    try:
        approve_plan("Credit", [credit.step(customer="a", amount=80)])
    except SentBack as back:
        if not stubborn:
            approve_plan("Credit less", [credit.step(customer="a", amount=back.reason)])
        credit("a", Decimal(80 if stubborn else back.reason))
    return "done"


def approve(driven, by=FINANCE, **more):
    driven.decide("approve", by, **more)
    work()
    return driven


@pytest.mark.parametrize("before_the_plan", [True, False])
def test_thirty_invoices_are_one_review_less_a_struck_and_a_changed_one(before_the_plan):
    publish(BATCH + CHANGED)
    moved.update([29] * before_the_plan)
    batch = run(invoices, count=30)
    assert batch.pending.body["needs"] == {"": 1, "finance": 1}
    assert batch.pending.body["then"][0] == "plan"
    moved.add(29)
    approve(batch, steps={4: {"strike": True}}, reason="A duplicate.")
    assert paid == [n for n in range(29) if n != 4]
    odd = batch.pending
    assert (odd.entry["kind"], odd.body["arguments"]["number"]) == ("action", 29)
    # Finance saw the new account only if it was there when they approved the plan.
    assert set(odd.body["needs"]) == ({"treasury"} if before_the_plan else {"treasury", "finance"})
    publish(BATCH + CHANGED + "  - deny: credit")
    recheck()
    assert batch.pending.entry == odd.entry
    approve(batch, reviewer("both", "finance", "treasury"))
    assert batch.result == [[4, "A duplicate."]]
    assert len(paid) == 29
    plan = batch.events("checkpoint.decided")[0].entry
    first = batch.events("tool.intent")[0].entry
    assert (first["checkpoint"], first["digest"]) == (plan["checkpoint"], plan["digest"])


def test_a_plan_does_not_stand_for_a_call_whose_preview_has_changed():
    publish(BATCH)
    batch = run(invoices, count=2)
    moved.add(1)
    assert approve(batch).pending.entry["kind"] == "action"
    assert paid == [0]


def test_a_plan_does_not_stand_under_a_rule_that_came_after_it_was_shown():
    batch = run(invoices, count=1)
    publish(BATCH)
    assert approve(batch).pending.entry["kind"] == "action"
    assert paid == []


@pytest.mark.parametrize("key", ["quorum: 2", "authenticated_within: 5m"])
def test_a_plan_does_not_stand_once_the_rule_wants_more(key):
    publish(BATCH)
    batch = run(invoices, count=1)
    batch.decide("approve", FINANCE)
    publish(f"{BATCH}    {key}")
    work()
    assert batch.pending.entry["kind"] == "action"
    assert paid == []


def test_a_struck_call_does_not_run_under_a_wider_step_which_itself_still_asks():
    publish(BATCH)
    batch = approve(run(invoices, count=2, spare=True, extra=True), steps={0: {"strike": True}})
    assert paid == [1]
    assert batch.pending.body["arguments"]["number"] == 2
    assert approve(batch).result[0][0] == 0


def test_an_approved_departure_is_not_asked_about_twice():
    publish(BATCH)
    batch = approve(run(invoices, count=1, extra=True))
    assert batch.pending.body["then"] == ["plan"]
    assert approve(batch).status == "completed"
    assert paid == [0, 1]


def test_striking_a_step_voids_earlier_votes():
    publish(f"{BATCH}    quorum: 2")
    other = reviewer("other", "finance")
    batch = approve(approve(run(invoices, count=2)), other, steps={0: {"strike": True}})
    assert paid == []
    assert batch.pending.body["plan"]["steps"][0]["struck"]
    assert approve(approve(batch), other).status == "completed"
    assert paid == [1]


NARROWED = {0: {"times": 1, "arguments": {"customer": ["a"], "amount": "50", "note": "sorry"}}}


def test_the_flow_gets_the_steps_as_narrowed():
    assert approve(run(crediting, amount=50), steps=NARROWED).result == "1 50 sorry"


def test_a_call_beyond_a_narrowed_bound_departs_from_the_plan():
    credited = approve(run(crediting, amount=51), steps=NARROWED)
    assert credited.pending.body["departure"]["beyond"] == ["amount"]
    assert paid == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({0: {"times": 4}}, "from 1 to 3"),
        ({0: {"arguments": {"amount": 81}}}, "steps.0.amount: A step can only be narrowed"),
        ({0: {"arguments": {"amount": -1}}}, "only be narrowed"),
        ({0: {"arguments": {"customer": ["a", "c"]}}}, "only be narrowed"),
        ({0: {"arguments": {"customer": []}}}, "only be narrowed"),
        ({0: {"arguments": {"iban": "x"}}}, "no such argument"),
        ({0: {"strike": True}}, "Reject the plan instead"),
        ({-1: {"strike": True}}, "no step with the index"),
    ],
)
def test_a_plan_cannot_be_widened(change, cause):
    with pytest.raises(Invalid, match=cause):
        run(crediting, amount=50).decide("approve", steps=change)


def test_a_plan_that_is_sent_back_is_made_again():
    planned = run(replanning)
    with pytest.raises(Invalid, match="needs a reason"):
        planned.decide("send_back")
    planned.decide("send_back", reason="20")
    work()
    assert approve(planned).status == "completed"
    assert paid == [("a", 20)]


def test_the_steps_of_a_plan_that_was_sent_back_do_not_run():
    planned = run(replanning, stubborn=True)
    planned.decide("send_back", reason="Too much.")
    work()
    assert (planned.status, planned.error, paid) == ("rejected", "Too much.", [])


def test_steps_are_struck_through_the_api(cast):
    publish(BATCH.replace("reviewers: finance", ""))
    batch, rita = run(invoices, count=2), cast.api("rita")
    strike = {"index": 0, "strike": True}
    assert decide(rita, pending(rita, batch.id), steps=[strike, {"index": 0}]).status_code == 422
    assert decide(rita, pending(rita, batch.id), steps=[strike]).status_code == 200
    work()
    assert paid == [1]


@tool(effect=Effect.READ)
def look_up(customer: str) -> None:
    paid.append(customer)


@flow(tools=[look_up])
def looking() -> None:
    approve_plan("Look", [look_up.step(customer="a"), look_up.step(customer="b")])
    for customer in "acb":
        look_up(customer)


def test_a_read_needs_no_step_but_a_struck_one_does_not_run():
    looked = approve(run(looking), steps={1: {"strike": True}}, reason="Not our business.")
    assert (looked.status, looked.error, paid) == ("rejected", "Not our business.", ["a", "c"])


def test_a_plans_share_in_an_approval_runs_out_while_the_other_group_decides(monkeypatch):
    publish(f"{BATCH}    expires: 1h{CHANGED}")
    moved.add(0)
    batch = approve(run(invoices, count=1))
    assert batch.pending.body["needs"] == {"treasury": 1}
    monkeypatch.setattr(gate, "_EARLIEST", datetime.now(UTC) + timedelta(minutes=61))
    approve(batch, TREASURY)
    assert paid == []
    assert batch.pending.body["needs"] == {"treasury": 1, "finance": 1}
