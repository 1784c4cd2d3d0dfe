"""The log of deploys, and which of them no admin has acknowledged."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from django.db import transaction
from django.utils.translation import gettext as _

from audit import log
from audit.access import Actor, Role
from audit.errors import Invalid
from audit.events import Event, event
from audit.models import Entry, EntryQuerySet
from audit.values import Json, canonical
from oversight.deploys import changes

STREAM = "deploys"
FIRST, CHANGED, ACKNOWLEDGED = "deploy.recorded", "deploy.changed", "deploy.acknowledged"


class Unacknowledged(NamedTuple):
    seqs: list[int]
    weaker: bool


def record_deploy(modules: Iterable[str]) -> None:
    """Logs how this process's guards and tools differ from those on record, if they do."""
    names, state = sorted({*modules}), changes.loaded()
    mine = sha256(canonical(names)).hexdigest()[:12]
    body: dict[str, Json] = {"modules": names, "state": state}
    with transaction.atomic():
        log.lock(STREAM)  # Of workers that start together, the later ones find the first's event.
        latest = _latest()
        if latest is None:
            log.record(STREAM, event(FIRST, body, modules=mine))
            return
        theirs = latest.entry["modules"]
        # Workers with different modules take turns to start. Each direction is news only once.
        known = _latest(modules=mine, follows=theirs) and _latest(modules=mine)
        earlier = (known or latest).body
        if found := changes.between(earlier["state"], state):
            body |= {"changes": found, "modules_before": earlier["modules"]}
            weaker = any(change["weaker"] for change in found)
            log.record(STREAM, event(CHANGED, body, modules=mine, follows=theirs, weaker=weaker))


def unacknowledged() -> Unacknowledged:
    """Every page asks this for an admin, so it reads no body."""
    last = _entries(ACKNOWLEDGED).first()
    through = Event.parse(last.line, None).entry["through"] if last else 0
    since = _entries(CHANGED).filter(seq__gt=through)
    found = [Event.parse(each.line, None).entry for each in since]
    return Unacknowledged([each["seq"] for each in found], any(each["weaker"] for each in found))


def acknowledge(by: Actor, through: int) -> None:
    """Covers the deploy with this sequence number and those before it, and none that came since."""
    by.require(Role.ADMIN)
    with transaction.atomic():
        head = log.lock(STREAM)
        if not 0 < through <= head.seq or not _entries(CHANGED).filter(seq=through).exists():
            raise Invalid(_("There is no such deploy."))
        if through in unacknowledged().seqs:
            log.record(STREAM, event(ACKNOWLEDGED, {}, by.id, through=through))


def _entries(*types: str) -> EntryQuerySet:
    return Entry.objects.filter(stream=STREAM, type__in=types).order_by("-seq")


def _latest(**fields: str) -> Event | None:
    entries = _entries(FIRST, CHANGED).with_bodies()
    for name, value in fields.items():
        entries = entries.filter(line__contains=f'"{name}":"{value}"')
    entry = entries.first()
    return entry.event() if entry else None
