"""The flows that tests share. Their names differ from the shop's, so both can be loaded."""

import os
import time
from decimal import Decimal

from pydantic import BaseModel

from oversight import (
    Effect,
    NotDone,
    Preview,
    Row,
    approve_plan,
    at_most,
    decide,
    flow,
    idempotency_key,
    name_run,
    tool,
)
from tests.support.ledger import note, switch


class Request(BaseModel):
    order: int
    amount: Decimal


class Paid(BaseModel):
    order: int
    amount: Decimal


def read_request(message):
    note("decided", message)
    order, amount = message.split()[:2]
    return Request(order=order, amount=amount)


@tool(effect=Effect.READ)
def order_total(order: int) -> Decimal:
    return Decimal(80)


@tool(effect=Effect.REVERSIBLE)
def send_mail(text: str) -> None:
    note("mail", text)


def describe_payment(order, amount):
    iban = switch("iban") or "DE01"
    return Preview(
        f"Pays €{amount} for order {order}",
        rows=[
            Row("Account", after=iban),
            Row("Refunded", before=Decimal(0), after=amount),
            Row("Balance", after=switch("balance") or "1000", informative=True),
        ],
        facts={"iban_changed": iban != "DE01"},
        button=f"Approve €{amount} payment",
    )


@tool(effect=Effect.IRREVERSIBLE, preview=describe_payment, editable=["amount"])
def pay(order: int, amount: Decimal) -> Paid:
    """The switch `bank` says how it goes wrong."""
    if switch("bank") == "refuses":
        raise NotDone("The bank refused.")
    note("paid", order, amount, idempotency_key())
    while switch("bank") == "hangs":
        time.sleep(0.02)
    if switch("bank") == "slow":
        time.sleep(6)
    if switch("bank") == "errs":
        raise ConnectionError("The line dropped.")
    if switch("bank") == "kills the worker":
        os._exit(9)
    return Paid(order=order, amount=amount)


@flow(tools=[pay])
def payment(order: int, amount: Decimal) -> Paid:
    name_run(f"Payment for order {order}", [f"order {order}"])
    return pay(order, amount)


@flow(tools=[send_mail])
def mailing(text: str) -> str:
    send_mail(text)
    return "sent"


@flow(tools=[send_mail, order_total, pay])
def repayment(message: str) -> Paid:
    """For a message such as "7 50": a mail, a plan, and a payment of 50 on order 7."""
    request = decide(Request, "Which order and amount?", data=message, stand_in=read_request)
    name_run(f"Repayment of order {request.order}")
    send_mail("We are looking into it.")
    limit = at_most(order_total(request.order))
    approve_plan("Repay the order", [pay.step(order=request.order, amount=limit)])
    return pay(request.order, request.amount)
