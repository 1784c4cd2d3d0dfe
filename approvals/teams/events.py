"""What a team adds to a run's stream while a checkpoint waits."""

from typing import Any

from approvals.checkpoints import decisions, requests
from approvals.checkpoints.decisions import Snapshot
from approvals.models import Checkpoint
from audit import log
from audit.events import SYSTEM, Event
from audit.models import Entry, EntryQuerySet

TYPES = (
    *("checkpoint.claimed", "checkpoint.released", "checkpoint.handed_over"),
    *("checkpoint.commented", "checkpoint.escalated"),
    *("checkpoint.unfillable", "checkpoint.fillable"),
)


def hold(checkpoint: Checkpoint) -> Snapshot:
    """Reads it afresh. Until the transaction ends, nothing can settle, change or erase it."""
    log.lock(checkpoint.stream)
    checkpoint.refresh_from_db()
    return decisions.snapshot(checkpoint.id)


def note(seen: Snapshot, type: str, actor: str = SYSTEM, comment: str = "", **fields: Any) -> None:
    """Without a step, so that a replay never sees it and any erasure of the run reaches it."""
    body = {"comment": comment} if comment else {}
    log.record(
        seen.head.stream, requests.about(seen.opened, type, body, actor, step=None, **fields)
    )


def on(checkpoint: Checkpoint) -> EntryQuerySet:
    later = Entry.objects.filter(stream=checkpoint.stream, seq__gt=checkpoint.seq)
    return later.filter(type__in=TYPES, line__contains=checkpoint.id).order_by("seq")


def history(checkpoint: Checkpoint) -> list[Event]:
    return [entry.event() for entry in on(checkpoint).with_bodies()]
