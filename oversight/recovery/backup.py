"""One file with the database and its keys, as of one moment (docs/recovery.md)."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from lzma import LZMAError
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from django.core.exceptions import ValidationError
from django.db import connection

from audit import commands, key_files, keys, log, sealer
from audit.access import operator
from audit.erasure.lock import exporting
from audit.errors import Invalid, Refused
from audit.events import event, timestamp
from audit.export import STREAM, write_lines
from audit.exports.files import creating
from audit.proof.archive import ZIP_ERRORS
from audit.proof.notes import Seal
from oversight.recovery import tables

MANIFEST = "backup.json"
SESSION_KEY = "session.key"  # Second factors are encrypted with it.
KEYS = (keys.SEAL_KEY, keys.LAST_SEAL, key_files.HASH_KEY, SESSION_KEY)


def back_up(path: Path) -> Seal:
    if path.exists():
        raise Refused(f"{path} exists, and a backup replaces nothing. Give a new name.")
    commands.require_database()
    migrations = tables.migrations_of()
    tables.require_fit(migrations, "The database")
    with exporting(), creating(path) as out, ExitStack() as stack:
        # A log that cannot be sealed could not be restored, and must not say that it was saved.
        sealer.seal()
        log.record(STREAM, event("log.backed_up", {}, operator.id))
        sealer.seal()
        zip = stack.enter_context(ZipFile(out, "w", ZIP_DEFLATED, compresslevel=1))
        # No seal or rotation comes between the keys and the snapshot.
        with keys.held():
            stack.enter_context(_snapshot())
            keys.verifier_key()
            seal = keys.last_seal()
            for name in KEYS:
                zip.writestr(key_member(name), key_files.read(name, bytes))
        made = timestamp(datetime.now(UTC))
        zip.writestr(MANIFEST, json.dumps({"made": made, "migrations": migrations}))
        for name, table in tables.every().items():
            write_lines(zip, table_member(name), tables.lines(table))
    return seal


@contextmanager
def opened(path: Path) -> Iterator[ZipFile]:
    """Reads it through first, so that a damaged one is refused before anything is changed."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise Refused(f"{path} cannot be read: {error.strerror}.") from None
        try:
            zip = stack.enter_context(ZipFile(file))
            damaged = MANIFEST in zip.namelist() and zip.testzip()
        except (*ZIP_ERRORS, LZMAError) as error:
            raise Invalid(f"{path} is cut short, damaged or no backup: {error}.") from None
        if MANIFEST not in zip.namelist():
            raise Invalid(f"{path} is not from `oversight backup`. An export is no backup.")
        if damaged:
            raise Invalid(f"{path} is damaged in {damaged}.")
        for name in KEYS:
            with member(zip, key_member(name)):
                pass
        yield zip


@contextmanager
def member(zip: ZipFile, name: str) -> Iterator[IO[bytes]]:
    """A backup that was unpacked, changed and packed again has valid checksums."""
    if name not in zip.namelist():
        raise Invalid(f"The backup lacks {name}.")
    try:
        with zip.open(name) as content:
            yield content
    except (KeyError, TypeError, ValueError, ValidationError):
        raise Invalid(f"{name} in the backup is not as `oversight backup` wrote it.") from None


def key_member(name: str) -> str:
    return f"keys/{name}"


def table_member(name: str) -> str:
    return f"tables/{name}.jsonl"


@contextmanager
def _snapshot() -> Iterator[None]:
    """It begins at its first read. `atomic` would take SQLite's write lock, and hold up runs."""
    postgres = connection.vendor == "postgresql"
    sealer.query("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY" if postgres else "BEGIN")
    try:
        yield
    finally:
        sealer.query("ROLLBACK")
