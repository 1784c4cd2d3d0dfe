"""One pass over a run's recorded history, and the ways in which it ends."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

from approvals import catalog
from approvals.gate.journal import Journal, Released
from approvals.gate.steps import Step
from approvals.words import Status
from audit.events import Event, event
from audit.values import Json
from oversight.engine.baton import Baton
from oversight.engine.codecs import Codec
from oversight.errors import Denied, Expired, NotAllowed, Rejected, SentBack
from oversight.guidance import Guidance
from oversight.providers.base import Model

if TYPE_CHECKING:
    from oversight.flows import Flow

ASIDE = "~"
MAX_SWALLOWED = 100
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
    guidance: tuple[Guidance, ...] = ()  # For every run.
    prefer_stand_ins: bool = False
    tools: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    previews: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    reconciles: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    double: Callable[[Model], Model] = lambda model: model  # Answers under that model's name.
    versions: Mapping[str, "Flow[..., Any]"] = field(default_factory=dict)  # By the flow's name.
    # Sees each new step, with what the flow asks for. A shadow gives it its recorded outcome.
    recall: Callable[["Replay", Step, str, Any], None] | None = None
    closing: threading.Event = field(default_factory=threading.Event)


class Replay:
    """One pass over a run, from the top of its flow to its end or next pause."""

    def __init__(self, journal: Journal, surroundings: Surroundings) -> None:
        self.journal, self.surroundings = journal, surroundings
        self.unvisited = dict.fromkeys(key for key in journal.history.steps if ASIDE not in key)
        self.guarded = bool(catalog.guards) or len(self.unvisited) < len(journal.history.steps)
        self._swallowed: Counter[int] = Counter()
        self.versions = surroundings.versions
        self.model = ""  # A candidate, which answers in place of the flow's model.
        self.baton: Baton | None = None  # While there are parallel branches.

    def require_held(self) -> None:
        """After a pause, no `except` or `finally` in the flow gets to run a step."""
        if self.journal.released:
            self._swallowed[threading.get_ident()] += 1
            if self._swallowed[threading.get_ident()] > MAX_SWALLOWED:
                # A loop around a bare `except` would spin for ever. The run is safe elsewhere.
                threading.Event().wait()
            raise Released

    def require_visited(self) -> None:
        for key in self.unvisited:
            recorded = describe(self.journal.history.steps[key][0])
            self.block(f"The flow no longer reaches step {key}, {recorded}.")

    def release(self, status: Status, due: datetime | None = None) -> NoReturn:
        self.journal.release(status, due=due)
        raise Released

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


def describe(first: Event) -> str:
    if tool := first.entry.get("tool"):
        return f"a call of {tool}"
    if first.type == "checkpoint.opened":
        return f"a {first.entry['kind']}"
    kinds = {"model": "a decision point", "value": "a recorded value", "wait": "a wait"}
    kinds |= {"agent": "an agent", "procedure": "a procedure", "branches": "parallel branches"}
    return kinds.get(first.type.partition(".")[0], "a nested flow")


def raise_if_refused(last: Event) -> None:
    if refusal := REFUSALS.get(last.verdict):
        raise refusal(last.body["reason"])


def error_text(error: BaseException, private: bool = False) -> str:
    """`private` leaves out the message, which may quote a result that was to be redacted."""
    message = "" if private and not isinstance(error, TimeoutError) else str(error)
    return f"{type(error).__name__}: {message}"[:20_000].removesuffix(": ")
