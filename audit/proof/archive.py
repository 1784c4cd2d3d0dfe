"""Reads the members of an export, which may have come from anyone."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import orjson

from audit.errors import Invalid
from audit.proof.notes import MAX_NOTE_BYTES

ENTRIES = "entries.jsonl"
BODIES = "bodies.jsonl"
SEAL = "seal.txt"
HANDOVERS = "handovers.jsonl"
PROOFS = "proofs.jsonl"
NOTICE = "FILTERED.txt"
MEMBERS = (ENTRIES, BODIES, SEAL)
FILTERED_MEMBERS = (*MEMBERS, PROOFS, NOTICE)

# Part of the format: the verifier accepts no other text in NOTICE.
INCOMPLETE = (
    "This export is filtered. Its proofs show that each entry in it is in the sealed log.\n"
    "A filter cannot prove completeness: only a full export shows that nothing was left out.\n"
)

BUFFER_BYTES = 2**18
# Quoting a body of 16 MiB as a JSON string can double it.
MAX_LINE_BYTES = {ENTRIES: 2**20, BODIES: 2**26, PROOFS: 2**20, HANDOVERS: 2**20}
# What zipfile raises for damaged, encrypted or unsupported content.
ZIP_ERRORS = (BadZipFile, EOFError, OSError, OverflowError, RuntimeError, ValueError, zlib.error)


class BadExport(Invalid):
    code = "bad_export"


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        with _readable():
            self.zip = ZipFile(file)
        self.filtered = PROOFS in self.zip.namelist()
        self._check_members()
        if self.filtered and self._short(NOTICE) != INCOMPLETE.encode():
            raise BadExport(f"{NOTICE} was changed.")

    def seal(self) -> bytes:
        return self._short(SEAL)

    def handovers(self) -> Iterator[str]:
        if HANDOVERS in self.zip.namelist():
            for line in self.lines(HANDOVERS):
                try:
                    note = orjson.loads(line)
                except orjson.JSONDecodeError:
                    note = None
                if type(note) is not str:
                    raise BadExport(f"A line of {HANDOVERS} is not a JSON string.")
                yield note

    def _short(self, name: str) -> bytes:
        with _readable(), self.zip.open(name) as member:
            return member.read(MAX_NOTE_BYTES + 1)

    def lines(self, name: str) -> Iterator[bytes]:
        limit = MAX_LINE_BYTES[name]
        with _readable():
            member: Any = self.zip.open(name)
            with BufferedReader(member, BUFFER_BYTES) as buffered:
                for number, line in enumerate(iter(partial(buffered.readline, limit + 1), b""), 1):
                    line = line.removesuffix(b"\n")
                    if len(line) > limit:
                        raise BadExport(f"Line {number} of {name} is over {limit >> 20} MiB long.")
                    yield line

    def _check_members(self) -> None:
        """Unpacking must not show a person anything other than what was verified."""
        needed, seen = FILTERED_MEMBERS if self.filtered else MEMBERS, set()
        for member in self.zip.infolist():
            name = member.filename
            if name not in (*needed, HANDOVERS):
                raise BadExport(f"The zip holds {name[:200]!r}, which no seal covers.")
            if name in seen:
                raise BadExport(f"The zip holds {name} more than once.")
            # zipfile puts no bound on how much the other methods unpack at a time.
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise BadExport(f"{name} is compressed with a method other than deflate.")
            seen.add(name)
        if absent := [name for name in needed if name not in seen]:
            raise BadExport(f"The zip has no {' and no '.join(absent)}.")


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except BadExport:
        raise
    except ZIP_ERRORS as error:
        raise BadExport(
            f"The file is not a readable zip: {str(error) or 'it ends early'}."
        ) from None
