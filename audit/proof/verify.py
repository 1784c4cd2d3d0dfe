"""Checks an export in one pass, keeping one hash for each stream (docs/proof.md).

Line numbers are not kept. A failure reads the entries again to find the one that it needs.
"""

import json
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import IO, NamedTuple

import orjson

from audit.errors import Invalid
from audit.proof import entries as rules
from audit.proof.archive import BODIES, ENTRIES, HANDOVERS, PROOFS, SEAL, Archive, BadExport
from audit.proof.entries import ERASURE, Fault, Fields, parse_entry
from audit.proof.handovers import Succession, succession
from audit.proof.inclusion import EXPORTED, Selection, fill_gap
from audit.proof.merkle import HASH_BYTES, Frontier, leaf_hash
from audit.proof.notes import BadNote, Seal, VerifierKey, open_seal

SUSPECTS_SHOWN = 10


class Verified(NamedTuple):
    seal: Seal
    streams: int
    erased: int
    entries: int
    filter: str | None = None  # Of a filtered export: the exporter's words for it, as sealed.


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
    keys, handed_over, restores = keys_of(archive, key)
    try:
        seal = open_seal(archive.seal(), keys[-1])
    except BadNote as error:
        raise BadExport(f"{SEAL} is not valid. {error}") from None
    if archive.filtered:
        if since:
            raise Invalid(
                "A filtered export cannot show that history was only extended. "
                "Leave out --since, or ask for a full export."
            )
        return _Filtered(archive, seal).run()
    since = [*since, *handed_over]
    for earlier in since:
        for restore in restores:
            # A restore explains a loss, and must not make one pass for an extension.
            if earlier.origin == restore.kept.origin and earlier.size > restore.kept.size:
                raise BadExport(f"The earlier seal covers {earlier.size} entries. {restore}")
        if earlier.size > seal.size:
            raise BadExport(
                f"The earlier seal covers {earlier.size} entries and the export's only "
                f"{seal.size}. The log was cut short after line {seal.size}, or the export is "
                "older than that seal."
            )
    return _Full(archive, seal, since).run()


def keys_of(archive: Archive, key: VerifierKey) -> Succession:
    try:
        return succession(archive.handovers(), key)
    except BadNote as error:
        raise BadExport(f"{HANDOVERS} is not valid. {error}") from None


class _Verification:
    """What both kinds of export share: entries, their bodies, and erasures."""

    def __init__(self, archive: Archive, seal: Seal) -> None:
        self.archive, self.seal = archive, seal
        self.tree = Frontier()
        # Rising sequence numbers of the missing bodies that no erasure has named yet.
        self.missing: dict[str, array[int]] = {}
        self.erased = self.number = 0

    def _place(self, entry: Fields, leaf: bytes) -> None:
        raise NotImplementedError

    def _read(self) -> tuple[Fields, bytes]:
        """Returns the last entry and the text of its body."""
        entry: Fields = {}
        text = b""
        for line, body in zip_longest(self.archive.lines(ENTRIES), self.archive.lines(BODIES)):
            self.number += 1
            if line is None:
                raise BadExport(f"{ENTRIES} has no line {self.number}, though {BODIES} has.")
            entry = parse_entry(line, self.number)
            try:
                self._place(entry, leaf_hash(line))
                text = self._check_body(entry, body)
            except Fault as fault:
                place = Place(self.number, entry["stream"], entry["seq"])
                raise BadEntry(place, str(fault)) from None
        return entry, text

    def _check_body(self, entry: Fields, line: bytes | None) -> bytes:
        if line is None:
            raise Fault(f"has no line in {BODIES}")
        try:
            found = orjson.loads(line)
            body = None if found is None else rules.parse_body(found["salt"], found["body"])
            # An extra or repeated key would show a reader text that no digest covers.
            as_written = len(found or "") == 2 and orjson.dumps(found) == line.rstrip()
            if body and not as_written and len(json.loads(line, object_pairs_hook=list)) != 2:
                raise ValueError
        except (KeyError, TypeError, ValueError, AttributeError):
            raise Fault(f"has a malformed line in {BODIES}") from None
        rules.check_body(entry, body)
        if body is None:
            self.missing.setdefault(entry["stream"], array("Q")).append(entry["seq"])
            return b""
        if entry["type"] == ERASURE:
            for stream, numbers in rules.erased_by(body[1]).items():
                for seq in numbers:
                    self._excuse(stream, seq)
        return body[1]

    def _require_erasures(self) -> None:
        if self.missing:
            place = next(self._find(lambda each: self._position(each.stream, each.seq) is not None))
            raise BadEntry(place, rules.UNERASED)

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

    def _find(self, wanted: Callable[[Place], bool]) -> Iterator[Place]:
        for number, line in enumerate(self.archive.lines(ENTRIES), 1):
            entry = parse_entry(line, number)
            if wanted(place := Place(number, entry["stream"], entry["seq"])):
                yield place


