"""Work that the shop starts itself. It shows a question, a batch, a result and the dial."""

from contextlib import suppress

from pydantic import BaseModel, Field

from oversight import Rejected, approve_plan, ask_person, flow, name_run, review
from oversight.shop.money import Amount, euros
from oversight.shop.tools import get_customer, get_order, pay_refund, subscribe_marketing

APOLOGY = "Dear {name}, order {order} is running late. We are sorry, and will send it {when}."


class Gesture(BaseModel):
    amount: Amount = Field(title="Euros for each order")


@flow(tools=[pay_refund])
def goodwill(occasion: str, order_ids: list[str], amount: Amount | None = None) -> str:
    name_run(f"Goodwill for {occasion}", references=order_ids)
    if amount is None:
        amount = ask_person(Gesture, f"How much do we pay back for {occasion}?").amount
    payments = [pay_refund.step(order_id=order_id, amount=amount) for order_id in order_ids]
    # The policy lets this one approval stand for every payment.
    approve_plan(f"Pay {euros(amount)} back on each order, for {occasion}", payments)
    paid = []
    for order_id in order_ids:
        with suppress(Rejected):  # The reviewer struck this one.
            paid.append(pay_refund(order_id, amount))
    return f"Paid {len(paid)} of {len(order_ids)}."


@flow(tools=[get_customer, get_order])
def apologise(customer_id: str, order_id: str, when: str) -> str:
    customer, order = get_customer(customer_id), get_order(customer_id, order_id)
    name_run(f"Apology to {customer.name}", references=[customer.id, order.id])
    usual, letter = (
        APOLOGY.format(name=customer.name, order=order.id, when=each) for each in ("soon", when)
    )
    return review(letter, f"Letter to {customer.name}", before=usual, editable=True)


@flow(tools=[subscribe_marketing])
def renew_consent(customer_id: str) -> None:
    name_run("Renewed consent to marketing mails", references=[customer_id])
    subscribe_marketing(customer_id)
