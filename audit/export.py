"""The whole log as a zip that an auditor can verify offline (docs/proof.md)."""

import os
from collections.abc import Iterable, Iterator
from io import BufferedWriter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import orjson

from audit import log, sealer
from audit.access import Actor, Role
from audit.database import Row
from audit.errors import Refused
from audit.events import event
from audit.proof.archive import BODIES, BUFFER_BYTES, ENTRIES, SEAL
from audit.proof.notes import Seal

STREAM = "log"
BATCH = 1000
# Longer bodies are read one at a time, so that a batch stays small whatever the log holds.
SHORT_BODY = 8192

READ_BODIES = f"""
    SELECT e.stream, e.seq, b.salt, CASE WHEN length(b.text) <= {SHORT_BODY} THEN b.text END
    FROM audit_leaf l JOIN audit_entry e ON e.id = l.entry_id
    LEFT JOIN audit_body b ON b.stream = e.stream AND b.seq = e.seq
    WHERE l."index" >= %s AND l."index" < %s ORDER BY l."index" """
READ_LONG_BODY = "SELECT text FROM audit_body WHERE stream = %s AND seq = %s"


def export_zip(out: IO[bytes], actor: Actor) -> Seal:
    """Writes everything up to and including the record of this export. `out` need not seek.

    Sealed leaves never change, so no transaction is held open and writers carry on.
    """
    actor.require(Role.COMPLIANCE, Role.ADMIN)
    # A log that cannot be sealed cannot be exported, and must not say that it was.
    sealer.seal()
    log.record(STREAM, event("log.exported", {"format": "zip"}, actor.id))
    seal = sealer.seal()
    with ZipFile(out, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        _write_lines(archive, ENTRIES, _entries(seal.size))
        _write_lines(archive, BODIES, _bodies(seal.size))
        archive.writestr(SEAL, seal.note)
    return seal


def export_file(path: Path, actor: Actor) -> Seal:
    """The file appears whole or not at all, and only its owner can read it."""
    try:
        if path.exists() and not path.is_file():
            raise Refused(f"{path} is not a regular file.")
        with TemporaryDirectory(prefix=".export-", dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.touch(mode=0o600)
            with draft.open("wb") as out:
                seal = export_zip(out, actor)
                out.flush()
                os.fsync(out.fileno())
            draft.replace(path)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None
    return seal


def _write_lines(archive: ZipFile, name: str, lines: Iterable[bytes]) -> None:
    member: Any = archive.open(name, "w", force_zip64=True)
    with BufferedWriter(member, BUFFER_BYTES) as buffered:
        buffered.writelines(lines)


def _entries(size: int) -> Iterator[bytes]:
    # An entry deleted from the database is left out, and the verifier then names the gap.
    for (line,) in _in_tree_order(sealer.READ_LINES, size):
        if line is not None:
            yield f"{line}\n".encode()


def _bodies(size: int) -> Iterator[bytes]:
    for stream, seq, salt, text in _in_tree_order(READ_BODIES, size):
        if salt is not None and text is None:
            [(text,)] = sealer.query(READ_LONG_BODY, stream, seq) or [(None,)]
        body = None if text is None else {"salt": salt, "body": text}
        yield orjson.dumps(body, option=orjson.OPT_APPEND_NEWLINE)


def _in_tree_order(sql: str, size: int) -> Iterator[Row]:
    for start in range(0, size, BATCH):
        yield from sealer.query(sql, start, min(start + BATCH, size))
