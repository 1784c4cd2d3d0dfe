import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.gate.tallies import RunPast
from approvals.models import Run, Tally
from approvals.policy.parse import parse
from approvals.policy.verdicts import Proposal
from audit import database
from oversight import Denied, Effect, decide, flow, tool, uuid
from oversight.engine import sweeper
from oversight.testing import simulate
from tests.support.driving import publish, run, start, work
from tests.support.flows import mailing, order_total, pay, payment, repayment, send_mail
from tests.support.ledger import note, noted
from tests.support.servers import wait_for

DAILY = """
rules:
  - allow: pay
  - {verdict}: pay
    over: 2000
    sum: amount
    per: order
    within: {within}
"""


def daily(verdict="ask", within="1d"):
    return DAILY.format(verdict=verdict, within=within)


def test_a_sum_per_argument_value_asks_once_it_would_go_over(db):
    publish(daily())
    paid = [(7, "1999.90"), (7, "0.10"), (8, "2000"), (7, "0.01")]
    *within, over = (run(payment, order=order, amount=amount) for order, amount in paid)
    assert [each.status for each in within] == ["completed"] * 3
    assert "2,000.01, over the limit of 2,000" in over.pending.body["why"][0]["finding"]
    assert over.approve().status == "completed"


def test_a_negative_amount_makes_no_room(db):
    publish(daily("deny"))
    assert [run(payment, order=7, amount=n).status for n in (-1500, 1500)] == [
        "completed",
        "denied",
    ]


def test_calls_leave_the_window_and_are_then_pruned(db):
    publish(daily("deny", "2s"))
    assert [run(payment, order=7, amount=1500).status for _ in "ab"] == ["completed", "denied"]
    time.sleep(2.05)
    assert run(payment, order=7, amount=1500).status == "completed"
    earlier = datetime.now(UTC) - timedelta(hours=2)
    Tally.objects.filter(seq=1).update(time=earlier, expires=earlier)
    publish(daily("deny", "1d"))
    sweeper.prune_tallies()
    assert Tally.objects.count() == 2
    publish(daily("deny", "2s"))
    sweeper.prune_tallies()
    assert Tally.objects.count() == 1
    publish(daily("deny", "1d"))
    assert [run(payment, order=7, amount=n).status for n in (501, 500)] == ["denied", "completed"]


def test_a_limit_is_exact_under_concurrent_workers(processes):
    publish(daily("deny"))
    for _ in range(80):
        start(payment, order=7, amount=50)
    for name in ("worker", "worker", "scheduler"):
        processes.start(name)
    wait_for(lambda: not Run.objects.filter(status__in=["queued", "running"]).exists())
    assert len(noted("paid")) == Run.objects.filter(status="denied").count() == 40


def test_an_approval_given_before_the_limit_was_reached_is_asked_again(db):
    publish(daily().replace("  - allow: pay\n", ""))
    first, second = (run(payment, order=7, amount=1500) for _ in "ab")
    first.approve()
    assert second.approve().pending.body["reopened"]["cause"] == "finding"
    assert second.approve().status == "completed"


def test_calls_per_run_are_counted_apart_and_a_retry_counts_once(db):
    @tool(effect=Effect.REVERSIBLE, idempotent=True)
    def ping():
        note("ping")
        if len(noted()) == 1:
            raise ConnectionError

    @flow(tools=[ping])
    def pinging(times: int):
        for _ in range(times):
            ping()

    publish("rules: [{deny: ping, over: 2, within: run}]")
    assert [run(pinging, times=n).status for n in (2, 2, 3)] == ["completed", "completed", "denied"]


def test_a_limit_that_cannot_be_evaluated_closes_the_gate(db):
    publish("rules: [{deny: send_mail, over: 5, sum: text, within: run}]")
    assert run(mailing, text="1").events("step.refused")[0].body["why"][0]["unevaluated"]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 2), st.decimals(0, 1500, places=2)), max_size=8))
def test_a_limit_admits_exactly_what_fits(calls):
    @flow(tools=[pay])
    def paying():
        for order, amount in calls:
            with suppress(Denied):
                pay(order, amount)

    totals, fitting = {1: 0, 2: 0}, []
    for order, amount in calls:
        if totals[order] + amount <= 2000:
            totals[order] += amount
            fitting.append({"order": order, "amount": str(amount)})
    outcome = simulate(paying, policy=daily("deny"), tools={pay: lambda **paid: paid})
    assert [call.arguments for call in outcome.calls] == fitting


