"""A chain: fixed steps, with code between them, and a person for the unclear case."""

from django.utils.translation import gettext_lazy

from oversight import NotDone, ask_person, decide, flow, name_run
from oversight.shop import stand_ins
from oversight.shop.answers import Enquiry, invented_order
from oversight.shop.example import Example
from oversight.shop.tools import get_order


@flow(tools=[get_order])
def track(customer_id: str, message: str) -> str:
    name_run(f"Tracking for {customer_id}", references=[customer_id])
    enquiry = decide(
        Enquiry,
        "Which order does this customer of a shop ask about?",
        data=message,
        check=lambda enquiry: invented_order(enquiry, message),
        stand_in=stand_ins.enquiry_by_keywords,
    )
    order_id = enquiry.order_id or ask_person(str, "Which order is meant?", data=message)
    try:
        order = get_order(customer_id, order_id)
    except NotDone as refusal:
        return f"Sorry. {refusal}"
    reply: str = decide(
        str,
        "Tell the customer where this order is, in one friendly sentence.",
        data=order,
        check=lambda reply: None if order.id in reply else "Name the order by its number.",
        stand_in=lambda order: f"Your order {order.id} ({order.item}) is {order.delivery}.",
    )
    return reply


EXAMPLE = Example(track, gettext_lazy("Chain: track an order"), "Where is my order {order}?")
