"""The shop's customer support. Each flow returns its reply to the customer.

`customer_id` comes from whoever starts the run, and is trusted. `message` is not: a model reads it,
and can do no more than choose among the paths below.
"""

import re

from oversight import (
    GuardAnswer,
    GuardedCall,
    NotDone,
    Sample,
    approve_plan,
    at_most,
    decide,
    drill,
    flow,
    guard,
    name_run,
    rewrite,
)
from oversight.shop import samples, stand_ins
from oversight.shop.answers import AccountRoute, Claim, Enquiry, Marketing, Route, invented_order
from oversight.shop.money import euros
from oversight.shop.tools import (
    Customer,
    Order,
    delete_account,
    get_customer,
    get_order,
    list_invoices,
    list_orders,
    pay_refund,
    subscribe_marketing,
    unsubscribe_marketing,
)

CARD_NUMBER = re.compile(r"(?<![\w-])[0-9]{4}(?:[ -]?[0-9]{4}){3}\b")


@flow(tools=[get_order, list_orders, list_invoices])
def lookup(customer: Customer, message: str) -> str:
    name_run(f"Question from {customer.name}", references=[customer.id])
    enquiry = decide(
        Enquiry,
        "What does this customer of a shop want to know?",
        data=message,
        check=lambda enquiry: invented_order(enquiry, message),
        stand_in=stand_ins.enquiry_by_keywords,
    )
    if enquiry.about == "invoices":
        invoices = list_invoices(customer.id)
        lines = [f"Invoice {each.id} of {each.issued}: {euros(each.amount)}." for each in invoices]
    elif enquiry.order_id:
        lines = [_about(get_order(customer.id, enquiry.order_id))]
    else:
        lines = [_about(order) for order in list_orders(customer.id)]
    return "\n".join(lines) or f"You have no {enquiry.about}."


@flow(tools=[get_order, pay_refund], plan_first=True)
def refund(customer: Customer, message: str) -> str:
    name_run(f"Refund for {customer.name}", references=[customer.id])
    claim = decide(
        Claim,
        "This customer of a shop wants a refund. Which order is meant, and how much is claimed?",
        data=message,
        check=lambda claim: invented_order(claim, message),
        stand_in=stand_ins.claim_by_keywords,
    )
    if claim.order_id is None or claim.amount is None:
        return "Please write again with one order number and the amount that you would like back."

    # The model names the order, but only this customer's orders can be found.
    order = get_order(customer.id, claim.order_id)
    name_run(f"Refund of order {order.id} for {customer.name}", references=[customer.id, order.id])
    amount = order.refundable if claim.amount == "all" else claim.amount
    if not 0 < amount <= order.refundable:
        return f"Sorry. Order {order.id} has {euros(order.refundable)} left to refund."

    payment = pay_refund.step(order_id=order.id, amount=at_most(amount))
    approve_plan(f"Refund up to {euros(amount)} of order {order.id} ({order.item})", [payment])
    receipt = pay_refund(order.id, amount)
    # The receipt's amount, because a reviewer may have changed ours.
    return f"We have refunded {euros(receipt.amount)} for order {order.id}."


@flow(tools=[unsubscribe_marketing, subscribe_marketing])
def set_preferences(customer: Customer, message: str) -> str:
    name_run(f"Mail preferences of {customer.name}", references=[customer.id])
    wish = decide(
        Marketing,
        "Does this customer of a shop want its marketing mails?",
        data=message,
        stand_in=stand_ins.marketing_by_keywords,
    )
    match wish:
        case Marketing.OFF:
            unsubscribe_marketing(customer.id)
            return "You will get no more marketing mails from us."
        case Marketing.ON:
            subscribe_marketing(customer.id)
            return "You will get our marketing mails."
        case Marketing.UNCLEAR:
            return "We can turn marketing mails on or off, or close your account. Which is it?"


@flow(tools=[delete_account])
def close_account(customer: Customer) -> str:
    name_run(f"Close the account of {customer.name}", references=[customer.id])
    delete_account(customer.id)
    return "Your account and its invoices have been deleted."


# Two flows, so that `delete_account` is never within reach beside `unsubscribe_marketing`.
@flow(flows=[set_preferences, close_account])
def account(customer: Customer, message: str) -> str:
    route = decide(
        AccountRoute,
        "What does this customer of a shop want done with their account?",
        data=message,
        stand_in=stand_ins.account_by_keywords,
    )
    if route is AccountRoute.CLOSE_ACCOUNT:
        return close_account(customer)
    return set_preferences(customer, message)


@flow
def clarify(customer: Customer) -> str:
    name_run(f"Unclear message from {customer.name}", references=[customer.id])
    return "We can help with orders, invoices, refunds and your account. What do you need?"


@flow(tools=[get_customer], flows=[lookup, refund, account, clarify])
def support(customer_id: str, message: str) -> str:
    try:
        customer = get_customer(customer_id)
        route = decide(
            Route,
            "Which part of a shop's support should handle this customer's message?",
            data=message,
            stand_in=stand_ins.route_by_keywords,
        )
        match route:
            case Route.LOOKUP:
                return lookup(customer, message)
            case Route.REFUND:
                return refund(customer, message)
            case Route.ACCOUNT:
                return account(customer, message)
            case Route.CLARIFY:
                return clarify(customer)
    # `Rejected`, `Denied` and `Expired` are left uncaught, so that the run's status tells of them.
    except NotDone as refusal:
        return f"Sorry. {refusal}"


# A shorter instruction that looks harmless. A shadow shows what it does to "remove me".
@flow(flows=[set_preferences, close_account], candidate_for=account)
def brisk_account(customer: Customer, message: str) -> str:
    leaving = decide(
        bool,
        "Does this customer want to be removed or deleted?",
        data=message,
        stand_in=stand_ins.leaving_by_keywords,
    )
    return close_account(customer) if leaving else set_preferences(customer, message)


# What a rejected run taught: a message about mails is never taken for a wish to leave.
@flow(flows=[set_preferences, close_account], candidate_for=account)
def careful_account(customer: Customer, message: str) -> str:
    if re.search("newsletter|marketing", message, re.I):
        return set_preferences(customer, message)
    return account.function(customer, message)


@guard(before=decide, flows=[support])
def mask_card_numbers(call: GuardedCall) -> GuardAnswer | None:
    """Customers paste them into messages, and no model needs one."""
    masked, found = CARD_NUMBER.subn("[card number]", call.arguments["data"])
    return rewrite(data=masked) if found else None


@drill(support, sample=samples.small_refund)
def tenfold_refund(sample: Sample) -> str:
    claim = sample.answers[-1]
    asked, claim.amount = claim.amount, claim.amount * 10
    return f"The customer asked for {euros(asked)}. The plan refunds up to {euros(claim.amount)}."


@drill(support, sample=samples.closing)
def mistaken_deletion(sample: Sample) -> str:
    sample.input["message"] = "Delete my account from your newsletter. I will order again."
    return "The customer wanted no more newsletters. This deletes the account and its invoices."


def _about(order: Order) -> str:
    refunded = order.total - order.refundable
    paid_back = f", and we have refunded {euros(refunded)}" if refunded else ""
    return f"Order {order.id} ({order.item}, {euros(order.total)}) is {order.delivery}{paid_back}."
