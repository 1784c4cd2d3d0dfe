"""Files' bytes, and which streams hold them. A stream reaches only the files that it holds."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import orjson

from audit import database, log
from audit.connections import private
from audit.errors import NotFound, Refused, Stale
from audit.statements import Change, Statement
from audit.stored_files.references import MARK, Content, Reference, digest_of
from audit.values import canonical

ADD_FILE = """
    INSERT INTO audit_storedfile (digest, reference, size, uploader, created, salt, data)
    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
ADD_USE = Statement(
    "file_id text, stream text",
    """INSERT INTO audit_fileuse (file_id, stream) SELECT * FROM given WHERE true
    ON CONFLICT DO NOTHING""",
    required=False,
)
DROP_USE = "DELETE FROM audit_fileuse WHERE file_id = ? AND stream = ?"
DROP_UNUSED = """
    DELETE FROM audit_storedfile WHERE digest = ?
    AND NOT EXISTS (SELECT 1 FROM audit_fileuse WHERE file_id = digest)"""
READ_FILE = "SELECT reference, salt, data FROM audit_storedfile WHERE digest = ?"
READ_HELD = """
    SELECT reference FROM audit_storedfile JOIN audit_fileuse ON file_id = digest
    WHERE digest = ? AND stream = ?"""
READ_UPLOADED = "SELECT reference FROM audit_storedfile WHERE digest = ? AND uploader = ?"

# Made outside a real run. They last as long as a `File` or a simulation refers to them.
in_memory: WeakValueDictionary[str, Content] = WeakValueDictionary()
# Real runs' files, while an eval or a shadow plays those runs again. No real run reaches them.
_lent: WeakValueDictionary[str, Content] = WeakValueDictionary()
_of_simulations: WeakKeyDictionary[Any, list[Content]] = WeakKeyDictionary()


class Altered(Refused):
    status = 409
    code = "altered"


def add(content: Content, uploader: str = "") -> None:
    reference = content.reference
    described = (reference[MARK], canonical(reference).decode(), len(content.data), uploader)
    database.rows(ADD_FILE, *described, datetime.now(UTC), content.salt, content.data)


def read(digest: str) -> Content:
    """The caller has checked who is asking."""
    for reference, salt, data in database.rows(READ_FILE, digest):
        if digest_of(salt, data) != digest:
            raise Altered(f"The stored bytes of the file {digest} do not match its hash.")
        return Content(orjson.loads(reference), salt, bytes(data))
    raise NotFound(f"The file {digest} is no longer stored.")


def use(digest: str, stream: str) -> Change:
    return Change(ADD_USE, (digest, stream))


def holds(stream: str, reference: Reference) -> bool:
    return _found(READ_HELD, reference, stream)


def held_by(stream: str, references: Iterable[Reference]) -> list[str]:
    """The digests of those that the stream holds, each once."""
    return list(dict.fromkeys(each[MARK] for each in references if holds(stream, each)))


def uploaded_by(uploader: str, reference: Reference) -> bool:
    return _found(READ_UPLOADED, reference, uploader)


def _found(sql: str, reference: Reference, whose: str) -> bool:
    """The name and type count too, so that nobody can pass a file off as another."""
    return database.rows(sql, reference[MARK], whose) == [(canonical(reference).decode(),)]


def lend(digests: Iterable[str]) -> list[Content]:
    """Work on a private database reaches these for as long as the caller keeps the list."""
    return [_lent.setdefault(digest, read(digest)) for digest in digests]


def remembered(reference: Reference) -> Content | None:
    simulated = private.get() or ((holding := holder.get()) and holding.simulation)
    content = in_memory.get(reference[MARK]) or (_lent.get(reference[MARK]) if simulated else None)
    return content if content and content.reference == reference else None


@dataclass
class Holder:
    """The run that code is working for, also on the threads of its tools and models."""

    stream: str
    simulation: Any = field(default_factory=private.get)
    _held: set[bytes] = field(default_factory=set)  # A file is validated at every step it passes.

    def keep(self, content: Content) -> None:
        digest = content.reference[MARK]
        if self.simulation:
            if digest not in _lent:
                in_memory[digest] = content
            _of_simulations.setdefault(self.simulation, []).append(content)
            return
        add(content)
        database.apply([use(digest, self.stream)])
        # An abandoned call may outlast its run. Every erasure of a run begins with its input.
        if log.read(self.stream, last=1)[0].erased:
            database.rows(DROP_USE, digest, self.stream)
            database.rows(DROP_UNUSED, digest)
            raise Stale("The run has been erased, and takes no more files.")

    def reaches(self, reference: Reference) -> bool:
        key = canonical(reference)
        if key in self._held or (not self.simulation and holds(self.stream, reference)):
            self._held.add(key)
            return True
        if content := remembered(reference):
            self.keep(content)
            self._held.add(key)
        return content is not None


holder: ContextVar[Holder | None] = ContextVar("holder", default=None)
