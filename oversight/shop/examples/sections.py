"""Parallel sections: a branch for each order, whose checkpoints wait side by side."""

from decimal import Decimal
from functools import partial

from django.utils.translation import gettext_lazy

from oversight import NotDone, Rejected, flow, name_run, parallel
from oversight.shop.example import Example
from oversight.shop.money import euros
from oversight.shop.tools import Order, list_orders, pay_refund

POSTAGE = Decimal("4.90")


def refund_postage_of(order: Order) -> str:
    try:
        return f"{order.id}: we have refunded {euros(pay_refund(order.id, POSTAGE).amount)}."
    except (Rejected, NotDone):
        return f"{order.id}: we cannot refund the postage."


@flow(tools=[list_orders, pay_refund])
def refund_postage(customer_id: str, message: str) -> str:
    name_run(f"Postage refunds for {customer_id}", references=[customer_id])
    branches = (partial(refund_postage_of, order) for order in list_orders(customer_id))
    return "\n".join(parallel(branches, limit=3)) or "You have no orders."


EXAMPLE = Example(
    refund_postage,
    gettext_lazy("Parallel sections: refund the postage of each order"),
    "All of my orders were late. Please refund the postage.",
)
