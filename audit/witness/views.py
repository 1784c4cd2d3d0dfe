from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from audit import keys, rotation
from audit.access import Actor, Role, role_required
from audit.key_files import KeyUnusable, path
from audit.models import Entry, KeyRecord, Unsealed, Watch
from audit.pages.paging import page_of
from audit.witness import delivery, watch

LATE = timedelta(seconds=5)


@role_required(Role.COMPLIANCE, Role.ADMIN)
@require_safe
def proof(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Takes no lock and needs no key, so that it can say why sealing has stopped."""
    rows = Watch.objects.in_bulk()
    page = page_of(
        Entry.objects.filter(stream=delivery.STREAM).with_bodies(), ["-seq"], request.GET
    )
    context = {
        **_sealing(),
        "key": KeyRecord.objects.values_list("verifier", flat=True).first(),
        "rotated": Entry.objects.filter(stream=rotation.STREAM).order_by("-seq").first(),
        "sealer": rows.get(watch.SEALER),
        "round": rows.get(watch.ROUND),
        "new": rows.get(watch.NEW),
        "every": settings.OVERSIGHT_SEALS.seconds,
        "destinations": [rows.get(k, Watch(name=k)) for k in settings.OVERSIGHT_SEALS.kinds],
        "page": page,
        "deliveries": [entry.event() for entry in page.items],
    }
    return render(request, "audit/witness/proof.html", context)


def _sealing() -> dict[str, Any]:
    oldest = watch.unsealed_since()
    lag = datetime.now(UTC) - oldest if oldest else timedelta()
    found = {"waiting": Unsealed.objects.count(), "lag": lag, "late": lag > LATE}
    try:
        seal, written = keys.last_seal(), path(keys.LAST_SEAL).stat().st_mtime
    except KeyUnusable as refusal:
        return found | {"unusable": str(refusal)}
    signed = datetime.fromtimestamp(written, UTC)
    return found | {"size": seal.size, "note": seal.note.decode(), "signed": signed}