class _Filtered(_Verification):
    def __init__(self, archive: Archive, seal: Seal) -> None:
        super().__init__(archive, seal)
        self.proofs = archive.lines(PROOFS)
        self.streams: set[str] = set()
        self.selection = Selection()

    def run(self) -> Verified:
        last, text = self._read()
        try:
            surplus = fill_gap(self.tree, next(self.proofs, b""), self.seal.size)
        except Fault:
            raise BadExport(f"The last line of {PROOFS} is missing or malformed.") from None
        if surplus or next(self.proofs, None) is not None:
            raise BadExport(f"{ENTRIES} ends after line {self.number}, and {PROOFS} goes on.")
        if self.tree.root() != self.seal.root:
            raise BadExport(
                "The entries and their proofs do not give the sealed root. A proof was changed, "
                "or an entry together with its proof."
            )
        description = self._recorded_filter(last, text)
        self._require_erasures()
        return Verified(self.seal, len(self.streams), self.erased, self.number, description)

    def _place(self, entry: Fields, leaf: bytes) -> None:
        if self.number > 1:
            # One behind, as the last entry holds the digest and cannot be part of it.
            self.selection.add(self.tree.size - 1)
        if fill_gap(self.tree, next(self.proofs, b""), self.seal.size) != leaf:
            raise Fault("is not the one that its proof covers")
        self.tree.append(leaf)
        self.streams.add(entry["stream"])

    def _recorded_filter(self, last: Fields, text: bytes) -> str:
        with suppress(KeyError, TypeError, ValueError):
            record = orjson.loads(text)
            if last["type"] == EXPORTED and record["selection"] == str(self.selection):
                return str(record["filter"])
        raise BadExport(
            "The last entry is not the record of exporting exactly these entries. "
            "Some were removed or added after the export was made."
        )


class _Full(_Verification):
    def __init__(self, archive: Archive, seal: Seal, since: Sequence[Seal]) -> None:
        super().__init__(archive, seal)
        self.since = since
        self.roots = {each.size: self.tree.root() for each in (seal, *since)}
        # Each stream's last hash and sequence number in one object, as there may be a million.
        self.heads: dict[str, bytes] = {}

    def run(self) -> Verified:
        self._read()
        if self.tree.size < self.seal.size:
            raise BadExport(
                f"The seal covers {self.seal.size} entries and the export ends after line "
                f"{self.tree.size}. What is missing was at the end of one or more streams."
            )
        self._check_roots()
        self._require_erasures()
        return Verified(self.seal, len(self.heads), self.erased, self.number)

    def _place(self, entry: Fields, leaf: bytes) -> None:
        stream, seq = entry["stream"], entry["seq"]
        head = self.heads.get(stream, b"")
        if not rules.follows(entry, int.from_bytes(head[HASH_BYTES:]), head[:HASH_BYTES]):
            before = next(self._find(lambda each: (each.stream, each.seq) == (stream, seq - 1)))
            raise BadEntry(
                before,
                f"does not have the hash that line {self.number} records for it as `prev`: "
                "it was changed, or that field was",
            )
        self.heads[stream] = leaf + seq.to_bytes(6)
        if self.number > self.seal.size:
            raise Fault(f"is beyond the {self.seal.size} entries that the seal covers")
        self.tree.append(leaf)
        if self.number in self.roots:
            self.roots[self.number] = self.tree.root()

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
