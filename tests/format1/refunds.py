"""The flow of the stored runs, written for 0.1.0. No release may need a change to it."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel

from oversight import (
    Effect,
    Preview,
    Row,
    approve_plan,
    at_most,
    decide,
    flow,
    name_run,
    now,
    tool,
)


class Claim(BaseModel):
    order: int
    amount: Decimal


class Receipt(BaseModel):
    order: int
    amount: Decimal
    claimed: date


def read_claim(message):
    order, amount = message.split()[:2]
    return Claim(order=order, amount=amount)


def describe_transfer(order, amount, claimed):
    return Preview(f"Transfers €{amount} for order {order}", rows=[Row("Refunded", after=amount)])


@tool(effect=Effect.READ)
def old_price(order: int) -> Decimal:
    return Decimal("80.00")


@tool(effect=Effect.REVERSIBLE)
def old_flag(order: int, flags: set[str]) -> None:
    pass


@tool(effect=Effect.IRREVERSIBLE, preview=describe_transfer)
def old_transfer(order: int, amount: Decimal, claimed: date) -> Receipt:
    if order == 13:
        raise ConnectionError("The line dropped.")
    return Receipt(order=order, amount=amount, claimed=claimed)


@flow(tools=[old_price, old_transfer], plan_first=True)
def old_refund(claim: Claim, claimed: date) -> Receipt:
    limit = at_most(old_price(claim.order))
    approve_plan("Pay back", [old_transfer.step(order=claim.order, amount=limit, claimed=claimed)])
    return old_transfer(claim.order, claim.amount, claimed)


@flow(tools=[old_flag], flows=[old_refund])
def old_claim(message: str) -> Receipt:
    claim = decide(Claim, "Which order and amount?", data=message, stand_in=read_claim)
    name_run(f"Claim for order {claim.order}", [f"order {claim.order}"])
    old_flag(claim.order, {"claimed", "open"})
    return old_refund(claim, now().date())
