"""The inclusion proofs of a filtered export, which share every hash (docs/proof.md).

Each line gives an entry's index and the roots of the full subtrees that were left out before it.
With the entries, these tile the tree from left to right, so one pass gives its root.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

import orjson

from audit.proof.entries import Fault
from audit.proof.merkle import HASH_BYTES, Frontier, Subtree, cover

EXPORTED = "log.exported"


def proof_lines(indexes: Iterable[int], size: int, subtree: Subtree) -> Iterator[bytes]:
    """`indexes` must rise. A last line, at the index `size`, covers the rest of the tree."""

    def line(start: int, index: int) -> bytes:
        proof = {"index": index, "before": [_text(subtree(*each)) for each in cover(start, index)]}
        if index < size:
            # The root needs no leaf hash. It is here so that a changed entry can be named.
            proof["leaf"] = _text(subtree(0, index))
        return orjson.dumps(proof, option=orjson.OPT_APPEND_NEWLINE)

    start = 0
    for index in indexes:
        yield line(start, index)
        start = index + 1
    yield line(start, size)


def fill_gap(tree: Frontier, line: bytes, size: int) -> bytes | None:
    """Grows the tree up to the line's index, and returns the leaf hash that belongs there."""
    try:
        proof = orjson.loads(line)
        index = proof["index"]
        if type(index) is not int or not tree.size <= index <= size:
            raise ValueError
        for (level, _), text in zip(cover(tree.size, index), proof["before"], strict=True):
            tree.append(_hash(text), level)
        return _hash(proof["leaf"]) if index < size else None
    except (KeyError, TypeError, ValueError):
        raise Fault("has a proof that is malformed or out of place") from None


class Selection:
    """A digest of indexes. It is sealed with the export, so that no line can be dropped later."""

    def __init__(self, indexes: Iterable[int] = ()) -> None:
        self._digest = sha256()
        for index in indexes:
            self.add(index)

    def add(self, index: int) -> None:
        self._digest.update(b"%d\n" % index)

    def __str__(self) -> str:
        return self._digest.hexdigest()


def _text(value: bytes) -> str:
    return b64encode(value).decode()


def _hash(text: Any) -> bytes:
    value = b64decode(text, validate=True)
    if len(value) != HASH_BYTES:
        raise ValueError
    return value
