"""Where a flow is in its recorded history, and the rules for leaving it."""

import itertools
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from random import uniform
from typing import TYPE_CHECKING, Any, NoReturn

from approvals import catalog
from approvals.gate import gate
from approvals.gate.journal import Journal, Released
from approvals.gate.steps import Step
from approvals.words import Status
from audit import database
from audit.events import Event, event
from audit.values import Json, canonical
from oversight.engine.codecs import Codec, as_written
from oversight.errors import Denied, Expired, NotAllowed, Rejected, SentBack
from oversight.providers.base import Model

if TYPE_CHECKING:
    from oversight.flows import Flow

ASIDE = "~"
MAX_FLOW_DEPTH = 16
MAX_SWALLOWED = 100
MAX_BACKOFF = 60.0
REFUSALS: dict[str | None, type[NotAllowed]] = {
    "reject": Rejected,
    "send_back": SentBack,
    "deny": Denied,
    "expired": Expired,
}


@dataclass
class Surroundings:
    """What a run finds around it. `oversight.testing` and drills replace parts."""

    default_model: str = ""
    model: Model | None = None  # Answers in place of any named model.
    prefer_stand_ins: bool = False
    tools: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    previews: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    double: Callable[[Model], Model] = lambda model: model  # Answers under that model's name.
    closing: threading.Event = field(default_factory=threading.Event)


class Replay:
    """One pass over a run, from the top of its flow to its end or next pause."""

    def __init__(self, journal: Journal, surroundings: Surroundings) -> None:
        self.journal, self.surroundings = journal, surroundings
        self.unvisited = dict.fromkeys(key for key in journal.history.steps if ASIDE not in key)
        self.guarded = bool(catalog.guards) or len(self.unvisited) < len(journal.history.steps)
        self.last_call: Callable[[], dict[str, Any]] | None = None
        self._swallowed = 0

    def require_held(self) -> None:
        """After a pause, no `except` or `finally` in the flow gets to run a step."""
        if self.journal.released:
            self._swallowed += 1
            if self._swallowed > MAX_SWALLOWED:
                # A loop around a bare `except` would spin for ever. The run is safe elsewhere.
                threading.Event().wait()
            raise Released

    def go_live(self) -> None:
        """Called before anything new happens."""
        self.require_held()
        if database.in_transaction():
            raise RuntimeError("A step cannot run inside a transaction: its record must commit.")
        self.require_visited()
        if self.surroundings.closing.is_set():
            self.pause(Status.QUEUED, due=datetime.now(UTC))

    def require_visited(self) -> None:
        for key in self.unvisited:
            recorded = describe(self.journal.history.steps[key][0])
            self.block(f"The flow no longer reaches step {key}, {recorded}.")

    def pause(self, status: Status, due: datetime | None = None) -> NoReturn:
        self.journal.release(status, due=due)
        raise Released

    def wait_if_asked(self, last: Event | None) -> None:
        if last and last.type in ("checkpoint.opened", "checkpoint.voted"):
            self.pause(Status.WAITING)

    def back_off(self, failures: int, at_least: float | None = None) -> NoReturn:
        """Waits in the database, not in a worker."""
        seconds = min(0.5 * 2 ** (failures - 1), MAX_BACKOFF) * uniform(0.5, 1)
        due = datetime.now(UTC) + timedelta(seconds=max(seconds, at_least or 0))
        self.pause(Status.QUEUED, due)

    def end(self, status: Status, body: dict[str, Json]) -> NoReturn:
        root = self.journal.started.entry["flow"]
        self.journal.release(status, event(f"run.{status}", body, root=root, flow=root))
        raise Released

    def block(self, cause: str) -> NoReturn:
        self.end(Status.BLOCKED, {"error": cause})

    def decode(self, step: Step, codec: Codec, stored: Json) -> Any:
        try:
            return codec.decode(stored)
        except Exception as error:
            self.block(f"The recorded result of step {step.key} does not fit its type: {error}")


class Frame:
    """One flow function on the stack. It numbers its own steps."""

    def __init__(self, replay: Replay, flow: "Flow[..., Any]", parent: "Frame | None", key: str):
        self.replay, self.flow, self.key = replay, flow, key
        self.flows: tuple[str, ...] = (*(parent.flows if parent else ()), flow.name)
        self.plan_first: bool = flow.plan_first or bool(parent and parent.plan_first)
        self.model: str | None = flow.model or (parent.model if parent else None)
        self.subjects: frozenset[str] = frozenset()  # The keys that its next steps are tagged with.
        self._prefix = f"{key}." if key else ""
        self._ordinal = 0
        if len(self.flows) > MAX_FLOW_DEPTH:
            raise RecursionError(f"Flows may be nested {MAX_FLOW_DEPTH} deep.")

    def step(self, what: str, asked: Any = None, tool: str | None = None) -> Step:
        """The next step. It gets the recorded outcome only if `what` and `asked` are the same."""
        self.replay.require_held()
        match = match_of(what, asked)
        self._ordinal += 1
        key = f"{self._prefix}{self._ordinal}"
        step = Step(self.replay.journal, key, self.flows, self.flow.version, match, tool)
        self.replay.unvisited.pop(key, None)
        if step.events and step.events[0].body["match"] != match:
            self.replay.block(
                f"Step {key} was recorded as {describe(step.events[0])}, "
                f"but the flow now asks for {what} with other values, or in its place."
            )
        if self.subjects:
            self.replay.journal.tag(self.subjects, key)
        if not step.events and not self.replay.unvisited:
            gate.end_at_ceiling(step)
            self.replay.require_held()
        return step

    def aside(self, key: str, what: str) -> Step:
        """A guard's step beside the step `key`, found again by `what`. A replay may skip it."""
        journal, match = self.replay.journal, match_of(what, None)
        for place in itertools.count(1):
            step = Step(journal, f"{key}{ASIDE}{place}", self.flows, self.flow.version, match)
            if not step.events or step.events[0].body["match"] == match:
                break
        return step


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


def describe(first: Event) -> str:
    if tool := first.entry.get("tool"):
        return f"a call of {tool}"
    if first.type == "checkpoint.opened":
        return f"a {first.entry['kind']}"
    kinds = {"model": "a decision point", "value": "a recorded value"}
    return kinds.get(first.type.partition(".")[0], "a nested flow")


def raise_if_refused(last: Event) -> None:
    if refusal := REFUSALS.get(last.verdict):
        raise refusal(last.body["reason"])


def error_text(error: BaseException, private: bool = False) -> str:
    """`private` leaves out the message, which may quote a result that was to be redacted."""
    message = "" if private and not isinstance(error, TimeoutError) else str(error)
    return f"{type(error).__name__}: {message}"[:20_000].removesuffix(": ")
