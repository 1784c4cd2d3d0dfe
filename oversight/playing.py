"""Plays one run in a private database, with scripted reviewers and no waiting."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from contextvars import copy_context
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from math import inf
from typing import Any

from approvals.checkpoints import decisions
from approvals.checkpoints.decisions import Decision
from approvals.gate.history import History
from approvals.gate.journal import Journal, claim
from approvals.gate.starting import begin
from approvals.words import REQUESTER, STAND_IN, new_id, stream_of
from audit import log
from audit.access import Actor, Role
from audit.errors import Refused
from audit.events import Event, event
from audit.values import Json
from oversight.engine import threads
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.waiting import LONGEST

MOST_SECONDS = 300  # For a run in an eval or shadow, apart from its waits for a provider.
TICK_SECONDS = 0.1
UNWINDING_SECONDS = 2


class Overrun(Refused):
    """The run has been abandoned, and its code may still be spinning. Play no more like it."""


def play(
    flow: str,
    stored_input: dict[str, Json],
    surroundings: Surroundings,
    settle: Callable[[Event], bool],
    signals: Iterable[tuple[str, Any]] = (),
    seconds: float = inf,
) -> list[Event]:
    """Until the run ends, or `settle` says that it has left a checkpoint open."""
    stream = stream_of(begin(flow, {"input": stored_input}, "test"))
    sent = [event("signal.sent", {"name": name, "value": value}, "test") for name, value in signals]
    if sent:
        head = log.head_of(stream)
        log.append(head, log.chain(head, sent))
    events: list[Event] = []
    while True:
        seconds = work(surroundings, seconds)
        events += log.read(stream, len(events) + 1)
        pending = History(events).pending.values()
        if not pending or not settle(min(pending, key=_place)):
            return events


def _place(opened: Event) -> list[int]:
    """In the order of the branches, whichever asked first."""
    return [*map(int, re.findall(r"\d+", opened.entry["step"]))]


def work(surroundings: Surroundings, seconds: float) -> float:
    """Returns the seconds that are left, or raises `Overrun`."""
    after_any_wait, now = datetime.now(UTC) + 2 * LONGEST, time.monotonic()
    while claimed := claim(1, 3 * LONGEST, ready_by=after_any_wait):
        journal, released, over = claimed[0], threading.Event(), False
        journal.on_release = lambda _: released.set()  # noqa: B023
        if seconds > 0:
            threads.spawn(partial(copy_context().run, execute, journal, surroundings))
        while not over and seconds > 0:
            over, before, now = released.wait(TICK_SECONDS), now, time.monotonic()
            seconds -= 0 if _waits_for_provider(journal) else now - before
        if not over:
            journal.let_go()
            time.sleep(UNWINDING_SECONDS)  # A commit in flight ends before its database closes.
            raise Overrun(f"The run did not end within {MOST_SECONDS:g} s.")
    return seconds


def _waits_for_provider(journal: Journal) -> bool:
    """Such waits have their own limits: a timeout, a number of attempts, and a spending cap."""
    lasts = (last for step in [*journal.history.steps.values()] for last in step[-1:])
    asked = (last.entry["versions"]["model"] for last in lasts if last.type == "model.intent")
    return any(not model.startswith(f"{STAND_IN}:") for model in asked)


def review(opened: Event, decision: Decision) -> None:
    """One scripted review stands for as many reviewers as the checkpoint needs."""
    checkpoint_id, groups = opened.entry["checkpoint"], frozenset(opened.body["needs"])
    if decision.verdict == "expire":
        decisions.expire(checkpoint_id)
    while decisions.snapshot(checkpoint_id).status == "pending":
        who, now = "test" if REQUESTER in groups else new_id(), datetime.now(UTC)
        reviewer = Actor(who, "A reviewer", frozenset({Role.REVIEWER}), groups, authenticated=now)
        decisions.decide(reviewer, checkpoint_id, replace(decision, digest=opened.entry["digest"]))


def status_of(events: list[Event]) -> str:
    last = events[-1]
    ended = last.type.startswith("run.") and last.type != "run.named"
    return last.type.removeprefix("run.") if ended else "waiting"
