"""A conversation's journal. Any web process may hold one, and the stream's head picks the winner.

No worker claims a conversation, so there is no lease. Whatever changes it moves its stream, and a
commit from an older head is worked out again.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NoReturn, TypeVar

from approvals import outside, sql
from approvals.checkpoints import requests
from approvals.gate.journal import Journal
from approvals.words import Status, is_id, stream_of
from audit import log
from audit.access import Actor, Role
from audit.errors import NotFound, Refused
from audit.events import Event, Head
from audit.statements import Change, Conflict

MAX_KEPT = 1000  # Journals in one process.
KEPT_FOR = 900  # Seconds since its last use.
_ENDINGS = {f"run.{status}": status for status in (Status.COMPLETED, Status.DENIED, Status.STOPPED)}
_SETTLING = ("step.refused", "step.unallowed")

T = TypeVar("T")


class Unavailable(Refused):
    status = 503
    code = "unavailable"


class Elsewhere(Exception):
    """Another conversation of the same user holds this call."""


class _Moved(Exception):
    """The gate must not try again by itself: the step may have moved on, too."""


class Conversation(Journal):
    def __init__(self, run_id: str, events: list[Event]) -> None:
        super().__init__(run_id, 0, 0, events[:1], timedelta())
        self.agent: str = self.started.entry["flow"]
        self.calls: dict[str, str] = {}  # Each call's step, by the call's key.
        self.ended: Event | None = None
        self.used = time.monotonic()
        self._take_in(events[1:])

    @property
    def head(self) -> Head:
        return self._head

    def change(self, work: Callable[[], T]) -> T:
        """Does `work` again whenever its commit finds that the stream has moved."""
        with self._lock:
            while True:
                try:
                    return work()
                except _Moved:
                    self.look()

    def look(self) -> bool:
        events = log.read(self._head.stream, self._head.seq + 1)
        self._take_in(events)
        return bool(events)

    def commit(self, event: Event, *conditions: Change) -> None:
        status = _ENDINGS.get(event.type)
        events = self._withdrawing([event]) if status else [*self._settled_by(event), event]
        links = log.chain(self._head, events)
        changes = [*conditions, *self._rows(links, events)]
        if status or event.type == "run.named":
            changes.append(self._run_row(links, status, None))
        if "call_id" in event.body and "match" in event.body:
            changes.append(Change(sql.PLACE_CALL, (event.body["key"], self.run_id)))
        try:
            self._head = log.append(self._head, links, *changes)
        except Conflict as conflict:
            if conflict.statement is sql.PLACE_CALL:
                raise Elsewhere from None
            if conflict.statement is log.MOVE_HEAD:
                raise _Moved from None
            raise
        for each in events:
            self._follow(each)

    def release(
        self,
        status: Status,
        last: Event | None = None,
        *conditions: Change,
        due: datetime | None = None,
    ) -> NoReturn:
        """The gate calls this when it cannot judge. Here it is the agent that tries again."""
        raise Unavailable("The gate cannot judge now. Try again shortly.")

    def pending(self, step: str | None) -> Event | None:
        return next((e for e in self.history.pending.values() if e.entry["step"] == step), None)

    def _settled_by(self, event: Event) -> list[Event]:
        opened = self.pending(event.entry["step"]) if event.type in _SETTLING else None
        if opened is None:
            return []
        return [requests.about(opened, "checkpoint.withdrawn", {"reason": event.body["reason"]})]

    def _take_in(self, events: list[Event]) -> None:
        for event in events:
            self._follow(event)
        if events:
            self._head = log.head_after(events[-1])

    def _follow(self, event: Event) -> None:
        # Nothing here reads a result again, and they are most of a long conversation.
        self.history.add(Event(event.entry, {}) if event.type == "tool.result" else event)
        if event.type in _ENDINGS:
            self.ended = event
        elif event.type == "content.erased":
            self.history.whole = False
        elif event.type == "step.late":
            self.history.steps.get(event.entry["step"], []).append(event)
        elif "call_id" in event.body:
            self.calls[event.body["key"]] = event.entry["step"]


_kept: OrderedDict[str, Conversation] = OrderedDict()
_keeping = threading.Lock()


def load(run_id: str) -> Conversation | None:
    """As this process last saw it. A commit or `look` finds out what has happened since."""
    with _keeping:
        now = time.monotonic()
        while _kept and (len(_kept) > MAX_KEPT or next(iter(_kept.values())).used < now - KEPT_FOR):
            _kept.popitem(last=False)
        if kept := _kept.get(run_id):
            kept.used = now
            _kept.move_to_end(run_id)
            return kept
    started = log.read(stream_of(run_id), last=1) if is_id(run_id) else []
    if not (started and started[0].entry.get("outside")):
        return None
    loaded = Conversation(run_id, log.read(stream_of(run_id)))
    with _keeping:
        return _kept.setdefault(run_id, loaded)


def own(actor: Actor, run_id: str) -> Conversation:
    # An agent holds no other role, so a token that can ask can never approve.
    actor.require(Role.AGENT)
    found = load(run_id)
    if not (found and found.started.entry["actor"] == actor.id and actor.reaches(found.agent)):
        raise NotFound("There is no such conversation, or it is not yours.")
    outside.check_name(found.agent)  # A flow may have been given its name since.
    return found
