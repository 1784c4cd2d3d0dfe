"""What became of each write of a run, as far as its events say."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from approvals.checkpoints.requests import is_attempt
from approvals.words import Effect
from audit.events import Event
from oversight.engine.calls import UNSEEN


class Fate(Enum):
    HAPPENED = auto()
    NOT_HAPPENED = auto()
    UNKNOWN = auto()


@dataclass
class Write:
    """The events of one step whose tool was started, late ones included."""

    step: str
    events: list[Event]

    @property
    def intents(self) -> list[Event]:
        return [*filter(is_attempt, self.events)]

    @property
    def intent(self) -> Event:
        return self.intents[-1]

    @property
    def erased(self) -> bool:
        return any(event.erased for event in self.events)

    @property
    def fate(self) -> Fate:
        if self._late("tool.result"):
            return Fate.HAPPENED if self._one_effect_at_most() else Fate.UNKNOWN
        if self._outcomes():
            return Fate.HAPPENED
        since = self.events[self.events.index(self.intent) :]
        failed = any(e.type == "tool.failed" or e.verdict == "not_happened" for e in since)
        if failed or (self._late("tool.failed") and len(self.intents) == 1):
            return Fate.NOT_HAPPENED
        return Fate.UNKNOWN

    @property
    def returned(self) -> Event | None:
        """The event with its result, unless a guard changed that or it was not stored."""
        for event in (*self._late("tool.result"), *self._outcomes()):
            redacted = any(note["did"] == "redact" for note in event.body.get("guards", ()))
            if event.body.get("result", UNSEEN) != UNSEEN and not redacted:
                return event
        return None

    def _outcomes(self) -> list[Event]:
        return [e for e in self.events if e.type == "tool.result" or e.verdict == "happened"]

    def _late(self, type: str) -> list[Event]:
        return [e for e in self.events if e.type == "step.late" and e.body.get("type") == type]

    def _one_effect_at_most(self) -> bool:
        """Not so if an attempt that was taken for lost returned after the call was made again."""
        keys = {intent.body.get("key") for intent in self.intents}
        return len(self.intents) == 1 or (
            len(keys) == 1 and bool(self.intent.body.get("repeatable"))
        )


def writes_in(events: Iterable[Event]) -> list[Write]:
    """In the order in which they started."""
    writes: dict[str, Write] = {}
    for event in events:
        step = event.entry.get("step", "")
        if is_attempt(event) and event.entry["effect"] != Effect.READ:
            writes.setdefault(step, Write(step, []))
        if step in writes:
            writes[step].events.append(event)
    return list(writes.values())
