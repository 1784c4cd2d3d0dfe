"""How files come in, and when they go: with the last event that names them, or unused."""

from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, QuerySet, Sum

from audit import log
from audit.access import Actor
from audit.errors import Invalid, Refused
from audit.events import event
from audit.models import Body, FileUse, StoredFile
from audit.stored_files import store
from audit.stored_files.references import MARK, Reference, content_of, references_in
from audit.values import Json

UNUSED_FOR = timedelta(hours=24)
MAX_UNUSED, MAX_UNUSED_BYTES = 1000, 2**30  # For each uploader.
MAX_AT_ONCE = 1000


class TooManyUploads(Refused):
    status = 429
    code = "too_many_uploads"


def upload(actor: Actor, data: bytes, name: str, declared: str = "") -> Reference:
    content = content_of(data, name, declared)
    uploaded = event("file.uploaded", {"file": content.reference[MARK]}, actor.id)
    with transaction.atomic():
        log.record(f"uploads/{actor.id}", uploaded)  # Its lock makes the count below exact.
        waiting = _unused().filter(uploader=actor.id).aggregate(n=Count("pk"), size=Sum("size"))
        if waiting["n"] >= MAX_UNUSED or (waiting["size"] or 0) + len(data) > MAX_UNUSED_BYTES:
            raise TooManyUploads(
                f"At most {MAX_UNUSED:,} of your uploads, or {MAX_UNUSED_BYTES:,} bytes, may wait "
                "for a run. Use them, or let them expire."
            )
        store.add(content, actor.id)
    return content.reference


def brought_by(actor: Actor, value: Json) -> list[str]:
    """The digests of the files in a value that someone sends. They must be that person's own."""
    references = references_in(value)
    if len(references) > MAX_AT_ONCE:
        raise Invalid(f"At most {MAX_AT_ONCE:,} files can be sent at once.")
    for reference in references:
        if content := store.remembered(reference):
            store.add(content, actor.id)
        elif not store.uploaded_by(actor.id, reference):
            raise Invalid(
                f"The file {reference[MARK]} is not among your uploads. Upload it, "
                "and send the reference unchanged."
            )
    return [reference[MARK] for reference in references]


def release(stream: str) -> None:
    """In an erasure's transaction. A file stays while a remaining body, or another run, has it."""
    uses = FileUse.objects.filter(stream=stream)
    if held := set(uses.values_list("file_id", flat=True)):
        bodies = Body.objects.filter(stream=stream, text__contains=MARK)
        for text in bodies.values_list("text", flat=True).iterator(100):
            held = {digest for digest in held if digest not in text}
        uses.filter(file_id__in=held).delete()
        _unused().filter(pk__in=held).delete()


def prune(now: datetime | None = None) -> None:
    """The scheduler's duty."""
    _unused().filter(created__lt=(now or datetime.now(UTC)) - UNUSED_FOR).delete()


def _unused() -> QuerySet[StoredFile]:
    return StoredFile.objects.exclude(Exists(FileUse.objects.filter(file=OuterRef("pk"))))
