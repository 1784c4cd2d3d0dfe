"""What a valid condition reads and compares. The CEL library exposes no syntax tree."""

import re
from collections.abc import Iterator
from typing import NamedTuple

Path = tuple[str | int, ...]

_TEXT_OR_COMMENT = re.compile(
    r"""//[^\n]*|\b[rR](\"\"\"|'''|["']).*?\1|(\"\"\"|'''|["'])(?:\\.|[^\\])*?\2""", re.DOTALL
)
_STEP = re.compile(r"""\s*\.\s*(\w+)\b(?!\s*\()|\s*\[\s*(?:"([^"\\]*)"|'([^'\\]*)'|(\d+))\s*\]""")
_NAME = re.compile(r"(?<![\w.])(args|facts|origins|tool|effect|flow|root)\b")
_LITERAL = r"""(?:"[^"\\]*"|'[^'\\]*'|-?\d+(?:\.\d+)?|true|false)"""
_ENDS = r"(?=\s*(?:$|&&|\|\||[)?]))"
_COMPARED_AFTER = re.compile(rf"\s*(?:[=!]=\s*({_LITERAL})|in\s*\[([^\[\]()]*)\]){_ENDS}")
_COMPARED_BEFORE = re.compile(rf"(?:^|&&|\|\||\()\s*({_LITERAL})\s*[=!]=\s*$")
_STARTS = re.compile(r"(?:^|&&|\|\||\()\s*$")
_IN_HAS = re.compile(r"\bhas\s*\(\s*$")
_KEY_TEST = re.compile(r"""["'](\w+)["']\s+in\s+$""")


class Mention(NamedTuple):
    name: str  # One of the names that a condition can read.
    path: Path
    tested: bool  # It only asks whether this is there.
    equals: list[str]  # The literals that it is compared with, as written.

    def __str__(self) -> str:
        return self.name + "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in self.path)


def mentions(source: str) -> Iterator[Mention]:
    for found in _NAME.finditer(_code(source)):
        path: list[str | int] = []
        before, end = source[: found.start()], found.end()
        while step := _STEP.match(source, end):
            path.append(int(step[4]) if step[4] else step[1] or step[2] or step[3] or "")
            end = step.end()
        # An argument's origins are a list, where `in` looks for an item and not for a key.
        if (key := _KEY_TEST.search(before)) and not (found[1] == "origins" and path):
            yield Mention(found[1], (*path, key[1]), True, [])
        else:
            equals = _equals(before, source[end:])
            yield Mention(found[1], tuple(path), bool(_IN_HAS.search(before)), equals)


def _equals(before: str, after: str) -> list[str]:
    if _STARTS.search(before) and (found := _COMPARED_AFTER.match(after)):
        return re.findall(_LITERAL, found[1] or found[2])
    if re.match(_ENDS, after) and (found := _COMPARED_BEFORE.search(before)):
        return [found[1]]
    return []


def clauses(source: str) -> Iterator[str]:
    """The operands of && and ||, because either may hide an error in its other side."""
    source = source.strip()
    code, depth, start, groups = _code(source), 0, 0, 0
    for mark in re.finditer(r"&&|\|\||[()\[\]{}]", code):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        groups += depth == 0
        if depth == 0 and len(mark[0]) == 2:
            yield from clauses(source[start : mark.start()])
            start = mark.end()
    if start:
        yield from clauses(source[start:])
    elif groups == 1 and (inner := re.fullmatch(r"[!\s]*\((.*)\)", code, re.DOTALL)):
        yield from clauses(source[slice(*inner.span(1))])
    else:
        yield source


def _code(source: str) -> str:
    """Blanks out text and comments, keeping every position."""
    return _TEXT_OR_COMMENT.sub(lambda found: " " * len(found[0]), source)
