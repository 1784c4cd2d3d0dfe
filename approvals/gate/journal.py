"""A worker's lease on one run, and the only way in which it writes to the run's stream."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta

from django.db import Error, OperationalError

from approvals import control, sql
from approvals.checkpoints import requests
from approvals.gate.history import History
from approvals.gate.starting import TAG_SUBJECT
from approvals.words import Status, stream_of
from audit import database, log
from audit.database import Conflict
from audit.events import Event, Link
from audit.statements import Change

logger = logging.getLogger(__name__)

MAX_UNCOMMITTED = 50
OUTAGE_PATIENCE = 30  # Seconds for which a result is held while the database is away.
# A held run is queued but never due, until its halt is lifted.
_RELEASING = {
    "checkpoint.opened": Status.WAITING,
    "run.held": Status.QUEUED,
    "run.denied": Status.DENIED,
}
_WORTH_KEEPING = ("tool.result", "tool.error", "tool.failed", "model.answered", "model.error")


class Released(BaseException):
    """This worker no longer holds the run. Unwinds the flow, past any `except Exception`."""


class Journal:
    def __init__(
        self, run_id: str, epoch: int, lost_leases: int, events: list[Event], lease: timedelta
    ) -> None:
        self.run_id, self.epoch, self.lost_leases = run_id, epoch, lost_leases
        self.started = events[0]
        self.history = History(events)
        self.released = False
        self.on_release: Callable[[Journal], None] = lambda journal: None
        self._lease = lease
        self._simulated = database.private.get() is not None
        self._renewed = datetime.now(UTC)
        self._head = log.head_after(events[-1])
        self._uncommitted: list[Event] = []
        self._tags: list[Change] = []
        self._lock = threading.RLock()

    def add(self, event: Event) -> None:
        """Records something that has happened. It is committed with whatever comes next."""
        with self._lock:
            self._uncommitted.append(event)
            self.history.add(event)
            if self.released or len(self._uncommitted) >= MAX_UNCOMMITTED:
                self._write(None, (), None, None)

    def tag(self, subjects: Iterable[str], step: str) -> None:
        """Takes the subjects' keys. They are committed with whatever comes next."""
        with self._lock:
            self._tags += [Change(TAG_SUBJECT, (key, self._head.stream, step)) for key in subjects]

    def commit(self, event: Event, *conditions: Change) -> None:
        """Raises `Conflict` if a condition is not met. Some types of event release the run."""
        self._write(event, conditions, _RELEASING.get(event.type), None)
        self.history.add(event)

    def release(
        self,
        status: Status,
        last: Event | None = None,
        *conditions: Change,
        due: datetime | None = None,
    ) -> None:
        self._write(last, conditions, status, due)

    def beat(self) -> None:
        """Renews the lease, and commits results that a slow flow would leave exposed to a crash."""
        now = datetime.now(UTC)
        needed = self._uncommitted or self._tags or now - self._renewed > self._lease / 4
        if needed and self._lock.acquire(blocking=False):
            try:
                self._write(None, (), Status.RUNNING, now + self._lease)
                self._renewed = now
            except Released:
                pass
            finally:
                self._lock.release()

    def let_go(self) -> None:
        """Without a commit, the run is claimed again when its lease runs out."""
        if not self.released:
            self.released = True
            self.on_release(self)

    def keep_late(self, late: Event) -> None:
        """Logs what a call did after the run had moved on without it."""
        if self._simulated:  # The caller's thread would write to the real log.
            return
        while True:
            head = log.head_of(self._head.stream)
            # An erasure moves the head, so none can land between this look and the append.
            content = {} if _is_erased(head.stream, late.entry["step"]) else late.body
            evidence = Event(late.entry | {"type": "step.late"}, {"type": late.type, **content})
            try:
                log.append(head, log.chain(head, [evidence]))
            except Conflict:
                continue
            return

    def _write(
        self,
        last: Event | None,
        conditions: Sequence[Change],
        status: Status | None,
        due: datetime | None,
    ) -> None:
        with self._lock:
            events = [*self._uncommitted, last] if last else self._uncommitted
            changes = [*conditions, *self._tags] if self._tags else conditions
            try:
                if self.released or not self._store(events, changes, status, due):
                    self._give_up()
            except Error:
                logger.exception("Run %s: the log cannot be written", self.run_id)
                self.let_go()
                raise Released from None
            self._uncommitted, self._tags = [], []
            if status not in (None, Status.RUNNING):
                self.let_go()

    def _give_up(self) -> None:
        self.let_go()
        unstored, self._uncommitted = self._uncommitted, []
        tags, self._tags = self._tags, []
        if tags:  # The run is about them all the same.
            database.apply(tags)
        for late in unstored:
            if late.type in _WORTH_KEEPING:
                self.keep_late(late)
        raise Released

    def _store(
        self,
        events: list[Event],
        conditions: Sequence[Change],
        status: Status | None,
        due: datetime | None,
    ) -> bool:
        """False if the lease is lost."""
        while True:
            links = log.chain(self._head, events)
            try:
                self._send(
                    links,
                    [self._run_row(links, status, due), *conditions, *self._rows(links, events)],
                )
            except Conflict as conflict:
                if conflict.statement is sql.KEEP_RUN:
                    return False
                if conflict.statement is not log.MOVE_HEAD:
                    raise
                # Whoever appended either fenced us, which the next try finds, or added evidence.
                self._head = log.head_of(self._head.stream)
            else:
                self._head = links[-1].head if links else self._head
                return True

    def _send(self, links: list[Link], changes: list[Change]) -> None:
        give_up_at = None
        while True:
            try:
                # A commit can land although its reply is lost.
                if not (give_up_at and links and log.holds(links[-1])):
                    log.append(self._head, links, *changes)
                return
            except Conflict:
                if give_up_at and links and log.holds(links[-1]):
                    return
                raise
            except OperationalError:
                give_up_at = give_up_at or time.monotonic() + OUTAGE_PATIENCE
                if time.monotonic() > give_up_at:
                    raise
                time.sleep(0.2)

    def _run_row(self, links: list[Link], status: Status | None, due: datetime | None) -> Change:
        titles = (link.head.seq for link in links if link.entry["type"] == "run.named")
        progress = (datetime.now(UTC), self.history.cost, max(titles, default=None))
        moved = (status and status.value, due, self._head.seq + len(links))
        return Change(sql.KEEP_RUN, (self.run_id, self.epoch, *progress, *moved))

    def _rows(self, links: list[Link], events: list[Event]) -> list[Change]:
        return [
            requests.open_row(self.run_id, link.entry, event)
            for link, event in zip(links, events, strict=True)
            if event.type == "checkpoint.opened"
        ]


def _is_erased(stream: str, step: str) -> bool:
    """Whether content that comes late for this step would undo an erasure."""
    if not log.read(stream, last=1)[0].erased:  # Every erasure of a run begins with its input.
        return False
    intents = (each for each in log.read(stream) if each.type.endswith(".intent"))
    return all(each.erased for each in intents if each.entry["step"] == step)


def claim(most: int, lease: timedelta, ready_by: datetime | None = None) -> list[Journal]:
    now = datetime.now(UTC)
    claimed = database.rows(sql.CLAIM_RUNS, ready_by or now, most, now + lease)
    if not claimed:
        return []
    if claimed[0][-1] != control.remembered().revision:
        control.current()
    streams = log.read_many([stream_of(run_id) for run_id, *_ in claimed])
    return [
        Journal(run_id, epoch, lost_leases, streams[stream_of(run_id)], lease)
        for run_id, epoch, lost_leases, _ in claimed
    ]
