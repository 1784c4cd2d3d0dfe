"""Drills are off until an admin announces them. The last event of their stream is what holds."""

from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.utils.translation import gettext

from approvals import control
from approvals.checkpoints import decisions
from approvals.models import Checkpoint
from approvals.words import CheckpointStatus
from audit import log
from audit.access import Actor, Role
from audit.errors import Invalid, Stale
from audit.events import event
from audit.language import gettext_noop
from audit.models import Entry

STREAM = "drills"
MAX_RATE = 25
MAX_TEXT = 500
WITHDRAWN = gettext_noop("An admin ended the drills.")


class Announcement(NamedTuple):
    rate: int  # Drills for each hundred real requests.
    text: str
    time: datetime


def in_force() -> Announcement | None:
    entry = Entry.objects.with_bodies().filter(stream=STREAM).order_by("-seq").first()
    if entry is None or entry.type != "drills.announced":
        return None
    last = entry.event()
    return Announcement(last.entry["rate"], last.body.get("text", ""), last.time)


def announce(by: Actor, rate: int, text: str) -> None:
    """Also changes the rate or the text."""
    by.require(Role.ADMIN)
    if not 1 <= rate <= MAX_RATE:
        raise Invalid(gettext("The rate must be from 1 to %(most)s.") % {"most": MAX_RATE})
    if not text.strip() or len(text) > MAX_TEXT:
        raise Invalid(
            gettext("Write an announcement of at most %(most)s characters.") % {"most": MAX_TEXT}
        )
    log.record(STREAM, event("drills.announced", {"text": text.strip()}, by.id, rate=rate))


def end(by: Actor) -> None:
    """Withdraws those that are waiting, so that nobody meets a drill without an announcement."""
    by.require(Role.ADMIN)
    with transaction.atomic():
        log.lock(STREAM)
        if in_force() is None:
            raise Stale(gettext("Drills are off already."))
        log.record(STREAM, event("drills.ended", {}, by.id))
        waiting = Checkpoint.objects.filter(status=CheckpointStatus.PENDING, run__drill=True)
        for checkpoint_id in waiting.values_list("id", flat=True):
            decisions.withdraw(checkpoint_id, WITHDRAWN, control.current().policy.version)
