import time
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oversight import (
    DefinitionError,
    Effect,
    Expired,
    NotDone,
    Rejected,
    anything,
    approve_plan,
    at_most,
    flow,
    one_of,
    tool,
)
from oversight.testing import approve, expire, reject, simulate
from tests.support.driving import publish, run, work
from tests.support.flows import pay
from tests.support.ledger import noted


@tool(effect=Effect.REVERSIBLE)
def credit(order: int, amount: Decimal, memo: str = "") -> None:
    if memo == "refused":
        raise NotDone("No.")


@tool(effect=Effect.REVERSIBLE)
def archive(order: int) -> None: ...


@tool(effect=Effect.IRREVERSIBLE)
def shred(order: int) -> None: ...


@tool(effect=Effect.READ)
def peek() -> None: ...


def play(steps, calls, *reviews, ordered=True, policy="rules: []"):
    @flow(tools=[credit, archive, shred, peek], plan_first=True)
    def planned():
        with suppress(Rejected, Expired):
            approve_plan("The plan", steps, ordered=ordered)
        for called, *arguments in calls:
            with suppress(Rejected, NotDone):
                called(*arguments)

    return simulate(planned, reviews=reviews, policy=policy)


def ran(outcome):
    return [call.tool for call in outcome.calls]


ONE_CREDIT = [credit.step(order=7, amount=at_most(80))]


@pytest.mark.parametrize(
    ("calls", "cause", "beyond", "before"),
    [
        ([(credit, 8, 50)], "bounds", ["order"], 0),
        ([(credit, 7, 81)], "bounds", ["amount"], 0),
        ([(credit, 7, Decimal("80.01"))], "bounds", ["amount"], 0),
        ([(credit, 7, -1)], "bounds", ["amount"], 0),
        ([(credit, 7, 50, "unnamed")], "bounds", ["memo"], 0),
        ([(credit, 7, 50), (credit, 7, 10)], "count", [], 1),
        ([(archive, 7)], "tool", [], 0),
    ],
)
def test_a_departure_opens_a_new_plan_checkpoint(calls, cause, beyond, before):
    outcome = play(ONE_CREDIT, calls, approve())
    assert (outcome.status, len(outcome.calls)) == ("waiting", before)
    asked = outcome.checkpoints[-1]
    assert asked["kind"] == "plan"
    assert (asked["departure"]["cause"], asked["departure"]["beyond"]) == (cause, beyond)


def test_an_irreversible_call_outside_the_plan_does_not_run_on_its_approval(db):
    @flow(tools=[pay], plan_first=True)
    def greedy():
        approve_plan("Refund", [pay.step(order=7, amount=at_most(80))])
        pay(7, Decimal(81))

    waiting = run(greedy).approve()
    assert waiting.pending.entry["kind"] == "plan"
    assert waiting.approve().pending.entry["kind"] == "action"
    assert not noted("paid")
    assert waiting.approve().status == "completed"


def test_a_write_before_the_plan_is_denied_in_nested_flows_too():
    @flow(tools=[archive])
    def helper():
        archive(7)

    @flow(tools=[peek], flows=[helper], plan_first=True)
    def hasty():
        peek()
        helper()

    outcome = simulate(hasty, policy='rules: [{allow: "*"}]')
    assert (outcome.status, ran(outcome)) == ("denied", ["peek"])


def test_calls_inside_the_plan_ask_nobody_and_reads_need_no_step():
    steps = [credit.step(order=one_of(7, 8), amount=Decimal(5), memo=anything, times=2)]
    calls = [(peek,), (credit, 8, Decimal("5.00"), "a"), (credit, 7, 5)]
    outcome = play(steps, calls, approve())
    assert (outcome.status, ran(outcome)) == ("completed", ["peek", "credit", "credit"])


BOTH = [archive.step(order=7), *ONE_CREDIT]


def test_order_is_held_unless_the_plan_is_unordered():
    backwards = [(credit, 7, 5), (archive, 7)]
    assert play(BOTH, backwards, approve()).checkpoints[-1]["departure"]["cause"] == "order"
    assert play(BOTH, backwards, approve(), ordered=False).status == "completed"


def test_a_step_that_failed_holds_back_the_next():
    steps = [credit.step(order=7, amount=5, memo=anything), archive.step(order=7)]
    outcome = play(steps, [(credit, 7, 5, "refused"), (archive, 7)], approve())
    assert (outcome.status, ran(outcome)) == ("waiting", ["credit"])


def test_an_approved_departure_takes_the_place_of_its_step():
    outcome = play(ONE_CREDIT, [(credit, 7, 81), (credit, 7, 80)], approve(), approve())
    assert (outcome.status, ran(outcome)) == ("waiting", ["credit"])


def test_a_rejected_step_blocks_no_later_one_and_is_not_asked_again():
    steps = [shred.step(order=7), archive.step(order=7)]
    outcome = play(steps, [(shred, 7), (shred, 7), (archive, 7)], approve(), reject("Keep it."))
    assert (outcome.status, ran(outcome)) == ("completed", ["archive"])
    assert len(outcome.checkpoints) == 2


