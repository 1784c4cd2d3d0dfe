"""What the log says around a checkpoint, read without loading the rest of its run."""

from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Concat
from django.utils import timezone

from approvals.models import Checkpoint
from approvals.visibility import inbox_for
from approvals.words import stream_of
from audit.access import Actor
from audit.events import Event
from audit.models import Entry

CLOSINGS = ("checkpoint.decided", "checkpoint.expired", "checkpoint.withdrawn")


def waiting_for(actor: Actor) -> QuerySet[Checkpoint]:
    """The reviewer's inbox. Each row says whether they have `voted` on it."""
    votes = Entry.objects.filter(
        stream=Concat(Value(stream_of("")), OuterRef("run_id")),
        seq__gt=OuterRef("seq"),
        type="checkpoint.voted",
        actor=actor.id,
        line__contains=OuterRef("id"),
    )
    return inbox_for(actor).select_related("run").annotate(voted=Exists(votes))


def following(actor: Actor, decided: Checkpoint) -> Checkpoint | None:
    """The next one down the inbox that still needs this reviewer, or else the first."""
    in_time = Q(deadline=None) | Q(deadline__gt=timezone.now())
    rest = waiting_for(actor).filter(in_time, Q(voted=False)).order_by("id")
    return rest.filter(id__gt=decided.id).first() or rest.first()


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
