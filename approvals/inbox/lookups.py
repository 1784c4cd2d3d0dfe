"""What the log says around a checkpoint, read without loading the rest of its run."""

from approvals.models import Checkpoint
from audit.events import Event
from audit.models import Entry

CLOSINGS = (
    "checkpoint.decided",
    "checkpoint.answered",
    "checkpoint.expired",
    "checkpoint.withdrawn",
)


def answers(checkpoint: Checkpoint) -> tuple[list[Event], Event | None]:
    """The approvals that left it waiting, and the event that settled it."""
    later = Entry.objects.with_bodies().order_by("seq")
    later = later.filter(
        stream=checkpoint.stream, seq__gt=checkpoint.seq, line__contains=checkpoint.id
    )
    closing = later.filter(type__in=CLOSINGS).first() if checkpoint.closed else None
    votes = later.filter(seq__lt=closing.seq) if closing else later
    voted = [vote.event() for vote in votes.filter(type="checkpoint.voted")]
    return voted, closing.event() if closing else None


def late_outcomes(opened: Event) -> list[Event]:
    """What attempts at this step reported after the run had given up on them."""
    found = Entry.objects.with_bodies().filter(
        stream=opened.entry["stream"],
        type="step.late",
        line__contains=f'"step":"{opened.entry["step"]}"',
    )
    return [entry.event() for entry in found.order_by("seq")]
