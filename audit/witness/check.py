"""Holds a stretch of the live log to the verifier's rules, and to the database's own."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from audit import sealer
from audit.events import timestamp
from audit.export import BODY_COLUMNS, body_text
from audit.pages.missing import erased_in
from audit.proof import entries as rules
from audit.proof.archive import BadExport
from audit.proof.entries import Fault, Fields
from audit.proof.merkle import Frontier, leaf_hash
from audit.proof.verify import BadEntry, Place

COLUMNS = ("stream", "seq", "type", "actor", "root", "flow", "tool", "verdict")
READ = f"""
    SELECT l."index", e.line, e.time, {BODY_COLUMNS},
        (SELECT line FROM audit_entry p WHERE p.stream = e.stream AND p.seq = e.seq - 1),
        (SELECT seq FROM audit_stream s WHERE s.name = e.stream),
        (SELECT hash FROM audit_stream s WHERE s.name = e.stream),
        {", ".join(f"e.{name}" for name in COLUMNS)}
    FROM audit_leaf l JOIN audit_entry e ON e.id = l.entry_id
    LEFT JOIN audit_body b ON b.stream = e.stream AND b.seq = e.seq
    WHERE l."index" >= %s AND l."index" < %s ORDER BY l."index" """
ID_AT = 'SELECT entry_id FROM audit_leaf WHERE "index" = %s'
# One statement, because the sealer moves entries from the queue to the tree meanwhile.
STRAY = """
    SELECT stream, seq FROM audit_entry e WHERE id >= %s AND id <= %s
    AND (SELECT 1 FROM audit_leaf l WHERE l.entry_id = e.id) IS NULL
    AND (SELECT 1 FROM audit_unsealed u WHERE u.entry_id = e.id) IS NULL LIMIT 1"""
ANY_ID = 2**63 - 1


class Stored(NamedTuple):
    position: int
    line: str
    time: datetime
    salt: str | None
    short_text: str | None
    previous: str | None
    head_seq: int | None
    head_hash: str | None


def fault_in(start: int, stop: int, size: int) -> str:
    """The first fault among the leaves from `start` to `stop` of `size`, or nothing.

    Each stretch vouches for the stored hashes that end in it. `sealer.sealed_tree` ties the
    topmost of those, and the leaves after them, to the seal.
    """
    try:
        _check_nodes(start, _check_entries(start, stop))
        _check_none_stray(start, stop, size)
    except BadExport as error:
        return str(error)
    except sealer.Inconsistent as error:
        return error.sentence
    return ""


def _check_entries(start: int, stop: int) -> list[bytes]:
    leaves: list[bytes] = []
    erasures = cache(_erasures_of)
    for row in sealer.query(READ, start, stop):
        stored, columns = Stored(*row[: -len(COLUMNS)]), row[-len(COLUMNS) :]
        if stored.position != start + len(leaves):
            break
        line, number = stored.line.encode(), stored.position + 1
        leaves.append(leaf_hash(line))
        entry = rules.parse_entry(line, number)
        try:
            _check_columns(entry, stored, columns)
            _check_chain(entry, stored, leaves[-1])
            _check_body(entry, stored, erasures)
        except Fault as fault:
            raise BadEntry(Place(number, entry["stream"], entry["seq"]), str(fault)) from None
    if len(leaves) != stop - start:
        raise BadExport(f"The entry on line {start + len(leaves) + 1} was deleted.")
    return leaves


def _erasures_of(stream: str) -> dict[int, int]:
    try:
        return erased_in(stream)
    except (TypeError, ValueError, AttributeError):
        raise Fault("has no body, and an erasure in its stream cannot be read") from None


def _check_body(entry: Fields, stored: Stored, erasures: Callable[[str], dict[int, int]]) -> None:
    text = body_text(entry["stream"], entry["seq"], stored.salt, stored.short_text)
    try:
        body = None if text is None else rules.parse_body(stored.salt or "", text)
    except ValueError:
        raise Fault("has a body with a malformed salt") from None
    rules.check_body(entry, body)
    if text is None:
        if erasures(entry["stream"]).get(entry["seq"], 0) <= entry["seq"]:
            raise Fault(rules.UNERASED)
    elif entry["type"] == rules.ERASURE:
        rules.erased_by(text)


def _check_columns(entry: Fields, stored: Stored, columns: tuple[object, ...]) -> None:
    """Pages and filters read these columns, and no hash covers them."""
    for name, value in zip(COLUMNS, columns, strict=True):
        if entry.get(name, "") != value:
            raise Fault(f"differs from its `{name}` column")
    time = stored.time  # SQLite gives it without a zone, and as None if it is no time.
    if not time or timestamp(time.replace(tzinfo=time.tzinfo or UTC)) != entry.get("time"):
        raise Fault("differs from its `time` column")


def _check_chain(entry: Fields, stored: Stored, leaf: bytes) -> None:
    seq = entry["seq"]
    if seq > 1 and stored.previous is None:
        raise Fault("follows an entry that was deleted")
    before = leaf_hash(stored.previous.encode()) if stored.previous else b""
    if not rules.follows(entry, max(seq - 1, 0), before):
        raise Fault(f"records another hash for seq {seq - 1}: that entry was changed, or this one")
    head = stored.head_seq or 0
    if head < seq or (head == seq and stored.head_hash != leaf.hex()):
        raise Fault("does not agree with the head of its stream")


def _check_nodes(start: int, leaves: list[bytes]) -> None:
    for node in sealer.grow(Frontier.load(start, sealer.subtree), leaves):
        if sealer.subtree(node.level, node.index).hex() != node.hash:
            first, last = (node.index << node.level) + 1, (node.index + 1) << node.level
            raise BadExport(f"Lines {first} to {last} do not give the hash stored for them.")


def _check_none_stray(start: int, stop: int, size: int) -> None:
    """An entry put in by hand shows on pages, yet would never be sealed.

    The ranges of ids of consecutive stretches meet, so together they leave out none.
    """
    [(low,)] = (start and sealer.query(ID_AT, start - 1)) or [(-ANY_ID,)]
    [(high,)] = sealer.query(ID_AT, stop - 1) if stop < size else [(ANY_ID,)]
    for stream, seq in sealer.query(STRAY, low, high):
        raise BadExport(f"Event {seq} of the stream {stream!r} is neither sealed nor queued.")
