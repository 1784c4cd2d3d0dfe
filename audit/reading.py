"""Reading the log's content is itself logged (docs/exports.md)."""

from datetime import UTC, datetime, timedelta

import orjson
from django.db import transaction
from django.db.models import Q

from audit import log
from audit.access import Actor, Role
from audit.events import SYSTEM, Event, event
from audit.models import Entry

READERS = (Role.COMPLIANCE, Role.ADMIN)
QUIET = timedelta(minutes=10)


def note_read(actor: Actor, what: str, *, whoever: bool = False, **refs: str | int | None) -> None:
    """Call it before showing the content. `refs` say which thing, and hold nothing personal.

    The same person and thing are logged once in `QUIET`. Reviewers and agents see only their own
    work, and are not logged unless `whoever` is set.
    """
    if not (whoever or actor.has(*READERS)):
        return
    named = {name: value for name, value in sorted(refs.items()) if value is not None}
    reading, stream = event("log.read", {"what": what, **named}, actor.id), f"readings/{actor.id}"
    if _noted(reading):  # A page that polls takes no lock.
        return
    with transaction.atomic():
        log.lock(stream)
        if not _noted(reading):
            log.record(stream, reading)


def _noted(reading: Event) -> bool:
    recent = Entry.objects.filter(
        type=reading.type, actor=reading.entry["actor"], time__gte=datetime.now(UTC) - QUIET
    ).exclude(actor=SYSTEM)
    return recent.with_bodies().filter(Q(body=orjson.dumps(reading.body).decode())).exists()
