"""A worker's lease on one run, and the only way in which it writes to the run's stream."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Protocol

from django.db import Error, OperationalError

from approvals import control, sql
from approvals.checkpoints import requests
from approvals.gate.history import History
from approvals.gate.starting import TAG_SUBJECT
from approvals.words import Status, stream_of
from audit import database, log
from audit.connections import private
from audit.events import Event, Link
from audit.language import gettext_noop
from audit.statements import Change, Conflict

logger = logging.getLogger(__name__)

MAX_UNCOMMITTED = 50
OUTAGE_PATIENCE = 30  # Seconds for which a result is held while the database is away.
# A held run is queued but never due, until its halt is lifted.
_RELEASING = {
    "checkpoint.opened": Status.WAITING,
    "run.held": Status.QUEUED,
    "run.denied": Status.DENIED,
}
_GOING_ON = (None, Status.QUEUED, Status.RUNNING, Status.WAITING)
_ENDED = gettext_noop("The run cannot go on.")
_WORTH_KEEPING = ("tool.result", "tool.error", "tool.failed", "model.answered", "model.error")


class Released(BaseException):
    """This worker no longer holds the run. Unwinds the flow, past any `except Exception`."""


class Branches(Protocol):
    """The parallel branches that a run has at the moment."""

    def drain(self) -> None: ...

    def poke(self) -> None: ...


class Journal:
    def __init__(
        self, run_id: str, epoch: int, lost_leases: int, events: list[Event], lease: timedelta
    ) -> None:
        self.run_id, self.epoch, self.lost_leases = run_id, epoch, lost_leases
        self.started = events[0]
        self.history = History(events)
        self.released = False
        self.on_release: Callable[[Journal], None] = lambda journal: None
        self.branches: Branches | None = None
        self.claimed_for = datetime.min.replace(tzinfo=UTC)
        self._news: deque[Event] = deque()  # What others appended, until the history takes it in.
        self._lease = lease
        self.simulated = private.get() is not None
        self._renewed = datetime.now(UTC)
        self._head = log.head_after(events[-1])
        self._uncommitted: list[Event] = []
        self._tags: list[Change] = []
        self._lock = threading.RLock()
        self._held = Change(sql.HOLD_RUN, (run_id, epoch))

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
        status = _RELEASING.get(event.type)
        if self.branches and status is Status.WAITING:
            status = None  # Only this branch waits.
        elif self.branches and status:
            self.branches.drain()
        self._write(event, conditions, status, None)
        self.history.add(event)

    def release(
        self,
        status: Status,
        last: Event | None = None,
        *conditions: Change,
        due: datetime | None = None,
    ) -> None:
        if self.branches:
            self.branches.drain()
        self._write(last, conditions, status, due)

    def now(self) -> datetime:
        """A simulation claims a run for a later time, and so skips its waits."""
        return max(datetime.now(UTC), self.claimed_for)

    def catch_up(self) -> bool:
        """Takes in the decisions and signals that came meanwhile. False if there were none."""
        news = bool(self._news)
        while self._news:
            self.history.add(self._news.popleft())
        return news

    def look(self) -> bool:
        with self._lock:
            self._read_news()
        return self.catch_up()

    def _read_news(self) -> None:
        if events := log.read(self._head.stream, self._head.seq + 1):
            self._head = log.head_after(events[-1])
            self._news += (e for e in events if "step" in e.entry or e.type == "signal.sent")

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
        if branches := self.branches:
            if self._lock.acquire(blocking=False):
                try:
                    self._read_news()
                finally:
                    self._lock.release()
            branches.poke()

    def let_go(self) -> None:
        """Without a commit, the run is claimed again when its lease runs out."""
        if not self.released:
            self.released = True
            self.on_release(self)

    def keep_late(self, late: Event) -> None:
        """Logs what a call did after the run had moved on without it."""
        if self.simulated:  # The caller's thread would write to the real log.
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
                if self.released or not self._store(events, changes, status, due, last):
                    self._give_up()
            except Error:
                logger.exception("Run %s: the log cannot be written", self.run_id)
                self.let_go()
                raise Released from None
            self._uncommitted, self._tags = [], []
            if status and status is not Status.RUNNING:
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
        last: Event | None,
    ) -> bool:
        """False if the lease is lost."""
        while True:
            # The heartbeat leaves the history to the run's own thread.
            if self._news and status is not Status.RUNNING and self.catch_up():
                if last and status in (None, Status.WAITING):
                    raise Conflict(log.MOVE_HEAD)  # The gate judges again.
                if status is Status.WAITING or due:
                    status, due = Status.QUEUED, datetime.now(UTC)
            whole = events if status in _GOING_ON else self._withdrawing(events)
            links = log.chain(self._head, whole)
            changes = [self._run_row(links, status, due), *conditions, *self._rows(links, whole)]
            # It must not sleep through a decision, be it only for the length of a backoff.
            if not links and status in (Status.WAITING, Status.QUEUED):
                changes.append(log.unmoved(self._head))
            try:
                self._send(links, changes)
            except Conflict as conflict:
                if conflict.statement in (sql.KEEP_RUN, sql.HOLD_RUN):
                    return False
                if conflict.statement is not log.MOVE_HEAD:
                    raise
                # Whoever appended either fenced us, which the next try finds, or added something.
                self._read_news()
            else:
                self._head = links[-1].head if links else self._head
                return True

    def _withdrawing(self, events: list[Event]) -> list[Event]:
        """A run that ends takes back what its other branches have asked."""
        withdrawn = (
            requests.about(opened, "checkpoint.withdrawn", {"reason": _ENDED})
            for opened in self.history.pending.values()
        )
        return [*events[:-1], *withdrawn, *events[-1:]]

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
        title, costs = None, False
        for link in links:
            title = link.head.seq if link.entry["type"] == "run.named" else title
            costs = costs or "cost" in link.entry
        if not (status or title or costs):
            return self._held
        progress = (datetime.now(UTC), self.history.cost, title)
        moved = (status and status.value, due, self._head.seq + len(links))
        return Change(sql.KEEP_RUN, (self.run_id, self.epoch, *progress, *moved))

    def _rows(self, links: list[Link], events: list[Event]) -> list[Change]:
        rows = []
        for place, event in enumerate(events):
            if event.type == "checkpoint.opened":
                rows.append(requests.open_row(self.run_id, links[place].entry, event))
            elif event.type == "checkpoint.withdrawn":
                rows.append(requests.close_row(event))
        return rows


def _is_erased(stream: str, step: str) -> bool:
    """Whether content that comes late for this step would undo an erasure."""
    if not log.read(stream, last=1)[0].erased:  # Every erasure of a run begins with its input.
        return False
    intents = (each for each in log.read(stream) if each.type.endswith(".intent"))
    return all(each.erased for each in intents if each.entry["step"] == step)


def renew_overdue(journals: Iterable[Journal], lease: timedelta) -> None:
    """Under a backlog the heartbeat falls behind: it commits run by run, and skips a busy one."""
    now = datetime.now(UTC)
    overdue = (each for each in journals if now - each._renewed > lease / 2.5)
    if changes := [Change(sql.RENEW_LEASE, (j.run_id, j.epoch, now + lease)) for j in overdue]:
        database.apply(changes, large=True)


def claim(most: int, lease: timedelta, ready_by: datetime | None = None) -> list[Journal]:
    now = datetime.now(UTC)
    claimed = database.rows(sql.CLAIM_RUNS, ready_by or now, most, now + lease)
    if not claimed:
        return []
    if claimed[0][-1] != control.remembered().revision:
        control.current()
    streams = log.read_many([stream_of(run_id) for run_id, *_ in claimed])
    journals = [
        Journal(run_id, epoch, lost_leases, streams[stream_of(run_id)], lease)
        for run_id, epoch, lost_leases, _ in claimed
    ]
    for journal in journals:
        journal.claimed_for = ready_by or now
    return journals
