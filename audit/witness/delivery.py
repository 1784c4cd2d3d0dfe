"""Sends the newest seal to each destination when it is due and the log has grown.

The records of deliveries do not count as growth, or an idle log would never come to rest.
"""

import logging
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import transaction

from audit import keys, log, rotation
from audit.events import event
from audit.models import Entry, Leaf, Watch
from audit.proof.notes import BadNote, Seal, VerifierKey, open_seal
from audit.sending import Undelivered
from audit.witness.carriers import CARRIERS, Parcel, timestamp_of
from audit.witness.destinations import Destinations

logger = logging.getLogger(__name__)

STREAM = "seals"
TIMESTAMP = "timestamp"
STAMPED = "seal.timestamped"
RETRY_SECONDS = 60


def deliver_seals() -> None:
    to: Destinations = settings.OVERSIGHT_SEALS
    if not to.kinds:
        return
    key, seal = keys.checked()
    rows = {kind: Watch.objects.get_or_create(name=kind)[0] for kind in to.kinds}
    stamp = rows.pop(TIMESTAMP, None)
    waiting = [row for row in rows.values() if _due(row) and _grown(row.position, seal)]
    parcel = Parcel(seal, rotation.handovers(seal)) if waiting or stamp else Parcel(seal, [])
    if stamp and not _grown(stamp.position, seal):
        parcel = (waiting and _last_stamped(key)) or parcel
    # An authority that is down keeps to its own retries, and holds no seal back.
    elif stamp and (_due(stamp) or (waiting and not stamp.fault)):
        parcel = _attempt(stamp, parcel, to)
    for row in waiting:
        _attempt(row, parcel, to)


def _due(row: Watch) -> bool:
    return row.due is None or row.due <= datetime.now(UTC)


def _grown(since: int, seal: Seal) -> bool:
    """A shorter seal, after a restore, is news as well."""
    added = Leaf.objects.filter(index__gte=since, index__lt=seal.size)
    return seal.size < since or added.exclude(entry__stream=STREAM).exists()


def _last_stamped(key: VerifierKey) -> Parcel | None:
    found = Entry.objects.filter(stream=STREAM, type=STAMPED).with_bodies().order_by("-seq").first()
    body = found.event().body if found else {}
    try:
        seal = open_seal(body["seal"].encode(), key)
    except (KeyError, BadNote):
        return None
    return Parcel(seal, rotation.handovers(seal), b64decode(body["timestamp"]))


def _attempt(row: Watch, parcel: Parcel, to: Destinations) -> Parcel:
    """Recorded after sending: a crash in between sends the seal twice, and never loses it."""
    now, size = datetime.now(UTC), parcel.seal.size
    own = Watch.objects.filter(name=row.name)
    retry = now + timedelta(seconds=min(RETRY_SECONDS, to.seconds))
    if not own.filter(due=row.due).update(due=retry):
        return parcel  # Another scheduler has taken it.
    body = {"to": row.name, "size": size}
    try:
        if row.name == TIMESTAMP:
            parcel = parcel._replace(timestamp=timestamp_of(parcel.seal, to))
        else:
            CARRIERS[row.name](parcel, to)
    except Undelivered as error:
        logger.error("The seal's %s failed. %s", row.name, error)
        with transaction.atomic():
            if not row.fault or _grown(row.until, parcel.seal):
                log.record(STREAM, event("seal.delivery_failed", body | {"cause": str(error)}))
            own.update(fault=str(error), until=size)
        return parcel
    body["seal"] = parcel.seal.note.decode()
    if row.name == TIMESTAMP:
        done = event(STAMPED, body | {"timestamp": b64encode(parcel.timestamp).decode()})
    else:
        done = event("seal.delivered", body | {"timestamped": bool(parcel.timestamp)})
    with transaction.atomic():
        log.record(STREAM, done)
        own.update(fault="", position=size, at=now, due=now + timedelta(seconds=to.seconds))
    return parcel
