"""The log, or a part of it, as a zip that an auditor can verify offline (docs/proof.md)."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from heapq import merge
from io import BufferedWriter
from itertools import groupby
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import orjson
from django.db.models import Exists, QuerySet

from audit import log, rotation, sealer
from audit.access import Actor, Role
from audit.erasure.lock import exporting
from audit.events import event
from audit.jobs import Progress
from audit.models import Entry, Leaf, its_body
from audit.pages.missing import erased_in
from audit.proof import archive
from audit.proof.handovers import as_lines
from audit.proof.inclusion import EXPORTED, Selection, proof_lines
from audit.proof.notes import Seal
from audit.statements import Row

STREAM = "log"
BATCH = 1000
# Longer bodies are read one at a time, so that a batch stays small whatever the log holds.
SHORT_BODY = 8192
BODY_COLUMNS = f"b.salt, CASE WHEN length(b.text) <= {SHORT_BODY} THEN b.text END"

READ_LINES = """
    SELECT (SELECT line FROM audit_entry e WHERE e.id = l.entry_id)
    FROM audit_leaf l WHERE l."index" {} ORDER BY l."index" """
READ_BODIES = f"""
    SELECT e.stream, e.seq, {BODY_COLUMNS}
    FROM audit_leaf l JOIN audit_entry e ON e.id = l.entry_id
    LEFT JOIN audit_body b ON b.stream = e.stream AND b.seq = e.seq
    WHERE l."index" {{}} ORDER BY l."index" """
READ_LONG_BODY = "SELECT text FROM audit_body WHERE stream = %s AND seq = %s"


def export_zip(
    out: IO[bytes],
    actor: Actor,
    entries: QuerySet[Entry] | None = None,
    description: str | None = None,
    progress: Progress | None = None,
) -> Seal:
    """Writes the log, or only `entries`, and the record of this export. `out` need not seek.

    Sealed leaves never change, so no transaction is held open and writers carry on.
    `description` puts the filter in words. It is logged, and the verifier prints it.
    """
    actor.require(Role.COMPLIANCE, Role.ADMIN)
    with exporting():
        # A log that cannot be sealed cannot be exported, and must not say that it was.
        before = sealer.seal()
        record = {"format": "zip"}
        chosen = None if entries is None else _choose(entries, before.size)
        if chosen is not None:
            record |= {"filter": description or "", "selection": str(Selection(chosen))}
        head = log.record(STREAM, event(EXPORTED, record, actor.id))
        seal = sealer.seal()
        if chosen is not None:
            chosen.append(_index_of(head.stream, head.seq))
        _write(out, seal, chosen, progress or (lambda *_: None))
    return seal


def body_text(stream: str, seq: int, salt: str | None, text: str | None) -> str | None:
    """The whole text, given what `BODY_COLUMNS` read."""
    if salt is not None and text is None:
        [(text,)] = sealer.query(READ_LONG_BODY, stream, seq) or [(None,)]
    return text


def _choose(entries: QuerySet[Entry], size: int) -> "array[int]":
    """Rising indexes of the entries, and of the erasures that their missing bodies need.

    An erasure is in the stream that it names, so it tells of no run that was not chosen.
    """
    rows = entries.filter(leaf__index__lt=size).annotate(whole=Exists(its_body()))
    found = rows.order_by("leaf__index").values_list("leaf__index", "stream", "seq", "whole")
    chosen, erasures, needed = array("Q"), lru_cache(BATCH)(erased_in), set()
    for index, stream, seq, whole in found.iterator():
        chosen.append(index)
        if not whole and (erasure := erasures(stream).get(seq)):
            needed.add((stream, erasure))
    carried = sorted(_index_of(*erasure) for erasure in needed)
    return array("Q", (index for index, _ in groupby(merge(chosen, carried))))


def _index_of(stream: str, seq: int) -> int:
    leaf = Leaf.objects.filter(entry__stream=stream, entry__seq=seq).first()
    if leaf is None:
        raise sealer.Inconsistent(f"event {seq} of the stream {stream} has no place in the tree")
    return leaf.index


def _write(out: IO[bytes], seal: Seal, chosen: Sequence[int] | None, progress: Progress) -> None:
    indexes = range(seal.size) if chosen is None else chosen
    passes = 2 if chosen is None else 3

    def batches(name: str, turn: int) -> Iterator[Sequence[int]]:
        for start in range(0, len(indexes), BATCH):
            progress(f"Writing {name}", (turn * len(indexes) + start) // passes, len(indexes))
            yield indexes[start : start + BATCH]

    with ZipFile(out, "w", ZIP_DEFLATED, compresslevel=1) as zip:
        write_lines(zip, archive.ENTRIES, _entries(batches("entries", 0)))
        write_lines(zip, archive.BODIES, _bodies(batches("bodies", 1)))
        zip.writestr(archive.SEAL, seal.note)
        if handovers := as_lines(rotation.handovers(seal)):
            zip.writestr(archive.HANDOVERS, handovers)
        if chosen is not None:
            each = (index for batch in batches("proofs", 2) for index in batch)
            proofs = proof_lines(each, seal.size, sealer.subtrees(seal.size))
            write_lines(zip, archive.PROOFS, proofs)
            zip.writestr(archive.NOTICE, archive.INCOMPLETE)
    progress("Written", len(indexes), len(indexes))


def write_lines(zip: ZipFile, name: str, lines: Iterable[bytes]) -> None:
    member: Any = zip.open(name, "w", force_zip64=True)
    with BufferedWriter(member, archive.BUFFER_BYTES) as buffered:
        buffered.writelines(lines)


def _entries(batches: Iterable[Sequence[int]]) -> Iterator[bytes]:
    # An entry deleted from the database is left out, and the verifier then names the gap.
    for (line,) in _rows(READ_LINES, batches):
        if line is not None:
            yield f"{line}\n".encode()


def _bodies(batches: Iterable[Sequence[int]]) -> Iterator[bytes]:
    for stream, seq, salt, short in _rows(READ_BODIES, batches):
        text = body_text(stream, seq, salt, short)
        body = None if text is None else {"salt": salt, "body": text}
        yield orjson.dumps(body, option=orjson.OPT_APPEND_NEWLINE)


def _rows(sql: str, batches: Iterable[Sequence[int]]) -> Iterator[Row]:
    for batch in batches:
        if batch[-1] - batch[0] < len(batch):
            among = f"BETWEEN {batch[0]} AND {batch[-1]}"
        else:
            among = f"IN ({','.join(map(str, batch))})"
        yield from sealer.query(sql.format(among))
