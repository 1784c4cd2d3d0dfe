"""How a result differs from what was there before: field by field, and text word by word."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from approvals.inbox.wording import label_of
from audit.values import Json, canonical

# Matching takes quadratic time. Past this, whole lines are matched, and then nothing is.
MAX_PIECES = 2000
_WORDS = re.compile(r"\s*(?:\d+(?:[.,]\d+)+|[^\W\u2e80-\u9fff]+|\S)|\s+")
_NONE = object()


class Piece(NamedTuple):
    fate: str  # kept, removed or added.
    text: str


class Field(NamedTuple):
    label: str  # Empty for the whole value.
    before: list[Json]  # Empty if there was no such field,
    after: list[Json]  # or if there is none now.
    words: list[Piece]  # If both are text.


def fields(before: Json, after: Json) -> list[Field]:
    return list(_fields((), before, after))


def words(before: str, after: str) -> list[Piece]:
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    pieces = [
        Piece("kept", "".join(old[:start])),
        *_matched(old[start : len(old) - end], new[start : len(new) - end]),
        Piece("kept", "".join(old[len(old) - end :])),
    ]
    return [piece for piece in pieces if piece.text]


def _shared(old: list[str], new: list[str]) -> int:
    """How many pieces both begin with."""
    differing = (n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _matched(old: list[str], new: list[str]) -> Iterator[Piece]:
    if max(len(old), len(new)) > MAX_PIECES:
        old, new = ("".join(each).splitlines(keepends=True) for each in (old, new))
    if max(len(old), len(new)) > MAX_PIECES:
        old, new = ["".join(old)], ["".join(new)]
    for change, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        yield Piece("kept" if change == "equal" else "removed", "".join(old[old_from:old_to]))
        if change != "equal":
            yield Piece("added", "".join(new[new_from:new_to]))


def _fields(path: tuple[str, ...], before: Json, after: Json) -> Iterator[Field]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _fields(
                (*path, label_of(key)), before.get(key, _NONE), after.get(key, _NONE)
            )
    elif isinstance(before, list) and isinstance(after, list):
        for number, pair in enumerate(zip_longest(before, after, fillvalue=_NONE), 1):
            yield from _fields((*path, str(number)), *pair)
    elif before is _NONE or after is _NONE or canonical(before) != canonical(after):
        old, new = ([] if each is _NONE else [each] for each in (before, after))
        texts = isinstance(before, str) and isinstance(after, str)
        # A single word, such as an amount, reads better as before and after.
        prose = texts and (not path or len(f"{before} {after}".split()) > 2)
        yield Field(" / ".join(path), old, new, words(before, after) if prose else [])
