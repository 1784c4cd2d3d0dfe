"""The shop on the real engine and database."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from approvals import runs
from approvals.words import Status
from audit.access import operator
from audit.errors import Invalid
from oversight import NotDone, flow
from oversight.engine.calls import running_key
from oversight.engine.threads import attempt
from oversight.shop import conversations, seed
from oversight.shop.flows import support
from oversight.shop.models import Refund, balance
from oversight.shop.tools import delete_account, pay_refund
from tests.support import driving
from tests.support.claude import MockClaude


@pytest.fixture
def shop(db):
    seed.add_customers()
    seed.publish_policy()


def claim_refund(amount):
    return driving.run(support, customer_id="C-1", message=f"Refund €{amount} of A-1001.")


def paid():
    return [refund.amount for refund in Refund.objects.all()]


def pay_at_once(keys, amount):
    """Calls the tool's own function once for each key, as racing workers would."""

    def pay(key):
        running_key.set(key)
        return pay_refund.function("A-1001", Decimal(amount))

    with ThreadPoolExecutor(len(keys)) as pool:
        return list(pool.map(lambda key: attempt(lambda: pay(key), 60), keys))


def test_one_key_pays_once(shop):
    endings = pay_at_once(["same"] * 6, 48)
    assert [(ending.value.amount, ending.error) for ending in endings] == [(48, None)] * 6
    assert paid() == [48]


def test_racing_payments_never_exceed_the_order(shop):
    endings = pay_at_once("abcdef", 20)
    assert sum(isinstance(ending.error, NotDone) for ending in endings) == 4
    assert paid() == [20, 20]


def test_a_payment_whose_answer_is_always_lost_is_found_and_not_repeated(shop, monkeypatch):
    pay = pay_refund.function

    def pay_and_fail(**arguments):
        pay(**arguments)
        raise ConnectionError("The answer was lost.")

    monkeypatch.setattr(pay_refund, "function", pay_and_fail)
    run = claim_refund(10).approve().approve()
    assert [event.verdict for event in run.events("tool.reconciled")] == ["happened"]
    assert (run.result, paid()) == ("We have refunded €10.00 for order A-1001.", [10])


def test_the_second_of_two_approved_claims_finds_too_little_left(shop):
    first, second = claim_refund(30).approve(), claim_refund(30).approve()
    first.approve()
    assert second.approve().result == "Sorry. Order A-1001 has €18.00 left to refund."
    assert paid() == [30]


def test_a_refund_of_the_same_order_in_between_is_shown_before_paying(shop):
    first, second = claim_refund(10).approve(), claim_refund(10).approve()
    first.approve()
    warnings = second.approve().pending.body["preview"]["warnings"]
    assert (warnings, paid()) == (["€10.00 of this order was refunded before."], [10])


def test_a_refund_of_another_order_in_between_voids_no_approval(shop):
    before, waiting = balance(), claim_refund(10).approve()
    driving.run(support, customer_id="C-2", message="Refund A-1005.").approve().approve()
    assert waiting.approve().status == "completed"
    assert before - balance() == Decimal("29.90")


@pytest.mark.parametrize("amount", ["0", "-5", "1.005"])
def test_a_reviewer_cannot_edit_the_amount_into_something_that_is_not_money(shop, amount):
    run = claim_refund(10).approve()
    with pytest.raises(Invalid, match="amount"):
        run.approve(amount=amount)
    assert (run.status, paid()) == ("waiting", [])


def test_only_support_can_be_started(shop):
    with pytest.raises(Invalid, match="cannot be started from outside"):
        runs.start(operator, "close_account", {"customer": {"id": "C-1", "name": "Ada"}})


def test_the_policy_denies_deleting_an_account_on_any_other_path(shop):
    @flow(tools=[delete_account])
    def tidy_up() -> None:
        delete_account("C-1")

    run = driving.run(tidy_up)
    assert (run.status, run.error) == ("denied", "Accounts are closed only on their own path.")


def test_every_status_but_completed_has_a_reply():
    assert set(conversations.REPLIES) == set(Status) - {Status.COMPLETED}


@pytest.fixture
def ask_claude(shop, monkeypatch):
    with MockClaude() as claude:
        for name, value in claude.environment.items():
            monkeypatch.setenv(name, value)

        def ask(message, *replies):
            for reply in replies:
                claude.reply(reply)
            run = driving.start(support, customer_id="C-1", message=message)
            driving.work("claude-sonnet-5-6")
            assert not [sent for sent in claude.requests if message in sent["system"]]
            return run

        yield ask


def test_a_refund_with_claude(ask_claude):
    claim = {"order_id": "A-1002", "amount": 12.08}
    run = ask_claude("One of the six cups in 1002 broke.", {"value": "refund"}, claim)
    models = {event.entry["versions"]["model"] for event in run.events("model.intent")}
    assert models == {"anthropic:claude-sonnet-5-6"}
    assert run.approve().approve().result == "We have refunded €12.08 for order A-1002."
    assert paid() == [Decimal("12.08")]


@pytest.mark.parametrize(
    "replies",
    [
        [{"value": "lookup"}, {"about": "orders", "order_id": None}],
        [{"value": "account"}, {"value": "preferences"}, {"value": "off"}],
    ],
)
def test_claude_can_return_the_other_answer_types(ask_claude, replies):
    assert ask_claude("Bonjour", *replies).status == "completed"


def test_a_card_number_never_reaches_the_model(ask_claude):
    run = ask_claude("Hello, A-1001 4111 1111 1111 1111.", {"value": "clarify"})
    assert run.events("model.intent")[0].body["data"] == "Hello, A-1001 [card number]."


def test_a_third_refund_of_one_order_in_a_day_goes_to_finance(shop):
    for _ in range(2):
        assert claim_refund(5).approve().approve().status == "completed"
    assert claim_refund(5).approve().pending.body["needs"] == {"finance": 1}
