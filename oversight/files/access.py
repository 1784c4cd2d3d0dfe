"""A file is for those who may see a run that holds it. Pages and the API both come here."""

import re

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from approvals.visibility import runs_for
from approvals.words import stream_of
from audit.access import Actor
from audit.errors import NotFound
from audit.models import FileUse
from audit.reading import note_read
from audit.stored_files import store
from audit.stored_files.references import DIGEST, UNKNOWN, Content


def read_as(actor: Actor, digest: str) -> Content:
    uses = FileUse.objects.filter(file_id=digest if re.fullmatch(DIGEST, digest) else "")
    ids = [name.removeprefix(stream_of("")) for name in uses.values_list("stream", flat=True)]
    run = runs_for(actor).filter(id__in=ids).order_by("id").first()
    if run is None:
        raise NotFound(_("There is no such file, or it is not yours to see."))
    note_read(actor, "file", whoever=True, stream=run.stream, file=digest)
    try:
        return store.read(digest)
    except store.Altered:
        raise store.Altered(_("The stored file does not match its hash. It was altered.")) from None


def download(content: Content) -> HttpResponse:
    """Never under its own type, so no browser opens it on our origin."""
    headers = {
        "Content-Disposition": content_disposition_header(True, content.reference["name"]),
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": "no-store",
    }
    return HttpResponse(content.data, content_type=UNKNOWN, headers=headers)
