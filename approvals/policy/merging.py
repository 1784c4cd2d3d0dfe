"""Merges two changes to one policy, rule by rule.

A merge by lines could hang one person's new line on the neighbour of a rule that the other removed.
"""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from typing import NamedTuple

from approvals.policy.parse import parse
from approvals.policy.rules import ORGANISATION
from audit.errors import Invalid

_ITEM = re.compile(r"[ \t]*-\s")
_NO_RULES = re.compile(r"^(rules:) *\[ *\]", re.MULTILINE)
_RULES = re.compile(r"^(rules:)(?=[ \t]*(?:#.*)?$)(?!.*\n(?:\s*+#.*\n)*+\s*[-\[])", re.MULTILINE)


class Clash(NamedTuple):
    """A part that both changed, in different ways."""

    theirs: str
    mine: str


class Merged(NamedTuple):
    text: str
    clashes: list[Clash]


class _Side:
    """What one person made of each part of the base, and what they added before each."""

    def __init__(self, base: list[str], text: str) -> None:
        self.became = list(base)
        self.added: dict[int, list[str]] = defaultdict(list)
        parts = _parts(text)
        for tag, start, end, first, last in SequenceMatcher(None, base, parts).get_opcodes():
            if tag != "equal":
                self._pair(start, base[start:end], parts[first:last])

    def _pair(self, offset: int, old: list[str], new: list[str]) -> None:
        """A changed rule is known by its first line, or failing that by its place."""
        openings = ([re.split("[#\n]", part)[0].strip() for part in side] for side in (old, new))
        matcher = SequenceMatcher(None, next(openings), next(openings))
        for _, start, end, first, last in matcher.get_opcodes():
            found, room = new[first:last], end - start
            self.became[offset + start : offset + end] = (found + [""] * room)[:room]
            self.added[offset + end] += found[room:]


def merge(base: str, theirs: str, mine: str, keep_mine: bool = True) -> Merged:
    """`keep_mine` says whose side of each clash goes into the text."""
    if theirs in (base, mine):
        return Merged(mine, [])
    if mine == base:
        return Merged(theirs, [])
    parts = _parts(base)
    they, me = _Side(parts, theirs), _Side(parts, mine)

    def additions(place: int) -> list[str]:
        # Both may add at one place, because the order of rules means nothing.
        known = set(they.added[place])
        return they.added[place] + [part for part in me.added[place] if part not in known]

    merged, clashes = additions(0), []
    for place, (old, their, my) in enumerate(zip(parts, they.became, me.became, strict=True), 1):
        if clash := len({old, their, my}) == 3:
            clashes.append(Clash(their, my))
        merged += [their if my == old or (clash and not keep_mine) else my, *additions(place)]
    text = _RULES.sub(r"\1 []", "".join(merged))
    if not _valid(text) and _valid(theirs) and _valid(mine):
        return Merged(mine if keep_mine else theirs, [Clash(theirs, mine)])
    return Merged(text, clashes)


def _parts(text: str) -> list[str]:
    """Each rule and each setting with all its lines, and the lines between them."""
    parts: list[list[str]] = []
    between: list[str] = []
    # Opened, so that two people can each add a layer's first rule.
    for line in re.findall(r".*\n|.+", _NO_RULES.sub(r"\1", text)):
        if not line.strip() or line.lstrip().startswith("#"):
            between.append(line)
            continue
        if parts and line[0] in " \t" and not _ITEM.match(line):
            parts[-1] += [*between, line]
        else:
            parts += [[each] for each in (*between, line)]
        between = []
    return ["".join(part) for part in parts] + between


def _valid(text: str) -> bool:
    try:
        parse(text, ORGANISATION)
    except Invalid:
        return False
    return True
