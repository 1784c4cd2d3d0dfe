"""What differs between two texts of one layer, as rules and as lines."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from approvals.policy.rules import Layer, Rule


class RuleChange(NamedTuple):
    before: Rule | None  # None: added.
    after: Rule | None  # None: removed.


class Line(NamedTuple):
    kind: str  # "added", "removed" or "same".
    before: int | None
    after: int | None
    text: str


def meaning(rule: Rule) -> tuple[object, ...]:
    """All of a rule but its place."""
    return tuple(getattr(rule, name) for name in Rule.model_fields if name not in ("id", "line"))


# What a removed and an added rule must share to count as one changed rule, the likeliest first.
_LIKENESSES: list[Callable[[Rule], Hashable]] = [
    lambda rule: (rule.key, rule.verdict, rule.when, rule.sum, rule.unless_after),
    lambda rule: (rule.key, rule.verdict, rule.over is None, rule.unless_after),
    lambda rule: (rule.key, rule.when),
    lambda rule: (rule.key, rule.verdict),
]


def rule_changes(old: Layer, new: Layer) -> list[RuleChange]:
    """Moving a rule changes nothing."""
    removed, added = _only_in(old.rules, new.rules), _only_in(new.rules, old.rules)
    earlier: dict[str, Rule] = {}
    for likeness in _LIKENESSES:
        waiting: dict[Hashable, deque[Rule]] = defaultdict(deque)
        for rule in removed.values():
            waiting[likeness(rule)].append(rule)
        for rule in added.values():
            if rule.id not in earlier and (alike := waiting[likeness(rule)]):
                earlier[rule.id] = removed.pop(alike.popleft().id)
    changes = [RuleChange(earlier.get(rule.id), rule) for rule in added.values()]
    return changes + [RuleChange(rule, None) for rule in removed.values()]


def _only_in(rules: Sequence[Rule], others: Sequence[Rule]) -> dict[str, Rule]:
    spare = Counter(map(meaning, others))
    found = {}
    for rule in rules:
        spare[key := meaning(rule)] -= 1
        if spare[key] < 0:
            found[rule.id] = rule
    return found


def line_changes(old: str, new: str) -> list[list[Line]]:
    """Each run of changed lines, with three lines around it."""
    before, after = (re.findall(r"(.*)\n", text) for text in (old, new))

    def lines(tag: str, start: int, end: int, first: int, last: int) -> Iterator[Line]:
        if tag == "equal":
            yield from (
                Line("same", n + 1, n + 1 + first - start, before[n]) for n in range(start, end)
            )
        else:
            yield from (Line("removed", n + 1, None, before[n]) for n in range(start, end))
            yield from (Line("added", None, n + 1, after[n]) for n in range(first, last))

    groups = SequenceMatcher(None, before, after).get_grouped_opcodes()
    return [[line for opcode in group for line in lines(*opcode)] for group in groups]
