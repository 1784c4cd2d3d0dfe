"""Legal holds. One covers some streams, a data subject or everything, and defers their erasure."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from audit import language, log
from audit.access import Actor, Role
from audit.erasure.lock import take_turn
from audit.errors import Invalid, NotFound, Stale
from audit.events import SYSTEM, Event, event
from audit.models import Hold, Outstanding, Stream
from audit.reasons import checked_reason

EVERYTHING = "*"
SUBJECT = "subject/"  # Followed by the subject's key.
MAX_STREAMS = 1000
MAX_SHOWN = 200
FOR_INCIDENT = gettext_noop("Evidence for incident %(id)s.")


class Placed(NamedTuple):
    id: str
    targets: list[str]
    event: Event

    @property
    def reason(self) -> str:
        kind, _slash, key = self.event.body.get("source", "").partition("/")
        reason = str(self.event.body.get("reason", ""))
        if kind == "incident" and reason == FOR_INCIDENT % {"id": key}:
            return _(FOR_INCIDENT) % {"id": key}
        return reason


def stream_of(hold_id: str) -> str:
    return f"hold/{hold_id}"


def place(by: Actor | None, streams: Iterable[str], reason: str, source: str = "") -> str:
    """Returns the hold's id. None is the system; `source` is the stream of what asked for it."""
    targets = sorted({*streams})
    if not 0 < len(targets) <= MAX_STREAMS:
        raise Invalid(
            _("A hold covers 1 to %(most)s streams.") % {"most": language.number(MAX_STREAMS)}
        )
    known = Stream.objects.filter(name__in=targets).values_list("name", flat=True)
    if unknown := {*targets} - {*known}:
        raise NotFound(_("The log has no stream %(unknown)s.") % {"unknown": min(unknown)[:200]})
    return _place(by, targets, {"on": "streams", "streams": targets}, reason, source)


def place_on_subject(by: Actor, key: str, reason: str) -> str:
    """Covers the subject's later runs too."""
    return _place(by, [SUBJECT + key], {"on": "subject"}, reason)


def place_on_everything(by: Actor, reason: str) -> str:
    return _place(by, [EVERYTHING], {"on": "everything"}, reason)


def _place(
    by: Actor | None, targets: Sequence[str], body: dict[str, object], reason: str, source: str = ""
) -> str:
    actor, hold_id = _actor(by, source), secrets.token_hex(8)
    body |= {"reason": checked_reason(reason), "source": source}
    with transaction.atomic():
        take_turn()
        Hold.objects.bulk_create(Hold(hold=hold_id, target=each, source=source) for each in targets)
        log.record(stream_of(hold_id), event("hold.placed", body, actor))
    return hold_id


def release(by: Actor | None, hold_id: str, reason: str) -> None:
    rows = Hold.objects.filter(hold=hold_id)
    first = rows.first() if hold_id.isalnum() else None
    if first is None:
        raise NotFound(_("There is no such hold."))
    released = event("hold.released", {"reason": checked_reason(reason)}, _actor(by, first.source))
    with transaction.atomic():
        log.lock(stream_of(hold_id))
        take_turn()
        if not rows.filter(released=False).update(released=True):
            raise Stale(_("This hold has been released already."))
        log.record(stream_of(hold_id), released)
        Outstanding.objects.filter(due=None).update(due=datetime.now(UTC))


def release_by_hand(by: Actor, hold_id: str, reason: str) -> None:
    if hold_id.isalnum() and Hold.objects.filter(hold=hold_id, source__gt="").exists():
        raise Stale(_("An incident placed this hold. Release it on the incident's page."))
    release(by, hold_id, reason)


def in_force(targets: Iterable[str] | None = None) -> list[Placed]:
    """The latest holds that cover any of the targets, or the latest of all, people's first."""
    rows = Hold.objects.filter(released=False).order_by("source", "-id")
    if targets is not None:
        rows = rows.filter(target__in=[EVERYTHING, *targets])
    found: dict[str, list[str]] = {}
    for hold_id, target in rows.values_list("hold", "target"):
        if hold_id in found or len(found) < MAX_SHOWN:
            found.setdefault(hold_id, []).append(target)
    events = log.pick((stream_of(hold_id), 1) for hold_id in found)
    return [Placed(each, covered, events[stream_of(each), 1]) for each, covered in found.items()]


def _actor(by: Actor | None, source: str) -> str:
    if by is None:
        return SYSTEM
    if not source:  # Otherwise whatever asked for the hold has checked its own roles.
        by.require(Role.COMPLIANCE)
    return by.id
