"""Finding one subject's content, and asking for its erasure."""

import re
import secrets
from datetime import UTC, datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Max
from django.utils.translation import gettext as _

from audit import log
from audit.access import Actor, Role
from audit.erasure import copies, holds, retention
from audit.erasure.deferrals import Deferral, deferrals
from audit.erasure.erasing import stream_of
from audit.erasure.survey import Tags, erasable, what_goes
from audit.errors import Invalid, NotFound, Stale
from audit.events import Event, event
from audit.models import Entry, Outstanding, Subject
from audit.reading import READERS, note_read
from audit.subjects import checked_key, folded

MAX_SHOWN = 50
MAX_REFERENCE = 100


class Share(NamedTuple):
    """What an erasure would do to one run."""

    started: Entry
    going: int
    staying: int
    others: int  # The other subjects of the run.
    deferrals: list[Deferral]


class Found(NamedTuple):
    runs: int
    latest: list[Share]
    notes: int  # Released holds and closed incidents, whose texts go too.
    holds: list[holds.Placed]
    seen: str  # Changes when the subject gains or loses a tag.


class Standing(NamedTuple):
    id: str
    requested: Event
    completed: datetime | None
    left: int


def find(by: Actor, name: str) -> Found:
    by.require(*READERS)
    key = checked_key(name)
    note_read(by, "subject")
    rules, now = retention.current(), datetime.now(UTC)
    streams = Subject.objects.filter(key=key).values_list("stream", flat=True).distinct()
    latest = list(streams.order_by("-stream")[:MAX_SHOWN])
    shares, notes = [], {*copies.of_subject(key)}
    for started in Entry.objects.filter(stream__in=latest, seq=1).order_by("-stream"):
        stream = started.stream
        going, others = len(what_goes(stream, key)), len(Tags(stream).everyone - {key})
        staying = erasable(stream).count() - going
        shares.append(Share(started, going, staying, others, deferrals(stream, rules, now)))
        notes |= {*copies.notes_on(stream)}
    held = holds.in_force([holds.SUBJECT + key])
    return Found(streams.count(), shares, len(notes), held, _seen(key))


def _seen(key: str) -> str:
    tags = Subject.objects.filter(key=key).aggregate(count=Count("id"), last=Max("id"))
    return f"{tags['count']}-{tags['last']}"


def request(by: Actor, name: str, reference: str = "", seen: str | None = None) -> str:
    """Covers the runs that are tagged now. `seen` is that of what the person was shown."""
    by.require(Role.COMPLIANCE)
    key = checked_key(name)
    names_them = re.search(rf"(?<!\w){re.escape(folded(name))}(?!\w)", folded(reference))
    if len(reference) > MAX_REFERENCE or names_them:
        raise Invalid(
            _(
                "The reference is kept for good. Give at most %(most)s characters, without the "
                "subject's name."
            )
            % {"most": MAX_REFERENCE}
        )
    erasure_id, now = secrets.token_hex(8), datetime.now(UTC)
    with transaction.atomic():
        runs = set(Subject.objects.filter(key=key).values_list("stream", flat=True))
        streams = dict.fromkeys(runs, key) | dict.fromkeys(copies.of_subject(key), "")
        if not streams:
            raise NotFound(_("No content is tagged with this subject."))
        if seen not in (None, _seen(key)):
            raise Stale(_("What would be erased has changed. Look at it again."))
        Outstanding.objects.bulk_create(
            (
                Outstanding(erasure=erasure_id, stream=stream, key=whose, due=now)
                for stream, whose in streams.items()
            ),
            batch_size=1000,
        )
        body = {"reference": reference.strip(), "runs": len(runs)}
        log.record(stream_of(erasure_id), event("erasure.requested", body, by.id))
    return erasure_id


def standing(erasure_id: str) -> Standing:
    stream = stream_of(erasure_id)
    head = log.head_of(stream)
    if not head.seq:
        raise NotFound(_("There is no such erasure."))
    ends = log.pick([(stream, 1), (stream, head.seq)])
    last = ends[stream, head.seq]
    completed = last.time if last.type == "erasure.completed" else None
    left = Outstanding.objects.filter(erasure=erasure_id).count()
    return Standing(erasure_id, ends[stream, 1], completed, left)


def waiting(erasure_id: str) -> dict[str, list[Deferral]]:
    """The first streams that are left, each with what defers it today."""
    rules, now = retention.current(), datetime.now(UTC)
    rows = Outstanding.objects.filter(erasure=erasure_id).order_by("stream")[:MAX_SHOWN]
    return {row.stream: [] if row.deleted else deferrals(row.stream, rules, now) for row in rows}
