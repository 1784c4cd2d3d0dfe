"""An event is a permanent entry and an erasable body (docs/log-format.md)."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from audit.errors import TooLarge
from audit.scrubbing import scrubbed
from audit.values import MAX_DEPTH, canonical, plain_with_json

FORMAT = 1
MAX_BODY_BYTES = 30 * 2**20  # Escaped in an export, it still fits the verifier's longest line.
SYSTEM = "system"
OPERATOR = "operator"
# Unlike `os.urandom` it keeps the GIL, which on a busy worker is a long time in coming back.
random_bytes = ssl.RAND_bytes


class Head(NamedTuple):
    """The end of a stream: the last sequence number and that entry's hash."""

    stream: str
    seq: int = 0
    hash: str | None = None


@dataclass(slots=True, init=False)
class Event:
    entry: dict[str, Any]
    body: dict[str, Any]
    erased: bool
    type: str
    verdict: str | None

    def __init__(self, entry: dict[str, Any], body: dict[str, Any], erased: bool = False) -> None:
        self.entry, self.body, self.erased = entry, body, erased
        self.type, self.verdict = entry["type"], entry.get("verdict")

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
    return stamped(entry, type, body, actor)


def stamped(entry: dict[str, Any], type: str, body: dict[str, Any], actor: str = SYSTEM) -> Event:
    """For a caller that has gathered the entry's other fields, none of them None."""
    entry["v"], entry["type"], entry["actor"] = FORMAT, type, actor
    entry["time"] = timestamp(datetime.now(UTC))
    # A body wraps values that may each be as deep as the limit.
    return Event(entry, scrubbed(*plain_with_json(body, 2 * MAX_DEPTH)))


def entry_hash(line: bytes) -> str:
    """The RFC 6962 leaf hash, so that one hash serves the stream's chain and the tree."""
    return sha256(b"\0" + line).hexdigest()


def link(head: Head, event: Event) -> Link:
    salt, body = random_bytes(16), orjson.dumps(event.body)
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"An event's body may have at most {MAX_BODY_BYTES:,} bytes.")
    stream, seq, entry = head.stream, head.seq + 1, event.entry.copy()
    entry["stream"], entry["seq"], entry["prev"] = stream, seq, head.hash
    entry["body"] = sha256(salt + body).hexdigest()
    line = canonical(entry)
    return Link(
        entry, line.decode(), salt.hex(), body.decode(), Head(stream, seq, entry_hash(line))
    )
