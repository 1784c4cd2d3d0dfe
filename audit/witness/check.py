"""Holds a stretch of the live log to the verifier's rules, and to the database's own."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache

from audit import database, sealer
from audit.events import timestamp
from audit.export import BODY_COLUMNS, body_text
from audit.pages.missing import erased_in
from audit.proof import entries as rules
from audit.proof.archive import BadExport
from audit.proof.entries import Fault, Fields
from audit.proof.merkle import Frontier, leaf_hash
from audit.proof.verify import BadEntry, Place
from audit.statements import Row
from audit.values import canonical

COLUMNS = ("stream", "seq", "type", "actor", "root", "flow", "tool", "verdict")
# The time comes as text, since Django loads a timestamp in slow Python.
READ = f"""
    SELECT l."index", e.line, CAST(e.time AS text), {BODY_COLUMNS},
        {", ".join(f"e.{name}" for name in COLUMNS)}
    FROM audit_leaf l JOIN audit_entry e ON e.id = l.entry_id
    LEFT JOIN audit_body b ON b.stream = e.stream AND b.seq = e.seq
    WHERE l."index" >= %s AND l."index" < %s AND e.id {sealer.AMONG_THEIR_IDS.replace("?", "%s")}
    ORDER BY l."index" """
READ_ENDS = """
    SELECT p.stream, p.seq,
        (SELECT line FROM audit_entry e WHERE e.stream = p.stream AND e.seq = p.seq),
        (SELECT seq FROM audit_stream s WHERE s.name = p.stream),
        (SELECT hash FROM audit_stream s WHERE s.name = p.stream)
    FROM ({places}) p"""
ID_AT = 'SELECT entry_id FROM audit_leaf WHERE "index" = %s'
# One statement, because the sealer moves entries from the queue to the tree meanwhile.
STRAY = """
    SELECT stream, seq FROM audit_entry e WHERE id >= %s AND id <= %s
    AND (SELECT 1 FROM audit_leaf l WHERE l.entry_id = e.id) IS NULL
    AND (SELECT 1 FROM audit_unsealed u WHERE u.entry_id = e.id) IS NULL LIMIT 1"""
ANY_ID = 2**63 - 1


class _Chain:
    """One stream, from the entry before the stretch to its head."""

    def __init__(self, seq: int, line: str | None, head: int | None, head_hash: str | None) -> None:
        self.leaves = {seq: leaf_hash(line.encode())} if line else {}
        self.head, self.head_hash = head or 0, head_hash

    def add(self, entry: Fields, leaf: bytes) -> None:
        seq = entry["seq"]
        if seq > 1 and seq - 1 not in self.leaves:
            raise Fault("follows an entry that was deleted")
        if not rules.follows(entry, max(seq - 1, 0), self.leaves.get(seq - 1, b"")):
            raise Fault(
                f"records another hash for seq {seq - 1}: that entry was changed, or this one"
            )
        if self.head < seq or (self.head == seq and self.head_hash != leaf.hex()):
            raise Fault("does not agree with the head of its stream")
        self.leaves[seq] = leaf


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
    rows, erasures = sealer.query(READ, *(start, stop) * 3), cache(_erasures_of)
    chains = _chains(row[-len(COLUMNS) :][:2] for row in rows)
    for position, text, time, salt, short_text, *columns in rows:
        if position != start + len(leaves):
            break
        leaves.append(leaf := leaf_hash(line := text.encode()))
        entry = rules.parse_entry(line, position + 1)
        try:
            _check_columns(entry, time, columns)
            chains[entry["stream"]].add(entry, leaf)
            _check_body(entry, salt, short_text, erasures)
        except Fault as fault:
            raise BadEntry(Place(position + 1, entry["stream"], entry["seq"]), str(fault)) from None
    if len(leaves) != stop - start:
        raise BadExport(f"The entry on line {start + len(leaves) + 1} was deleted.")
    return leaves


def _chains(places: Iterable[Row]) -> dict[str, _Chain]:
    before: dict[str, int] = {}
    for stream, seq in places:
        if type(stream) is str and type(seq) is int:  # SQLite lets a column hold anything.
            before.setdefault(stream, max(seq - 1, 0))
    ends = database.rows(READ_ENDS, canonical([*before.items()]).decode())
    known = {stream: _Chain(*found) for stream, *found in ends}
    return defaultdict(lambda: _Chain(0, None, None, None), known)


def _erasures_of(stream: str) -> dict[int, int]:
    try:
        return erased_in(stream)
    except (TypeError, ValueError, AttributeError):
        raise Fault("has no body, and an erasure in its stream cannot be read") from None


def _check_body(
    entry: Fields,
    salt: str | None,
    short_text: str | None,
    erasures: Callable[[str], dict[int, int]],
) -> None:
    text = body_text(entry["stream"], entry["seq"], salt, short_text)
    try:
        body = None if text is None else rules.parse_body(salt or "", text)
    except ValueError:
        raise Fault("has a body with a malformed salt") from None
    rules.check_body(entry, body)
    if text is None:
        if erasures(entry["stream"]).get(entry["seq"], 0) <= entry["seq"]:
            raise Fault(rules.UNERASED)
    elif entry["type"] == rules.ERASURE:
        rules.erased_by(text)


def _check_columns(entry: Fields, time: str, columns: list[object]) -> None:
    """Pages and filters read these columns, and no hash covers them."""
    for name, value in zip(COLUMNS, columns, strict=True):
        if entry.get(name, "") != value:
            raise Fault(f"differs from its `{name}` column")
    if not _same_time(time, entry.get("time")):
        raise Fault("differs from its `time` column")


def _same_time(column: str, recorded: object) -> bool:
    try:
        time = datetime.fromisoformat(column)  # SQLite has it without a zone.
        return timestamp(time if time.tzinfo else time.replace(tzinfo=UTC)) == recorded
    except (TypeError, ValueError, OverflowError):
        return False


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
