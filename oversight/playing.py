"""Plays one run in a private database, with scripted reviewers and no waiting."""

import re
import threading
from collections.abc import Callable, Iterable
from contextvars import copy_context
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from approvals.checkpoints import decisions
from approvals.checkpoints.decisions import Decision
from approvals.gate.history import History
from approvals.gate.journal import claim
from approvals.gate.starting import begin
from approvals.words import REQUESTER, new_id, stream_of
from audit import log
from audit.access import Actor, Role
from audit.events import Event, event
from audit.values import Json
from oversight.engine import threads
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.waiting import LONGEST


def play(
    flow: str,
    stored_input: dict[str, Json],
    surroundings: Surroundings,
    settle: Callable[[Event], bool],
    signals: Iterable[tuple[str, Any]] = (),
) -> list[Event]:
    """Until the run ends, or `settle` says that it has left a checkpoint open."""
    stream = stream_of(begin(flow, {"input": stored_input}, "test"))
    sent = [event("signal.sent", {"name": name, "value": value}, "test") for name, value in signals]
    if sent:
        head = log.head_of(stream)
        log.append(head, log.chain(head, sent))
    events: list[Event] = []
    while True:
        work(surroundings)
        events += log.read(stream, len(events) + 1)
        pending = History(events).pending.values()
        if not pending or not settle(min(pending, key=_place)):
            return events


def _place(opened: Event) -> list[int]:
    """In the order of the branches, whichever asked first."""
    return [*map(int, re.findall(r"\d+", opened.entry["step"]))]


def work(surroundings: Surroundings) -> None:
    after_any_wait = datetime.now(UTC) + 2 * LONGEST
    while claimed := claim(1, 3 * LONGEST, ready_by=after_any_wait):
        released = threading.Event()
        claimed[0].on_release = lambda _: released.set()  # noqa: B023
        threads.spawn(partial(copy_context().run, execute, claimed[0], surroundings))
        released.wait()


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
