"""Carries out the erasures that are due. The only place where bodies are deleted."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db import connection, transaction

from audit import exports, log
from audit.erasure import copies, holds, lock, retention
from audit.erasure.deferrals import LIVE, Deferral, deferrals, within_period
from audit.erasure.survey import erasable, what_goes
from audit.events import SYSTEM, Head, event
from audit.models import Body, Entry, Hold, Outstanding, Subject
from audit.proof.entries import ERASURE
from audit.signals import erasing_streams
from audit.stored_files import lifetime

STREAMS = 25  # In one round. Exports and SQLite's other writers have the pause after it.
BODIES = 1000  # In one transaction.
LOOK_AGAIN = timedelta(seconds=30)  # At a live run.
CHECKPOINT_WAIT_MS = 250  # Writers wait while a checkpoint does.


class _Ready(NamedTuple):
    row: Outstanding
    head: Head
    going: list[int]


def stream_of(erasure_id: str) -> str:
    return f"erasure/{erasure_id}"


def sweep(now: datetime | None = None) -> None:
    """The scheduler's duty."""
    retention.queue_expired(now)
    carry_out(now=now)


def carry_out(erasure_id: str | None = None, now: datetime | None = None) -> int:
    """One bounded round, of one erasure or of all. Returns how many streams it dealt with."""
    now = now or datetime.now(UTC)
    rows = Outstanding.objects.filter(due__lte=now).order_by("due")
    if erasure_id:
        rows = rows.filter(erasure=erasure_id)
    if not rows.exists():
        return 0
    with lock.erasing() as alone:
        if not alone:
            return 0
        # A person's request does not queue behind everything that has expired.
        batch = [*rows.filter(erasure__gt="")[:STREAMS]]
        batch += rows.filter(erasure="")[: STREAMS - len(batch)]
        surveyed = (_survey(row, now) for row in batch if not row.deleted)
        ready = [each for each in surveyed if each]
        # Copies first: a crash in between then leaves no copy of something that is gone.
        if streams := [each.row.stream for each in ready if each.going]:
            exports.delete_files()
            erasing_streams.send(None, streams=streams)
        for each in ready:
            _erase(each, now)
        deleted = [row for row in batch if row.deleted]
        if deleted and not _clear_write_ahead_log():
            return 0
        _finish(deleted)
    return len(batch)


def _survey(row: Outstanding, now: datetime) -> _Ready | None:
    head = log.head_of(row.stream)
    if _causes(row, now):
        with transaction.atomic():
            if _deferred(row, now):
                return None
    return _Ready(row, head, what_goes(row.stream, row.key))


def _causes(row: Outstanding, now: datetime) -> list[Deferral]:
    rules = retention.current()
    too_young = [] if row.erasure else within_period(row.stream, rules, now)
    return deferrals(row.stream, rules, now) + too_young


def _deferred(row: Outstanding, now: datetime) -> bool:
    """The answer stands until the transaction ends, and a later release finds the row."""
    lock.take_turn()
    found = _causes(row, now)
    if not found:
        return False
    cause = found[0].cause
    Outstanding.objects.filter(id=row.id).update(due=_next_try(found, now), cause=cause)
    if row.erasure and cause != row.cause:
        deferred = event("erasure.deferred", {"stream": row.stream, "cause": cause})
        log.record(stream_of(row.erasure), deferred)
    return True


def _next_try(found: list[Deferral], now: datetime) -> datetime | None:
    times = [now + LOOK_AGAIN if each.cause == LIVE else each.until for each in found]
    return None if None in times else max(filter(None, times))


def _erase(ready: _Ready, now: datetime) -> None:
    """Leaves the row due if the stream has moved on since the survey."""
    row, head, going = ready
    for start in range(0, len(going) or 1, BODIES):
        with transaction.atomic():
            if log.lock(row.stream) != head or _deferred(row, now):
                return
            if batch := going[start : start + BODIES]:
                head = _delete(row, batch)
            if start + BODIES >= len(going):
                _forget(row)


def _delete(row: Outstanding, seqs: list[int]) -> Head:
    Body.objects.filter(stream=row.stream, seq__in=seqs).delete()
    root = Entry.objects.get(stream=row.stream, seq=1).root or None
    cause = {"cause": "request", "erasure": row.erasure} if row.erasure else {"cause": "retention"}
    body = {"erased": {row.stream: seqs}, **cause}
    # In the stream itself, so that a late result that raced it has to look again.
    return log.record(row.stream, event(ERASURE, body, SYSTEM, root=root, flow=root))


def _forget(row: Outstanding) -> None:
    lifetime.release(row.stream)
    if row.erasure:
        Outstanding.objects.bulk_create(
            (
                Outstanding(erasure=row.erasure, stream=stream, key=key, due=datetime.now(UTC))
                for stream, key in copies.of(row.stream, row.key).items()
            ),
            ignore_conflicts=True,
        )
    # A regression case is a copy of its run, so it goes whole, and with the retention period too.
    if erasable(case := copies.case_of(row.stream)).exists():
        Outstanding.objects.get_or_create(
            erasure=row.erasure, stream=case, defaults={"due": datetime.now(UTC)}
        )
    tags = Subject.objects.filter(stream=row.stream)
    # With no content left, the stream is about nobody.
    # But notes on it do not expire, and a later request finds them through these tags.
    if row.erasure or not copies.notes_on(row.stream):
        (tags.filter(key=row.key) if erasable(row.stream).exists() else tags).delete()
    if row.stream.startswith(holds.stream_of("")):
        hold_id = row.stream.removeprefix(holds.stream_of(""))
        Hold.objects.filter(hold=hold_id, target__startswith=holds.SUBJECT).delete()
    Outstanding.objects.filter(id=row.id).update(deleted=True, key="", cause="")
    row.deleted = True


def _clear_write_ahead_log() -> bool:
    """SQLite zeroes what is deleted, but older copies of the pages stay in its log until now."""
    if connection.vendor != "sqlite":
        return True
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {CHECKPOINT_WAIT_MS}")
        try:
            busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")
    return not busy


def _finish(rows: list[Outstanding]) -> None:
    with transaction.atomic():
        Outstanding.objects.filter(id__in=[row.id for row in rows]).delete()
        for erasure_id in {row.erasure for row in rows if row.erasure}:
            if not Outstanding.objects.filter(erasure=erasure_id).exists():
                log.record(stream_of(erasure_id), event("erasure.completed", {}))
