"""Changes one rule or setting in a policy's YAML, and leaves every other character as it was.

Each function takes a tidy text that parses.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from approvals.policy.parse import VERDICTS

Value = str | list[str]
_BREAK = re.compile("[\n\x85\u2028\u2029]")  # All that the parser counts as the end of a line.


class _Source:
    """A text with its nodes, and their places in it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.root: Any = yaml.compose(text, Loader=yaml.CBaseLoader)
        self.rules_key, self.rules = _pair(self.root, "rules")
        self._lines = [0, *(found.end() for found in _BREAK.finditer(text))]

    def start(self, node: Any) -> int:
        return self._place(node.start_mark)

    def end(self, node: Any) -> int:
        """The parser ends a block where the next begins, beyond the comments between them."""
        if isinstance(node, yaml.CollectionNode) and not node.flow_style:
            last = node.value[-1]
            return self.end(last[1] if isinstance(node, yaml.MappingNode) else last)
        start = self.start(node)
        return start + len(self.text[start : self._place(node.end_mark)].rstrip())

    def line_start(self, place: int) -> int:
        return self.text.rfind("\n", 0, place) + 1

    def next_line(self, place: int) -> int:
        return self.text.index("\n", place) + 1

    def dash(self, rule: Any) -> int:
        """The start of the line that has the rule's dash."""
        line = self.line_start(self.start(rule))
        while line and not self.text[line : self.next_line(line)].lstrip().startswith("-"):
            line = self.line_start(line - 1)
        return line

    def put(self, start: int, end: int, new: str = "") -> str:
        return self.text[:start] + new + self.text[end:]

    def _place(self, mark: Any) -> int:
        return int(self._lines[mark.line] + mark.column)


def add_rule(text: str, fields: Mapping[str, str]) -> str:
    return _with_rules(_Source(text), [fields])


def _with_rules(source: _Source, new: Sequence[Mapping[str, str]]) -> str:
    rules = source.rules
    if rules.flow_style and (rules.value or source.root.flow_style):
        inner = (", ".join(f"{k}: {_written(v, True)}" for k, v in each.items()) for each in new)
        listed = ", ".join(f"{{{each}}}" for each in inner)
        place = source.end(rules.value[-1]) if rules.value else source.start(rules) + 1
        return source.put(place, place, f"{', ' * bool(rules.value)}{listed}")
    after = source.next_line(source.end(rules))
    column = source.rules_key.start_mark.column + 2
    indent = " " * (rules.start_mark.column if rules.value else column)
    items = (f"\n{indent}  ".join(f"{k}: {_written(v)}" for k, v in each.items()) for each in new)
    added = source.put(after, after, "".join(f"{indent}- {lines}\n" for lines in items))
    if rules.value:
        return added
    return added[: source.start(rules)].rstrip(" ") + added[source.end(rules) :]


def change_rule(text: str, place: int, fields: Mapping[str, str | None]) -> str:
    """Sets the keys in `fields`, and removes those that are None. A verdict replaces the old."""
    for key, value in fields.items():
        source = _Source(text)
        text = _set(source, source.rules.value[place], key, value)
    return text


def remove_rule(text: str, place: int) -> str:
    source = _Source(text)
    rules = source.rules.value
    if source.rules.flow_style:
        return _without(source, [(rule, rule) for rule in rules], place)
    text = source.put(source.dash(rules[place]), source.next_line(source.end(rules[place])))
    if len(rules) > 1:
        return text
    colon = text.index(":", source.end(source.rules_key)) + 1
    return f"{text[:colon]} []{text[colon:]}"


def replace_rules(text: str, places: Sequence[int], new: Sequence[Mapping[str, str]]) -> str:
    """Removes the rules at those places, which ascend, and adds others at the end."""
    source = _Source(_with_rules(_Source(text), new) if new else text)
    rules, kept, start = source.rules.value, [], 0
    # `remove_rule` takes the last one, since it knows how to leave an empty list.
    for place in places[:-1]:
        if source.rules.flow_style:
            first, after = source.start(rules[place]), source.start(rules[place + 1])
        else:
            first, after = source.dash(rules[place]), source.next_line(source.end(rules[place]))
        kept.append(source.text[start:first])
        start = after
    text = "".join(kept) + source.text[start:]
    return remove_rule(text, places[-1] - len(kept)) if places else text


def change_settings(text: str, fields: Mapping[str, Value | None]) -> str:
    for key, value in fields.items():
        source = _Source(text)
        text = _set(source, source.root, key, value)
    return text


def _set(source: _Source, mapping: Any, key: str, value: Value | None) -> str:
    pair = _pair(mapping, *(VERDICTS if key in VERDICTS else [key]))
    if value is None:
        return _unset(source, mapping, pair) if pair else source.text
    entry = f"{key}: {_written(value, mapping.flow_style)}"
    if pair:
        return source.put(source.start(pair[0]), source.end(pair[1]), entry)
    end = source.end(mapping.value[-1][1])
    if mapping.flow_style:
        return source.put(end, end, f", {entry}")
    # A setting goes first, where it cannot get between the rules and one that is added later.
    first = mapping.value[0][0]
    top = mapping is source.root
    place = source.line_start(source.start(first)) if top else source.next_line(end)
    return source.put(place, place, f"{' ' * first.start_mark.column}{entry}\n")


def _unset(source: _Source, mapping: Any, pair: Any) -> str:
    start = source.start(pair[0])
    line = source.line_start(start)
    if mapping.flow_style or source.text[line:start].strip():  # It shares its line with the dash.
        return _without(source, mapping.value, mapping.value.index(pair))
    return source.put(line, source.next_line(source.end(pair[1])))


def _without(source: _Source, spans: list[Any], place: int) -> str:
    """Each span is an item's first and last node. One separator goes with the item."""
    first, last = spans[place]
    if place + 1 < len(spans):
        return source.put(source.start(first), source.start(spans[place + 1][0]))
    if place:
        return source.put(source.end(spans[place - 1][1]), source.end(last))
    return source.put(source.start(source.rules), source.end(source.rules), "[]")


def _pair(mapping: Any, *keys: str) -> Any:
    return next((pair for pair in mapping.value if pair[0].value.strip().lower() in keys), None)


def _written(value: Value, in_brackets: bool = False) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_written(each, True) for each in value)}]"
    plain = r"\w(?:[^#:,?\[\]{}]*\w)?" if in_brackets else r"\w(?:[^#:]*[^#:\s])?"
    if value.isprintable() and re.fullmatch(plain, value):
        return value
    style = "'" if value.isprintable() and '"' in value else '"'
    return yaml.dump(value, default_style=style, allow_unicode=True, width=2**30).rstrip("\n")
