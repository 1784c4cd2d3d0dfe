"""Files beside an export. The verifiable zip holds only their references, which cover them."""

import base64
from collections.abc import Iterable, Iterator
from typing import IO
from zipfile import ZipFile

import orjson
from django.db.models import QuerySet

from audit.jobs import Progress
from audit.models import Entry, FileUse
from audit.stored_files import store
from audit.stored_files.references import Reference, references_in

INDEX = "files.jsonl"


def write_zip(out: IO[bytes], entries: QuerySet[Entry], progress: Progress) -> None:
    """Members are named by digest: a name that a stranger chose is no safe path."""
    digests = list(dict.fromkeys(_named_by(entries)))
    lines = []
    with ZipFile(out, "w") as zip:
        for done, digest in enumerate(digests):
            progress("Writing files", done, len(digests))
            content = store.read(digest)
            zip.writestr(f"files/{digest}", content.data)
            lines.append(orjson.dumps(content.reference | {"salt": content.salt}) + b"\n")
        zip.writestr(INDEX, b"".join(lines))


def _named_by(entries: QuerySet[Entry]) -> Iterator[str]:
    holding = Entry.objects.filter(stream__in=FileUse.objects.values("stream"))
    for entry in holding.filter(pk__in=entries.values("pk")).with_bodies().iterator(100):
        yield from store.held_by(entry.stream, references_in(entry.event().body))


def write_inline(out: IO[bytes], stream: str, references: Iterable[Reference]) -> None:
    """The members of a JSON array, one file in memory at a time."""
    for done, digest in enumerate(store.held_by(stream, references)):
        content = store.read(digest)
        whole = content.reference | {"base64": base64.b64encode(content.data).decode()}
        out.write(b"," * bool(done) + b"\n" + orjson.dumps(whole))
