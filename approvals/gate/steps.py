"""One step of a run, and the call that it puts to the gate."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from approvals.catalog import Arguments
from approvals.checkpoints.requests import is_attempt
from approvals.gate.journal import Journal
from approvals.policy.verdicts import Ground
from approvals.words import Effect
from audit.events import Event, stamped
from audit.values import Json

Preview = dict[str, Json]


@dataclass(slots=True)
class Call:
    tool: str
    effect: Effect
    arguments: Arguments
    key: str  # The idempotency key.
    repeatable: bool
    editable: tuple[str, ...] = ()
    once: tuple[str, ...] = ()
    plan_first: bool = False
    preview: Preview | None = None
    # After a reviewer's edit: today's preview of the arguments that the reviewer was shown.
    unedited_preview: Preview | None = None
    notes: dict[str, Json] = field(default_factory=dict)  # Who chose it, and its `origins`.


class Guarded(NamedTuple):
    """What the guards made of a call."""

    grounds: tuple[Ground, ...] = ()
    notes: tuple[dict[str, Json], ...] = ()  # What each guard did, for the log.
    rewritten: Call | None = None


@dataclass(slots=True)
class Step:
    journal: Journal
    key: str
    flows: tuple[str, ...]  # From the outermost to the innermost.
    version: str  # Of the innermost flow's code.
    match: str  # What a replay must ask for to get this step's outcome.
    tool: str | None = None

    @property
    def events(self) -> list[Event]:
        return self.journal.history.steps.get(self.key, [])

    @property
    def last(self) -> Event | None:
        events = self.journal.history.steps.get(self.key)
        return events[-1] if events else None

    def all(self, type: str) -> list[Event]:
        events = self.journal.history.steps.get(self.key)
        return [event for event in events if event.type == type] if events else []

    def event(
        self, type: str, body: dict[str, Any], versions: dict[str, Any] | None = None, **fields: Any
    ) -> Event:
        if self.key not in self.journal.history.steps:
            body = {**body, "match": self.match}
        if None in fields.values():
            fields = {name: value for name, value in fields.items() if value is not None}
        fields["root"], fields["flow"], fields["step"] = self.flows[0], self.flows[-1], self.key
        if self.tool is not None:
            fields["tool"] = self.tool
        if versions is not None:
            fields["versions"] = {"flow": self.version, **versions}
        return stamped(fields, type, body)

    def add(self, type: str, body: dict[str, Any], **fields: Any) -> None:
        self.journal.add(self.event(type, body, **fields))

    def since_settled(self) -> list[Event]:
        """The events after it was last established that the effect had not happened."""
        if not (events := self.journal.history.steps.get(self.key)):
            return []
        for place in range(len(events), 0, -1):
            if events[place - 1].verdict == "not_happened":
                return events[place:]
        return events

    def last_attempt(self) -> Event:
        return next(filter(is_attempt, reversed(self.events)))

    def maybe_lost(self, effect: Effect) -> bool:
        """Whether this write may have run after the backup that the run was restored from.

        That goes for every later write: a flow can go on past one that did not happen.
        """
        cleared = self.journal.history.cleared
        return cleared is not None and effect is not Effect.READ and self.key not in cleared

    def open_intent(self) -> Event | None:
        """An earlier attempt whose effect is unknown."""
        for each in reversed(self.since_settled()):
            if each.type == "tool.intent":
                return each
        return None

    def approval(self) -> tuple[Event, Event] | None:
        """The latest request to approve this call and its approval, unless that is spent."""
        for decided in reversed(self.since_settled()):
            if decided.verdict == "approve" and decided.entry["kind"] == "action":
                return self.journal.history.requests[decided.entry["checkpoint"]], decided
        return None
