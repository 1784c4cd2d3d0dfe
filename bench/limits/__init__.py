"""Trials of the limits that the manual states. Their numbers are the manual's, not the code's."""

from collections.abc import Callable
from typing import NamedTuple

MIB = 2**20
Attempt = Callable[[int], object]  # Brings that much. Past the limit it raises `Refused`.


class Trial(NamedTuple):
    most: int
    attempt: Attempt


TRIALS: dict[str, Trial] = {}


def limit(name: str, most: int) -> Callable[[Attempt], Attempt]:
    def register(attempt: Attempt) -> Attempt:
        TRIALS[name] = Trial(most, attempt)
        return attempt

    return register


def filled(size: int, piece: str, before: str = "", after: str = "", pad: str = " ") -> str:
    """Exactly `size` characters. Each `@` in `piece` becomes a number that no other has."""
    room = size - len(before) - len(after)
    count = room // len(piece.replace("@", "0" * 7))
    pieces = (piece.replace("@", str(10**6 + size + n)) for n in range(count))
    return before + "".join(pieces).ljust(room, pad) + after
