"""An event is a permanent entry and an erasable body (docs/log-format.md)."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from audit.errors import TooLarge
from audit.scrubbing import scrubbed
from audit.values import MAX_DEPTH, canonical, plain

FORMAT = 1
MAX_BODY_BYTES = 30 * 2**20  # Escaped in an export, it still fits the verifier's longest line.
SYSTEM = "system"
OPERATOR = "operator"


class Head(NamedTuple):
    """The end of a stream: the last sequence number and that entry's hash."""

    stream: str
    seq: int = 0
    hash: str | None = None


@dataclass(slots=True)
class Event:
    entry: dict[str, Any]
    body: dict[str, Any]
    erased: bool = False

    @property
    def type(self) -> str:
        type: str = self.entry["type"]
        return type

    @property
    def verdict(self) -> str | None:
        return self.entry.get("verdict")

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(self.entry["time"])

    @classmethod
    def parse(cls, entry: str, body: str | None) -> "Event":
        return cls(orjson.loads(entry), orjson.loads(body or "{}"), erased=body is None)


class Link(NamedTuple):
    """An event in the exact form that is stored and hashed."""

    entry: dict[str, Any]
    line: str
    salt: str
    body: str
    head: Head


def timestamp(moment: datetime) -> str:
    text = orjson.dumps(moment.astimezone(UTC), option=orjson.OPT_UTC_Z)[1:-1].decode()
    return text if moment.microsecond else f"{text[:-1]}.000000Z"


def event(type: str, body: dict[str, Any], actor: str = SYSTEM, **fields: Any) -> Event:
    """`fields` go into the permanent entry, so they must hold nothing personal and no floats."""
    entry = {name: value for name, value in fields.items() if value is not None}
    entry.update(v=FORMAT, type=type, time=timestamp(datetime.now(UTC)), actor=actor)
    # A body wraps values that may each be as deep as the limit.
    stored = plain(body, room=2 * MAX_DEPTH)
    return Event(entry, scrubbed(stored, orjson.dumps(stored)))


def entry_hash(line: bytes) -> str:
    """The RFC 6962 leaf hash, so that one hash serves the stream's chain and the tree."""
    return sha256(b"\0" + line).hexdigest()


def link(head: Head, event: Event) -> Link:
    salt, body = os.urandom(16), orjson.dumps(event.body)
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"An event's body may have at most {MAX_BODY_BYTES:,} bytes.")
    entry = {
        **event.entry,
        "stream": head.stream,
        "seq": head.seq + 1,
        "prev": head.hash,
        "body": sha256(salt + body).hexdigest(),
    }
    line = canonical(entry)
    after = Head(head.stream, head.seq + 1, entry_hash(line))
    return Link(entry, line.decode(), salt.hex(), body.decode(), after)
