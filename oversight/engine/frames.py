"""Where a flow is among its steps, and the rules for going past the recorded ones."""

import itertools
from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from random import uniform
from typing import TYPE_CHECKING, Any

from django.db import connections

from approvals.gate import gate
from approvals.gate.steps import Step
from approvals.words import Status
from audit import database
from audit.values import canonical
from oversight.engine.baton import Waiter
from oversight.engine.branches import Branch
from oversight.engine.codecs import as_written
from oversight.engine.replay import ASIDE, Replay, describe
from oversight.guidance import Guidance

if TYPE_CHECKING:
    from oversight.flows import Flow

MAX_FLOW_DEPTH = 16
MAX_BACKOFF = 60.0


class Frame:
    """One flow function, branch or agent on the stack. It numbers its own steps."""

    def __init__(self, replay: Replay, flow: "Flow[..., Any]", parent: "Frame | None", key: str):
        self.replay, self.flow, self.key = replay, flow, key
        self.flows: tuple[str, ...] = (*(parent.flows if parent else ()), flow.name)
        self.plan_first: bool = flow.plan_first or bool(parent and parent.plan_first)
        self.model: str | None = flow.model or (parent.model if parent else None)
        outer = parent.guidance if parent else replay.surroundings.guidance
        self.guidance: tuple[Guidance, ...] = (*outer, *flow.guidance)
        self.branch: Branch = parent.branch if parent else Branch()
        self.arguments: dict[str, Any] = {}  # The flow's.
        self.subjects: frozenset[str] = frozenset()  # The keys that its next steps are tagged with.
        self._ordinal = 0
        if len(self.flows) > MAX_FLOW_DEPTH:
            raise RecursionError(f"Flows may be nested {MAX_FLOW_DEPTH} deep.")

    def inside(self, key: str, branch: Branch) -> "Frame":
        """For steps of the same flow below one of its steps, whose tags cover them."""
        inner = copy(self)
        inner.key, inner.branch, inner.subjects, inner._ordinal = key, branch, frozenset(), 0
        return inner

    def step(self, what: str, asked: Any = None, tool: str | None = None) -> Step:
        """The next step. It gets the recorded outcome only if `what` and `asked` are the same."""
        replay = self.replay
        replay.require_held()
        match = match_of(what, asked)
        self._ordinal += 1
        key = f"{self.key}.{self._ordinal}" if self.key else str(self._ordinal)
        step = Step(replay.journal, key, self.flows, self.flow.version, match, tool)
        replay.unvisited.pop(key, None)
        if (recorded := step.events) and recorded[0].body["match"] != match:
            replay.block(
                f"Step {key} was recorded as {describe(recorded[0])}, "
                f"but the flow now asks for {what}. It is another step, or has other values."
            )
        if self.subjects:
            replay.journal.tag(self.subjects, key)
        if not (recorded or replay.unvisited):
            gate.end_at_ceiling(step)
            replay.require_held()
        if (recall := replay.surroundings.recall) and not step.events:
            recall(replay, step, what, asked)
        return step

    def aside(self, key: str, what: str) -> Step:
        """A guard's step beside the step `key`, found again by `what`. A replay may skip it."""
        journal, match = self.replay.journal, match_of(what, None)
        for place in itertools.count(1):
            step = Step(journal, f"{key}{ASIDE}{place}", self.flows, self.flow.version, match)
            if not step.events or step.events[0].body["match"] == match:
                break
        return step

    @property
    def retracing(self) -> bool:
        """Whether the run has been past this point before."""
        return not all(map(self.branch.runs_beside, self.replay.unvisited))

    def go_live(self) -> None:
        """Called before anything new happens."""
        replay, baton = self.replay, self.replay.baton
        replay.require_held()
        if database.in_transaction():
            raise RuntimeError("A step cannot run inside a transaction: its record must commit.")
        if baton:

            def may() -> bool:
                return not (replay.unvisited or baton.draining) and self.branch.finds_place()

            if not may():
                self.yield_until(Waiter(may))
            self.branch.take_place()
        replay.require_visited()
        if replay.surroundings.closing.is_set():
            replay.release(Status.QUEUED, datetime.now(UTC))

    def may_advance(self, step: Step) -> bool:
        """Goes live, and waits if a person has been asked. False if the step has moved on since."""
        last = step.last
        self.go_live()
        if last and last.type in ("checkpoint.opened", "checkpoint.voted"):
            self.pause(Status.WAITING, None, lambda: step.last is not last)
        return step.last is last

    def back_off(self, failures: int, at_least: float | None = None) -> None:
        seconds = min(0.5 * 2 ** (failures - 1), MAX_BACKOFF) * uniform(0.5, 1)
        self.pause(
            Status.QUEUED, datetime.now(UTC) + timedelta(seconds=max(seconds, at_least or 0))
        )

    def pause(
        self, status: Status, due: datetime | None, over: Callable[[], bool] = lambda: False
    ) -> None:
        """Waits in the database, not in a worker. It returns only if other branches worked on."""
        if self.replay.baton is None:
            self.replay.release(status, due)
        self.branch.take_place(False)
        connections.close_all()  # There may be a thousand such threads.
        now = self.replay.journal.now
        self.yield_until(Waiter(lambda: over() or (due is not None and due <= now()), status, due))

    def yield_until(self, waiter: Waiter) -> None:
        replay, baton = self.replay, self.replay.baton
        assert baton
        if not baton.wait(waiter):
            replay.require_visited()
            waiters = [waiter, *baton.paused]
            retrying = any(each.status is Status.QUEUED for each in waiters)
            due = min((each.due for each in waiters if each.due), default=None)
            replay.release(Status.QUEUED if retrying else Status.WAITING, due)
        replay.require_held()


def match_of(what: str, asked: Any) -> str:
    return sha256(canonical([what, as_written(asked)])).hexdigest()


frames: ContextVar[Frame] = ContextVar("frame")


def current(what: str) -> Frame:
    try:
        return frames.get()
    except LookupError:
        raise RuntimeError(
            f"{what} works only in a running flow, and not in a tool, preview, check or thread. "
            "Start a run through the API, or use oversight.testing.simulate."
        ) from None
