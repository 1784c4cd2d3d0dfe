"""An agent: the model chooses its calls, and each passes the gate."""

from datetime import timedelta
from typing import Any

from django.utils.translation import gettext_lazy

from oversight import (
    Budget,
    GuardAnswer,
    GuardedCall,
    agent,
    deny,
    flow,
    guard,
    name_run,
    propose,
)
from oversight.shop import models, stand_ins
from oversight.shop.example import Example
from oversight.shop.tools import get_customer, get_order, pay_refund


@flow(
    tools=[get_customer, get_order, pay_refund],
    free_choice={pay_refund: "A person approves every refund."},
)
def settle_claim(customer_id: str, message: str) -> str:
    customer = get_customer(customer_id)
    name_run(f"Claim from {customer.name}", references=[customer.id])
    return agent(
        "Settle this customer's claim. Look at the order before you refund any of it.",
        tools=[get_order, pay_refund],
        data={"customer_id": customer.id, "message": message},
        budget=Budget(steps=12, dollars=0.5, time=timedelta(minutes=2)),
        stand_in=settle_by_keywords,
    )


@guard(before=[get_order, pay_refund], flows=[settle_claim])
def own_orders_only(call: GuardedCall) -> GuardAnswer | None:
    """The model fills in every argument, so code must hold it to the customer that code named."""
    named = next(each for each in call.earlier if each.tool == get_customer.name)
    orders = models.Order.objects.filter(customer=named.arguments["customer_id"])
    mine = orders.filter(id=call.arguments["order_id"]).exists()
    return None if mine else deny("The customer has no such order.")


def settle_by_keywords(data: dict[str, Any], heard: list[Any]) -> Any:
    claim = stand_ins.claim_by_keywords(data["message"])
    if claim.order_id is None or claim.amount is None:
        return "Please write again with one order number and the amount that you would like back."
    if not heard:
        return propose(get_order, customer_id=data["customer_id"], order_id=claim.order_id)
    if "error" in heard[-1]:
        return f"Sorry. We cannot refund order {claim.order_id}."
    result = heard[-1]["result"]
    if len(heard) == 1:
        amount = result["refundable"] if claim.amount == "all" else claim.amount
        return propose(pay_refund, order_id=claim.order_id, amount=amount)
    return f"We have refunded €{result['amount']} for order {claim.order_id}."


EXAMPLE = Example(
    settle_claim,
    gettext_lazy("Agent: settle a claim"),
    "Order {order} is scratched. Could you refund €5.00?",
)
