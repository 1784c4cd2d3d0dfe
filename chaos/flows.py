"""The flows under test. An order has one run, so an order and a part name one effect."""

import time
from contextlib import suppress
from functools import partial

from chaos.ledger import take_effect
from oversight import (
    Effect,
    NotDone,
    approve_plan,
    at_most,
    decide,
    flow,
    idempotency_key,
    parallel,
    tool,
)

_dropped: set[str] = set()


def _act(name: str, order: int, part: int, amount: int) -> None:
    """Leaves time for a fault on either side of the effect, and sometimes loses the reply."""
    time.sleep(0.02)
    take_effect(name, idempotency_key(), order=order, part=part, amount=amount)
    time.sleep(0.04)
    if order % 23 == 5 and part < 2 and idempotency_key() not in _dropped:
        _dropped.add(idempotency_key())
        raise ConnectionError("The line dropped.")


@tool(effect=Effect.READ)
def look_up(order: int) -> int:
    time.sleep(0.02)
    return order


@tool(effect=Effect.REVERSIBLE, idempotent=True)
def reserve(order: int, part: int, amount: int) -> None:
    _act("reserve", order, part, amount)


@tool(effect=Effect.REVERSIBLE)
def book(order: int, part: int, amount: int) -> None:
    _act("book", order, part, amount)


@tool(effect=Effect.IRREVERSIBLE, editable=["amount"])
def transfer(order: int, part: int, amount: int) -> None:
    if order % 41 == 40:
        raise NotDone("The bank refused.")
    _act("transfer", order, part, amount)


@flow(tools=[look_up, transfer])
def single(order: int, amount: int) -> None:
    claimed = decide(int, "How much is claimed?", data=str(amount), stand_in=int)
    with suppress(NotDone):
        transfer(look_up(order), 0, claimed)


@flow(tools=[reserve, book])
def unattended(order: int, amount: int) -> None:
    reserve(order, 0, amount)
    book(order, 1, amount)
    book(order, 2, amount)


@flow(tools=[book], plan_first=True)
def planned(order: int, amount: int, most: int) -> None:
    approve_plan("Book the order", [book.step(order=order, part=0, amount=at_most(most))])
    book(order, 0, amount)


@flow(tools=[reserve, book, transfer])
def branching(order: int, amount: int) -> None:
    calls = enumerate([transfer, book, transfer, reserve])
    with suppress(NotDone):
        parallel(partial(call, order, part, amount) for part, call in calls)
