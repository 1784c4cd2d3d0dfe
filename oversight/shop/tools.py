"""Everything that the shop's flows can read or change."""

from datetime import date
from decimal import Decimal

from django.db import transaction
from pydantic import BaseModel, ConfigDict

from oversight import Effect, NotDone, Preview, Row, idempotency_key, tool
from oversight.shop import models
from oversight.shop.money import Amount, euros


class Record(BaseModel):
    """A tool's result is logged and replayed, so it is a plain value and not a database row."""

    model_config = ConfigDict(from_attributes=True)


class Customer(Record):
    id: str
    name: str


class Order(Record):
    id: str
    item: str
    delivery: str
    total: Decimal
    refundable: Decimal


class Invoice(Record):
    id: str
    amount: Decimal
    issued: date


class Receipt(Record):
    id: int
    order_id: str
    amount: Decimal


class Preference(Record):
    was_subscribed: bool


@tool(effect=Effect.READ)
def get_customer(customer_id: str) -> Customer:
    return Customer.model_validate(_customer(customer_id))


@tool(effect=Effect.READ)
def get_order(customer_id: str, order_id: str) -> Order:
    order = models.Order.objects.filter(customer=customer_id, id=order_id).first()
    if order is None:
        # The same words whether it is someone else's or nobody's.
        raise NotDone(f"There is no order {order_id} on your account.")
    return Order.model_validate(order)


@tool(effect=Effect.READ)
def list_orders(customer_id: str) -> list[Order]:
    orders = models.Order.objects.filter(customer=customer_id).prefetch_related("refunds")
    return [Order.model_validate(order) for order in orders]


@tool(effect=Effect.READ)
def list_invoices(customer_id: str) -> list[Invoice]:
    invoices = models.Invoice.objects.filter(order__customer=customer_id)
    return [Invoice.model_validate(invoice) for invoice in invoices]


def describe_refund(order_id: str, amount: Decimal) -> Preview:
    order, balance = models.Order.objects.get(id=order_id), models.balance()
    _require_refundable(order, amount)
    refunded = order.refunded
    return Preview(
        f"Pays {euros(amount)} back to {order.customer.name} for order {order.id} ({order.item})",
        rows=[
            Row(f"Refunded of {euros(order.total)}", euros(refunded), euros(refunded + amount)),
            # Every other refund moves the balance, which must not void this approval.
            Row("Shop's balance", euros(balance), euros(balance - amount), informative=True),
        ],
        warnings=[f"{euros(refunded)} of this order was refunded before."] if refunded else [],
        facts={"refunded_in_all": refunded + amount},
        button=f"Approve {euros(amount)} refund",
    )


def find_refund(order_id: str, amount: Decimal) -> Receipt:
    paid = models.Refund.objects.filter(key=idempotency_key()).first()
    if paid is None:
        raise NotDone("The shop has no record of this payment.")
    return Receipt.model_validate(paid)


@tool(
    effect=Effect.IRREVERSIBLE,
    idempotent=True,
    preview=describe_refund,
    editable=["amount"],
    reconcile=find_refund,
)
def pay_refund(order_id: str, amount: Amount) -> Receipt:
    with transaction.atomic():
        # The lock keeps two refunds of one order from both seeing enough left.
        order = models.Order.objects.select_for_update().get(id=order_id)
        paid = order.refunds.filter(key=idempotency_key()).first()
        if paid is None:
            _require_refundable(order, amount)
            paid = order.refunds.create(key=idempotency_key(), amount=amount)
    return Receipt.model_validate(paid)


@tool(effect=Effect.REVERSIBLE, idempotent=True)
def restore_marketing(customer_id: str, result: Preference) -> None:
    """Not the opposite call, which would subscribe someone who never was."""
    _set_marketing(customer_id, result.was_subscribed)


# Not idempotent: a second attempt would report what the first had set as the earlier state.
@tool(effect=Effect.REVERSIBLE, undo=restore_marketing)
def unsubscribe_marketing(customer_id: str) -> Preference:
    return _set_marketing(customer_id, False)


@tool(effect=Effect.REVERSIBLE, undo=restore_marketing)
def subscribe_marketing(customer_id: str) -> Preference:
    return _set_marketing(customer_id, True)


def describe_deletion(customer_id: str) -> Preview:
    customer = _customer(customer_id)
    invoices = models.Invoice.objects.filter(order__customer=customer).count()
    on_the_way = [order.id for order in customer.orders.exclude(delivery="delivered")]
    return deletion_preview(customer.name, customer.email, invoices, on_the_way)


def deletion_preview(name: str, email: str, invoices: int, on_the_way: list[str]) -> Preview:
    return Preview(
        f"Deletes the account and {invoices} invoice{'' if invoices == 1 else 's'} of {name}",
        rows=[Row("Account", email, "Deleted"), Row("Invoices", invoices, 0)],
        warnings=[f"Order {order} has not been delivered yet." for order in on_the_way],
        facts={"invoices": invoices},
        button="Approve deleting the account",
    )


@tool(effect=Effect.IRREVERSIBLE, idempotent=True, preview=describe_deletion)
def delete_account(customer_id: str) -> None:
    with transaction.atomic():
        models.Invoice.objects.filter(order__customer=customer_id).delete()
        customer = models.Customer.objects.filter(id=customer_id)
        customer.update(deleted=True, name="", email="", marketing=False)


NO_ACCOUNT = "This account does not exist, or has been deleted."


def _customer(customer_id: str) -> models.Customer:
    customer = models.Customer.objects.filter(id=customer_id, deleted=False).first()
    if customer is None:
        raise NotDone(NO_ACCOUNT)
    return customer


def _set_marketing(customer_id: str, wanted: bool) -> Preference:
    changed = models.Customer.objects.filter(id=customer_id, deleted=False, marketing=not wanted)
    if changed.update(marketing=wanted):
        return Preference(was_subscribed=not wanted)
    _customer(customer_id)  # Raises if nothing changed because there is no such account.
    return Preference(was_subscribed=wanted)


def _require_refundable(order: models.Order, amount: Decimal) -> None:
    if order.customer.deleted:
        raise NotDone(NO_ACCOUNT)
    if amount > (left := order.refundable):
        raise NotDone(f"Order {order.id} has {euros(left)} left to refund.")
