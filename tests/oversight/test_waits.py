"""Waits for a time and for a signal, and tools that are coroutines."""

import asyncio
from datetime import timedelta
from functools import partial

import pytest

from approvals import signalling
from approvals.models import Run
from audit.models import Entry
from oversight import (
    DefinitionError,
    Effect,
    flow,
    idempotency_key,
    parallel,
    tool,
    wait_for,
    wait_until,
)
from oversight.testing import simulate
from tests.oversight.test_api import post
from tests.support.driving import AGENT, run, start, work
from tests.support.flows import send_mail
from tests.support.ledger import noted

loops = []


@flow(tools=[send_mail])
def reminding(hours: int) -> None:
    wait_until(timedelta(hours=hours))
    send_mail("A reminder")


@flow
def parcels(count: int = 1, days: int = 7) -> list[int]:
    return [wait_for(int, "weighed", timeout=timedelta(days=days)) for _ in range(count)]


@flow
def both_signals() -> list[int]:
    return parallel(partial(wait_for, int, name) for name in ("a", "b"))


@tool(effect=Effect.READ)
def signal_meanwhile(run_id: str) -> None:
    signalling.send(AGENT, Run.objects.get().id, "weighed", 3)


@flow(tools=[signal_meanwhile])
def overtaken() -> int:
    signal_meanwhile("")
    return wait_for(int, "weighed")


@tool(effect=Effect.READ, retries=0)
async def fetch(leave: bool) -> str:
    await asyncio.sleep(0)
    loops.append(asyncio.get_running_loop())
    if leave:
        raise SystemExit
    return idempotency_key()


@flow(tools=[fetch])
def fetching(leave: bool = False) -> str:
    return fetch(leave)


def test_a_wait_is_a_time_in_the_database(db):
    later, sooner = run(reminding, hours=3), run(reminding, hours=1)  # `work` skips two hours.
    assert (later.status, sooner.status, len(noted("mail"))) == ("waiting", "completed", 1)
    due = Run.objects.get(id=later.id).due
    signalling.send(AGENT, later.id, "anything", None)
    work()
    assert (Run.objects.get(id=later.id).due, len(noted("mail"))) == (due, 1)


def test_signals_are_taken_once_and_in_order_and_an_unfit_early_one_is_passed_over(db):
    waiting = start(parcels, count=3)
    for value in (1, "heavy", 2):
        signalling.send(AGENT, waiting.id, "weighed", value)
    work()
    assert (waiting.status, len(waiting.events("wait.skipped"))) == ("waiting", 1)
    signalling.send(AGENT, waiting.id, "weighed", 3)
    work()
    assert waiting.result == [1, 2, 3]


def test_a_signal_that_comes_while_the_run_works_is_not_slept_through(db):
    assert run(overtaken).result == 3


def test_branches_wait_for_their_own_signals(db):
    waiting = run(both_signals)
    for name, value in (("b", 2), ("a", 1)):
        signalling.send(AGENT, waiting.id, name, value)
        work()
    assert waiting.result == [1, 2]


def test_a_simulation_takes_signals_and_otherwise_expires():
    assert simulate(parcels, signals=[("weighed", 4)]).result == [4]
    assert simulate(parcels, {"days": 900}).status == "expired"


def test_the_api_checks_a_signal_and_sends_it_once(cast):
    bot = cast.api("bot")
    run_id = post(bot, "/runs", {"flow": "parcels", "input": {"count": 2}}).json()["id"]
    work()

    def send(value, key="k", client=bot):
        body, path = {"name": "weighed", "value": value}, f"/runs/{run_id}/signals"
        return post(client, path, body, headers={"Idempotency-Key": key}).status_code

    assert [send("heavy"), send(1, client=cast.api("rita"))] == [422, 404]
    assert [send(1), send(1), send(2), send(2, "other")] == [200, 200, 409, 200]
    work()
    assert bot.get(f"/api/v1/runs/{run_id}").json()["result"] == [1, 2]
    assert [send(1), send(3, "late")] == [200, 409]


def test_a_signal_loads_no_earlier_value_but_that_of_its_own_key(db, monkeypatch):
    waiting, keys = run(parcels, count=9), ["a", "A", "%", 'ä"}\\', "b"]
    for value, key in enumerate(keys):
        signalling.send(AGENT, waiting.id, "weighed", value, key)
    loaded, load = [], Entry.event
    monkeypatch.setattr(Entry, "event", lambda entry: loaded.append(entry.type) or load(entry))
    for value, key in [*enumerate(keys)][2:]:
        signalling.send(AGENT, waiting.id, "weighed", value, key)
    assert (loaded.count("signal.sent"), len(waiting.events("signal.sent"))) == (3, 5)


def test_async_tools_share_a_loop_that_none_can_stop():
    assert simulate(fetching, {"leave": True}).error == "ToolError: SystemExit"
    assert len(simulate(fetching).result) == 32
    assert loops[0] is loops[1]


def test_a_flow_cannot_be_async():
    async def waiting(): ...

    with pytest.raises(DefinitionError, match="Only a tool may be async"):
        flow(waiting)
