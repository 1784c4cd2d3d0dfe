"""Matching with `*`. Nothing here backtracks, so no pattern or text can make it slow."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

HOLE = "\0"  # Stands for text that is not known before the call runs.


class Fit(IntEnum):
    NO = 0
    MAYBE = 1
    YES = 2


def best(fits: Iterable[Fit]) -> Fit:
    return max(fits, default=Fit.NO)


def matches(pieces: Sequence[str], text: str) -> bool:
    """`pieces` is a pattern split at its stars."""
    first, last = pieces[0], pieces[-1]
    if len(pieces) == 1:
        return text == first
    place, end = len(first), len(text) - len(last)
    if place > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in pieces[1:-1]:
        if (place := text.find(piece, place, end)) < 0:
            return False
        place += len(piece)
    return True


def overlap(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether some text matches both patterns."""
    if len(one) == 1:
        return matches(other, one[0])
    if len(other) == 1:
        return matches(one, other[0])
    # Whatever one needs in its middle fits into a star of the other.
    starts = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))
