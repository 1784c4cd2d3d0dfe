"""Checks an export in one pass, keeping one hash for each stream (docs/proof.md).

Line numbers are not kept. A failure reads the entries again to find the one that it needs.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from itertools import islice, zip_longest
from typing import IO, Any, NamedTuple

import orjson

from audit.proof.archive import BODIES, ENTRIES, SEAL, Archive, BadExport
from audit.proof.merkle import HASH_BYTES, Frontier, leaf_hash
from audit.proof.notes import BadNote, Seal, VerifierKey, open_seal

FORMAT = 1
SALT_BYTES = 16
ERASURE = "content.erased"
POLICY = "policy."
SUSPECTS_SHOWN = 10


class Verified(NamedTuple):
    seal: Seal
    streams: int
    erased: int


class Place(NamedTuple):
    line: int
    stream: str
    seq: int

    def __str__(self) -> str:
        return f"line {self.line} (stream {self.stream[:200]!r}, seq {self.seq})"


class BadEntry(BadExport):
    def __init__(self, place: Place, fault: str) -> None:
        super().__init__(f"The entry on {place} {fault}.")
        self.place = place


def verify(file: IO[bytes], key: VerifierKey, since: Sequence[Seal] = ()) -> Verified:
    """Raises `BadExport` unless the export is intact and extends every seal in `since`."""
    archive = Archive(file)
    try:
        seal = open_seal(archive.seal(), key)
    except BadNote as error:
        raise BadExport(f"{SEAL} is not valid. {error}") from None
    for earlier in since:
        if earlier.size > seal.size:
            raise BadExport(
                f"The earlier seal covers {earlier.size} entries and the export's only "
                f"{seal.size}. The log was cut short after line {seal.size}, or the export is "
                "older than that seal."
            )
    return _Verification(archive, seal, since).run()


class _Verification:
    def __init__(self, archive: Archive, seal: Seal, since: Sequence[Seal]) -> None:
        self.archive, self.seal, self.since = archive, seal, since
        self.tree = Frontier()
        self.roots = {each.size: self.tree.root() for each in (seal, *since)}
        # Each stream's last hash and sequence number in one object, as there may be a million.
        self.heads: dict[str, bytes] = {}
        # Rising sequence numbers of the missing bodies that no erasure has named yet.
        self.missing: dict[str, array[int]] = {}
        self.erased = 0

    def run(self) -> Verified:
        for line, body in zip_longest(self.archive.lines(ENTRIES), self.archive.lines(BODIES)):
            self._add(line, body)
        if self.tree.size < self.seal.size:
            raise BadExport(
                f"The seal covers {self.seal.size} entries and the export ends after line "
                f"{self.tree.size}. What is missing was at the end of one or more streams."
            )
        self._check_roots()
        if self.missing:
            place = next(self._find(lambda each: self._position(each.stream, each.seq) is not None))
            raise BadEntry(place, "has no body, and no later erasure names it")
        return Verified(self.seal, len(self.heads), self.erased)

    def _add(self, line: bytes | None, body: bytes | None) -> None:
        number = self.tree.size + 1
        if line is None:
            raise BadExport(f"{ENTRIES} has no line {number}, though {BODIES} has.")
        entry = _parse_entry(line, number)
        leaf = leaf_hash(line)
        self._check_chain(entry, leaf)
        if number > self.seal.size:
            raise self._bad(entry, f"is beyond the {self.seal.size} entries that the seal covers")
        if body is None:
            raise self._bad(entry, f"has no line in {BODIES}")
        self._check_body(entry, body)
        self.tree.append(leaf)
        if number in self.roots:
            self.roots[number] = self.tree.root()

    def _check_chain(self, entry: dict[str, Any], leaf: bytes) -> None:
        stream, seq = entry["stream"], entry["seq"]
        head = self.heads.get(stream, b"")
        due = int.from_bytes(head[HASH_BYTES:]) + 1
        if seq != due:
            raise self._bad(entry, f"stands where seq {due} of its stream belongs")
        if entry["prev"] != (head[:HASH_BYTES].hex() or None):
            if not head:
                raise self._bad(entry, "begins its stream, yet names a previous entry")
            before = next(self._find(lambda each: (each.stream, each.seq) == (stream, seq - 1)))
            raise BadEntry(
                before,
                f"does not have the hash that line {self.tree.size + 1} records for it as `prev`: "
                "it was changed, or that field was",
            )
        self.heads[stream] = leaf + seq.to_bytes(6)

    def _check_body(self, entry: dict[str, Any], line: bytes) -> None:
        try:
            body = _parse_body(line)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise self._bad(entry, f"has a malformed line in {BODIES}") from None
        if body is None:
            if entry["type"] == ERASURE or entry["type"].startswith(POLICY):
                raise self._bad(entry, "has no body, though its type is never erased")
            self.missing.setdefault(entry["stream"], array("Q")).append(entry["seq"])
            return
        salt, text = body
        digest = sha256(salt)
        digest.update(text)
        if digest.hexdigest() != entry["body"]:
            raise self._bad(entry, "has a body that does not match its digest")
        if entry["type"] == ERASURE:
            self._accept_erasure(entry, text)

    def _accept_erasure(self, entry: dict[str, Any], text: bytes) -> None:
        try:
            for stream, numbers in orjson.loads(text)["erased"].items():
                for seq in array("Q", numbers):
                    self._excuse(stream, seq)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise self._bad(entry, "is an erasure that does not list what it erased") from None

    def _excuse(self, stream: str, seq: int) -> None:
        if (position := self._position(stream, seq)) is not None:
            del self.missing[stream][position]
            self.erased += 1
            if not self.missing[stream]:
                del self.missing[stream]

    def _position(self, stream: str, seq: int) -> int | None:
        numbers = self.missing.get(stream, ())
        position = bisect_left(numbers, seq)
        return position if position < len(numbers) and numbers[position] == seq else None

    def _check_roots(self) -> None:
        """Runs last, because a broken chain says more exactly where a change is."""
        for seal in sorted((self.seal, *self.since), key=lambda each: each.size):
            if self.roots[seal.size] == seal.root:
                continue
            intact = max((size for size in self.roots if size < seal.size), default=0)
            lines = f"Lines {intact + 1} to {seal.size}"
            if self.roots[self.seal.size] == self.seal.root:
                raise BadExport(
                    f"{lines} are not what the earlier seal covers, yet the export's own seal is "
                    "valid. History was rewritten and signed again with the log's key."
                )
            raise BadExport(
                f"{lines} do not give the sealed root, though every chain holds. Either streams "
                "were reordered or their chains recomputed, or an entry that ends its stream was "
                f"changed: {self._stream_ends(intact, seal.size)}."
            )

    def _stream_ends(self, after: int, last: int) -> str:
        ends = self._find(
            lambda each: (
                after < each.line <= last
                and each.seq == int.from_bytes(self.heads[each.stream][HASH_BYTES:])
            )
        )
        shown = ", ".join(map(str, islice(ends, SUSPECTS_SHOWN))) or "none of these does"
        more = sum(1 for _ in ends)
        return f"{shown} or one of {more} more" if more else shown

    def _find(self, wanted: Callable[[Place], bool]) -> Iterator[Place]:
        for number, line in enumerate(self.archive.lines(ENTRIES), 1):
            entry = _parse_entry(line, number)
            if wanted(place := Place(number, entry["stream"], entry["seq"])):
                yield place

    def _bad(self, entry: dict[str, Any], fault: str) -> BadEntry:
        return BadEntry(Place(self.tree.size + 1, entry["stream"], entry["seq"]), fault)


def _parse_entry(line: bytes, number: int) -> dict[str, Any]:
    try:
        entry = orjson.loads(line)
    except orjson.JSONDecodeError:
        raise BadExport(f"The entry on line {number} is not JSON.") from None
    if type(entry) is not dict or entry.get("v") != FORMAT:
        raise BadExport(f"The entry on line {number} is not in format {FORMAT}.")
    if not (
        type(entry.get("stream")) is type(entry.get("type")) is type(entry.get("body")) is str
        and type(entry.get("seq")) is int
        and "prev" in entry
    ):
        raise BadExport(
            f"The entry on line {number} lacks a valid stream, seq, type, prev or body."
        )
    return entry


def _parse_body(line: bytes) -> tuple[bytes, bytes] | None:
    body = orjson.loads(line)
    if body is None:
        return None
    salt = bytes.fromhex(body["salt"])
    # A longer salt could swallow the start of the text and still give the same digest.
    if len(salt) != SALT_BYTES:
        raise ValueError
    return salt, body["body"].encode()