@pytest.mark.parametrize(
    ("looked_up", "status"), [([], "denied"), ([8], "denied"), ([8, 7], "waiting")]
)
def test_a_rule_can_require_an_earlier_step(looked_up, status):
    @flow(tools=[order_total, pay])
    def careful():
        for order in looked_up:
            order_total(order)
        pay(7, Decimal(5))

    policy = "rules: [{deny: pay, unless_after: order_total, same: order}]"
    assert simulate(careful, policy=policy).status == status


@pytest.fixture
def invoicing():
    @tool(effect=Effect.IRREVERSIBLE, once=["number"])
    def pay_invoice(number: str, memo: str):
        note("paid", number)

    @flow(tools=[pay_invoice])
    def invoicing(number: str, memo: str = ""):
        pay_invoice(number, memo)

    return invoicing


def test_the_same_invoice_in_a_second_run_asks_and_links_to_the_first(db, invoicing):
    publish("rules: [{allow: pay_invoice}]")
    first, other = run(invoicing, number="4711"), run(invoicing, number="4712")
    second = run(invoicing, number="4711", memo="again")
    assert (first.status, other.status) == ("completed", "completed")
    [ground] = second.pending.body["why"]
    assert (ground["rule"], ground["earlier_run"]) == ("once", first.id)
    assert "4711" not in str(Tally.objects.values())


def test_two_waiting_copies_are_not_both_paid_unseen(db, invoicing):
    first, second = (run(invoicing, number="4711") for _ in "ab")
    first.approve(), second.approve()
    assert len(noted("paid")) == 1
    assert second.pending.body["why"][-1]["earlier_run"] == first.id


@flow(tools=[send_mail])
def drawing_for_ever():
    while True:
        with suppress(Exception):
            uuid()


def test_every_run_has_a_ceiling_on_steps_that_it_cannot_catch():
    outcome = simulate(drawing_for_ever)
    assert (outcome.status, outcome.error) == (
        "denied",
        "The run has reached its ceiling of 10,000 steps.",
    )


def test_a_flows_layer_lowers_a_ceiling_and_never_raises_it(db):
    publish("max_steps: 20\nrules: []")
    publish("max_steps: 30\nrules: []", "flow:drawing_for_ever")
    assert len(run(drawing_for_ever).events("value.recorded")) == 20
    publish("max_steps: 10\nrules: []", "flow:drawing_for_ever")
    assert len(run(drawing_for_ever).events("value.recorded")) == 10


@pytest.mark.parametrize(("model", "requests"), [("claude-sonnet-5-6", 5), ("claude-unpriced", 1)])
def test_model_spend_has_a_default_ceiling_even_without_a_price(db, claude, model, requests):
    @flow
    def chatty():
        while True:
            decide(bool, "Again?")

    for _ in range(9):
        claude.reply({"value": True}, usage={"input_tokens": 1_000_000, "output_tokens": 0})
    talking = start(chatty)
    work(model)
    assert (talking.status, len(claude.requests)) == ("denied", requests)


def test_data_goes_only_to_providers_that_every_layer_lists(db, claude):
    publish("providers: [anthropic]\nrules: []")
    publish("providers: []\nrules: []", "flow:repayment")
    barred = start(repayment, message="7 50")
    work("claude-sonnet-5-6")
    assert (barred.status, claude.requests) == ("denied", [])
    assert run(repayment, message="7 50").status == "waiting"  # A stand-in sends nothing.


def test_a_call_that_was_overtaken_after_reading_the_clock_hides_no_other(db):
    [rule] = parse("rules: [{deny: pay, over: 9, within: 1d}]", "organisation").rules
    call, now = Proposal("pay", Effect.IRREVERSIBLE, ["payment"], {}, {}), datetime.now(UTC)
    totals = []
    for seconds_behind in (0, 1, 0):
        past = RunPast("run", {}, now - timedelta(seconds=seconds_behind))
        totals.append(past.total(rule, call, Decimal(1)))
        database.apply(past.changes())
    assert totals == [1, 2, 3]


def test_a_call_that_did_not_happen_asks_if_a_copy_has_run_meanwhile(db):
    @tool(effect=Effect.REVERSIBLE, once="number")
    def book(number: int):
        note("booked")
        if len(noted()) == 1:
            raise ConnectionError

    @flow(tools=[book])
    def booking():
        book(4711)

    doubtful, copy = run(booking), run(booking).approve()
    doubtful.decide("not_happened")
    work()
    assert (doubtful.pending.body["why"][0]["earlier_run"], len(noted())) == (copy.id, 2)


def test_a_ceiling_lowered_during_a_run_holds_at_its_next_intent(db):
    @tool(effect=Effect.READ)
    def lowering():
        publish("max_steps: 1\nrules: []")

    @flow(tools=[lowering, send_mail])
    def overtaken():
        lowering()
        send_mail("one step too many")

    assert (run(overtaken).status, noted()) == ("denied", [])