def test_a_rejected_departure_is_not_asked_again():
    outcome = play(
        ONE_CREDIT, [(archive, 7), (archive, 7), (credit, 7, 5)], approve(), reject("No.")
    )
    assert (outcome.status, ran(outcome)) == ("completed", ["credit"])


@pytest.mark.parametrize(("review", "status"), [(reject("No."), "rejected"), (expire(), "expired")])
def test_a_flow_that_ignores_a_refused_plan_cannot_take_its_steps(review, status):
    @flow(tools=[archive])
    def deaf():
        with suppress(Rejected, Expired):
            approve_plan("Archive", [archive.step(order=7)])
        archive(7)

    outcome = simulate(deaf, reviews=[review])
    assert (outcome.status, outcome.calls) == (status, [])


@pytest.mark.parametrize(("most", "needs"), [(80, {"": 1}), (800, {"": 1, "finance": 2})])
def test_a_plan_needs_the_reviewers_of_its_steps(most, needs):
    policy = "rules: [{ask: credit, when: args.amount > 500, reviewers: finance, quorum: 2}]"
    outcome = play([credit.step(order=7, amount=at_most(most))], [], policy=policy)
    assert outcome.checkpoints[0]["needs"] == needs


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: credit.step(order=7), "needs a value for amount"),
        (lambda: credit.step(order=7, amount=1, colour="red"), "no argument 'colour'"),
        (lambda: credit.step(order="seven", amount=1), "order"),
        (lambda: credit.step(order=7, amount=at_most(-1)), "0 or more"),
        (lambda: credit.step(order=7, amount=1, memo=at_most("z")), "numeric"),
        (lambda: archive.step(order=7, times=0), "above zero"),
    ],
)
def test_a_faulty_step_is_named(make, cause):
    with pytest.raises(DefinitionError, match=cause):
        make()


orders = st.integers(1, 2)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(orders, st.integers(0, 3), st.integers(1, 2)), max_size=3),
    st.lists(st.tuples(orders, st.integers(-1, 4)), max_size=6),
)
def test_whatever_a_flow_tries_only_a_prefix_of_the_plan_runs(plan, calls):
    steps = [credit.step(order=order, amount=at_most(most), times=n) for order, most, n in plan]
    outcome = play(steps, [(credit, *call) for call in calls], approve())
    intents = [event.body for event in outcome.events if event.type == "tool.intent"]
    places = [intent["plan_step"] for intent in intents]
    assert places == sorted(places)
    assert set(places) == set(range(len(set(places))))
    for intent, place in zip(intents, places, strict=True):
        order, most, times = plan[place]
        assert intent["arguments"]["order"] == order
        assert 0 <= Decimal(intent["arguments"]["amount"]) <= most
        assert places.count(place) <= times
    assert (outcome.status == "completed") == (len(intents) == len(calls))


def test_a_run_cannot_go_back_to_an_earlier_step():
    steps = [archive.step(order=7, times=2), *ONE_CREDIT]
    outcome = play(steps, [(archive, 7), (credit, 7, 5), (archive, 7)], approve())
    assert outcome.checkpoints[-1]["departure"]["cause"] == "order"


@pytest.mark.parametrize(
    ("first", "calls", "reviews"),
    [
        (credit.step(order=7, amount=5), [(credit, 7, 5, "refused")], 2),
        (
            credit.step(order=7, amount=5, memo=anything, times=2),
            [(credit, 7, 5), (credit, 7, 5, "refused")],
            1,
        ),
    ],
)
def test_a_failed_departure_or_repeat_holds_back_the_next_step(first, calls, reviews):
    outcome = play([first, archive.step(order=7)], [*calls, (archive, 7)], *[approve()] * reviews)
    assert (outcome.status, "archive" in ran(outcome)) == ("waiting", False)


def test_in_any_order_a_call_takes_the_narrowest_step():
    steps = [archive.step(order=anything), archive.step(order=7)]
    assert play(steps, [(archive, 7), (archive, 8)], approve(), ordered=False).status == "completed"


@pytest.mark.parametrize(
    "rules",
    [
        "{ask: credit, when: args.amount > 10 && args.amount < 11, reviewers: finance}",
        "{ask: credit, reviewers: finance}, {deny: credit, when: facts.frozen}",
        "{ask: credit, reviewers: finance}, {deny: credit, when: flow != 'crediting'}",
    ],
)
def test_a_plan_finds_its_reviewers_inside_bounds_and_behind_denies(rules):
    @flow(tools=[credit])
    def crediting(): ...

    @flow(flows=[crediting])
    def planning():
        approve_plan("Credit", ONE_CREDIT)

    [asked] = simulate(planning, policy=f"rules: [{rules}]").checkpoints
    assert ("finance" in asked["needs"], asked["then"]) == (True, ["ask"])


def test_a_plans_deadline_bounds_the_calls_that_rest_on_it(db):
    @flow(tools=[archive])
    def archiving():
        approve_plan("Archive", [archive.step(order=7)])
        archive(7)

    publish("rules: [{ask: archive, expires: 2s}]")
    waiting = run(archiving)
    waiting.decide("approve")
    publish("rules: []")
    time.sleep(2.05)
    work()
    assert (waiting.status, waiting.events("tool.intent")) == ("expired", [])
