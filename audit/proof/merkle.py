"""RFC 6962 Merkle trees. Indexes start at zero, and nothing here stores anything."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from hashlib import sha256

from audit.errors import Invalid

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()

# Given (level, index), the root of the 2**level leaves that start at leaf index * 2**level.
Subtree = Callable[[int, int], bytes]


class BadProof(Invalid):
    code = "bad_proof"


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\0" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Frontier:
    """A tree's largest full subtrees, left to right: enough to extend it and to find its root."""

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size = size
        self.hashes = list(hashes)

    @classmethod
    def load(cls, size: int, subtree: Subtree) -> "Frontier":
        return cls(size, (subtree(*place) for place in cover(0, size)))

    def append(self, leaf: bytes, level: int = 0) -> list[bytes]:
        """Returns the roots of the full subtrees that end with this leaf, by level.

        With `level`, `leaf` is the root of 2**level leaves, and that number must divide the size.
        """
        completed = [leaf]
        carry = self.size >> level
        while carry & 1:
            leaf = node_hash(self.hashes.pop(), leaf)
            completed.append(leaf)
            carry >>= 1
        self.hashes.append(leaf)
        self.size += 1 << level
        return completed

    def root(self) -> bytes:
        return _join(self.hashes)


def root_of(leaves: Iterable[bytes]) -> bytes:
    tree = Frontier()
    for leaf in leaves:
        tree.append(leaf)
    return tree.root()


def inclusion_proof(index: int, size: int, subtree: Subtree) -> list[bytes]:
    return [_range_root(span, subtree) for span in _siblings(index, size)]


def verify_inclusion(
    index: int, size: int, leaf: bytes, proof: Sequence[bytes], root: bytes
) -> None:
    spans = _siblings(index, size)
    _require_hashes([leaf, *proof], len(spans) + 1)
    for span, sibling in zip(spans, proof, strict=True):
        leaf = node_hash(sibling, leaf) if span.start < index else node_hash(leaf, sibling)
    if leaf != root:
        raise BadProof(f"The proof does not lead from leaf {index} to the root.")


def consistency_proof(old_size: int, size: int, subtree: Subtree) -> list[bytes]:
    shared, spans = _consistency_path(old_size, size)
    # A proof leaves out the old root, which the verifier has.
    return [_range_root(span, subtree) for span in ([shared, *spans] if shared.start else spans)]


def verify_consistency(
    old_size: int, size: int, proof: Sequence[bytes], old_root: bytes, root: bytes
) -> None:
    shared, spans = _consistency_path(old_size, size)
    _require_hashes(proof, len(spans) + bool(shared.start))
    old, *siblings = proof if shared.start else [old_root, *proof]
    new = old
    for span, sibling in zip(spans, siblings, strict=True):
        if span.start < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    if (old, new) != (old_root, root):
        raise BadProof(f"The tree of {size} leaves does not extend the tree of {old_size}.")


def _descend(index: int, size: int) -> Iterator[tuple[range, range]]:
    """The leaves under each node from below the root down to a leaf, and under its sibling."""
    start, stop = 0, size
    while stop - start > 1:
        middle = start + (1 << ((stop - start - 1).bit_length() - 1))
        left, right = range(start, middle), range(middle, stop)
        node, sibling = (left, right) if index < middle else (right, left)
        yield node, sibling
        start, stop = node.start, node.stop


def _siblings(index: int, size: int) -> list[range]:
    if not 0 <= index < size:
        raise BadProof(f"A tree of {size} leaves has no leaf {index}.")
    return [sibling for _, sibling in _descend(index, size)][::-1]


def _consistency_path(old_size: int, size: int) -> tuple[range, list[range]]:
    """The highest node that ends where the old tree does, and the siblings from there upwards."""
    if not 0 < old_size <= size:
        raise BadProof(f"No proof leads from a tree of {old_size} leaves to one of {size}.")
    shared, siblings = range(size), []
    path = _descend(old_size - 1, size)
    while shared.stop != old_size:
        shared, sibling = next(path)
        siblings.append(sibling)
    return shared, siblings[::-1]


def cover(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The full subtrees that make up a range of leaves, largest possible, as (level, index)."""
    while start < stop:
        room = stop - start
        level = min(room, start & -start or room).bit_length() - 1
        yield level, start >> level
        start += 1 << level


def _range_root(span: range, subtree: Subtree) -> bytes:
    return _join([subtree(*place) for place in cover(span.start, span.stop)])


def _join(hashes: Sequence[bytes]) -> bytes:
    if not hashes:
        return EMPTY_ROOT
    return reduce(lambda right, left: node_hash(left, right), reversed(hashes))


def _require_hashes(hashes: Sequence[bytes], count: int) -> None:
    if len(hashes) != count:
        raise BadProof("The proof has the wrong number of hashes for its place in the tree.")
    if any(len(each) != HASH_BYTES for each in hashes):
        raise BadProof(f"Every hash must be {HASH_BYTES} bytes long.")
