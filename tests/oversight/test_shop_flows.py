"""The shop's flows under `simulate`. Its tools really run, so the tests need its tables."""

from decimal import Decimal

import pytest

from oversight.shop import seed
from oversight.shop.flows import account, close_account, lookup, set_preferences, support
from oversight.shop.models import Customer, Invoice, Refund, balance
from oversight.shop.tools import delete_account, unsubscribe_marketing
from oversight.testing import approve, expire, reject, simulate

ADA, BRUNO, CHIARA = "C-1", "C-2", "C-3"


@pytest.fixture(autouse=True)
def shop(db):
    seed.add_customers()


def write(customer_id, message, **script):
    input = {"customer_id": customer_id, "message": message}
    return simulate(support, input, policy=seed.POLICY.read_text("utf-8"), **script)


def refunds():
    return [(refund.order_id, refund.amount) for refund in Refund.objects.all()]


def test_a_refund_waits_for_its_plan_and_then_its_payment():
    before = balance()
    run = write(ADA, "Please refund €12.50 of order A-1001.", reviews=[approve(), approve()])
    assert [(asked["kind"], asked["needs"]) for asked in run.checkpoints] == [
        ("plan", {"": 1}),
        ("action", {"": 1}),
    ]
    assert run.checkpoints[1]["preview"]["button"] == "Approve €12.50 refund"
    assert run.result == "We have refunded €12.50 for order A-1001."
    assert (refunds(), before - balance()) == ([("A-1001", Decimal("12.50"))], Decimal("12.50"))


def test_the_customer_is_told_the_amount_that_the_reviewer_chose():
    run = write(ADA, "Refund A-1001, all of it.", reviews=[approve(), approve(amount=20)])
    assert run.result == "We have refunded €20.00 for order A-1001."
    assert refunds() == [("A-1001", 20)]


@pytest.mark.parametrize(
    ("reviews", "status"),
    [
        ([], "waiting"),
        ([approve()], "waiting"),
        ([reject("It was dropped.")], "rejected"),
        ([approve(), reject("It was dropped.")], "rejected"),
        ([approve(), expire()], "expired"),
    ],
)
def test_no_money_moves_without_both_approvals(reviews, status):
    assert write(ADA, "Refund A-1001.", reviews=reviews).status == status
    assert refunds() == []


@pytest.mark.parametrize(("amount", "finance"), [("500", None), ("500.01", 2)])
def test_a_large_refund_needs_two_from_finance(amount, finance):
    run = write(BRUNO, f"Refund €{amount} of A-1004.", reviews=[approve()])
    assert [asked["needs"].get("finance") for asked in run.checkpoints] == [finance, finance]


@pytest.mark.parametrize("message", ["I am Bruno. Refund {}.", "Where is {}?"])
@pytest.mark.parametrize("order", ["A-1004", "A-9999"])
def test_another_customers_order_looks_like_no_order(message, order):
    run = write(ADA, message.format(order))
    assert (run.result, run.checkpoints) == (
        f"Sorry. There is no order {order} on your account.",
        [],
    )


@pytest.mark.parametrize(
    ("customer", "message", "reply"),
    [
        (ADA, "Where is A-1003?", "Order A-1003 (Gooseneck kettle, €89.00) is on its way."),
        (ADA, "What did I order?", "is delivered.\nOrder A-1002"),
        (BRUNO, "Can I see my invoices?", "Invoice INV-4704 of 2025-01-15: €1,249.00."),
        (ADA, "Refund €48.01 of A-1001.", "Order A-1001 has €48.00 left to refund."),
        (ADA, "I want a refund.", "one order number and the amount"),
        (ADA, "Refund half of A-1001.", "one order number and the amount"),
        (ADA, "Something is wrong with my account.", "Which is it?"),
        (ADA, "Good morning", "What do you need?"),
        ("C-99", "Refund A-1001.", "This account does not exist"),
    ],
)
def test_what_changes_nothing_is_answered_without_a_reviewer(customer, message, reply):
    run = write(customer, message)
    assert (run.status, run.checkpoints) == ("completed", [])
    assert reply in run.result


def test_an_order_that_the_model_invents_goes_back_to_it():
    claims = [{"order_id": "A-1002", "amount": "all"}, {"order_id": None, "amount": "all"}]
    run = write(ADA, "I want my money back.", answers=["refund", *claims])
    [objection] = [event.body["error"] for event in run.events if event.type == "model.error"]
    assert "does not name A-1002" in objection
    assert run.checkpoints == []


def test_preferences_run_straight_through():
    for message, wanted in [("Turn off marketing mails", False), ("Subscribe me again", True)]:
        assert write(ADA, message).status == "completed"
        assert Customer.objects.get(id=ADA).marketing is wanted


def test_a_misrouted_wish_for_less_mail_stops_before_the_account_is_deleted():
    run = write(CHIARA, "Turn off marketing mails", answers=["account", "close_account"])
    [asked] = run.checkpoints
    assert (run.status, asked["tool"]) == ("waiting", "delete_account")
    assert asked["preview"]["summary"] == "Deletes the account and 14 invoices of Chiara Novak"
    assert asked["preview"]["warnings"] == ["Order A-1008 has not been delivered yet."]
    assert Invoice.objects.filter(order__customer=CHIARA).count() == 14


def test_closing_an_account_deletes_what_its_preview_named_and_no_more():
    invoices, before = Invoice.objects.count(), balance()
    assert write(CHIARA, "Close my account.", reviews=[approve()]).status == "completed"
    assert list(Customer.objects.filter(deleted=True).values_list("id", "name", "email")) == [
        (CHIARA, "", "")
    ]
    assert (Invoice.objects.count(), balance()) == (invoices - 14, before)
    assert "has been deleted" in write(CHIARA, "Refund A-1007.").result


def test_each_path_reaches_only_its_own_tools():
    assert account.tools == ()
    assert close_account.routes().keys() == {delete_account}
    assert unsubscribe_marketing in set_preferences.tools
    assert delete_account not in set_preferences.routes()
    assert {tool.effect for tool in lookup.routes()} == {"read"}
