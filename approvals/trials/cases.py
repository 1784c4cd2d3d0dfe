"""Written calls with the verdicts that a policy should give them (docs/policy-checks.md)."""

from collections.abc import Iterable
from typing import NamedTuple

import yaml

from approvals.catalog import ToolSpec
from approvals.control import Control
from approvals.policy.parse import Fault, Fields, compose, fault, fields_of, line_of, text_of
from approvals.policy.patterns.paths import Place
from approvals.trials import outside, reach, tester
from approvals.trials.outside import OutsideTool
from approvals.trials.shapes import UNKNOWN, Shape, shape_of
from approvals.trials.tester import Supposed, Trial
from approvals.words import Verdict
from audit.errors import Invalid
from audit.values import Json

REQUIRED = ["tool", "expect"]
KEYS = [
    *(*REQUIRED, "name", "flow", "args", "facts", "origins", "context"),
    *("after", "earlier_calls", "reviewers", "quorum"),
]


class Case(NamedTuple):
    line: int
    name: str
    supposed: Supposed
    expect: Verdict
    reviewers: str | None
    quorum: int | None

    def failure(self, state: Control) -> str | None:
        found = tester.trial(state, self.supposed)
        if found.ruling.verdict is self.expect and self._asks_as_expected(found):
            return None
        expected = [self.expect, self.quorum, self.reviewers and f"from {self.reviewers}"]
        got = [found.ruling.verdict, found.reviewers]
        why = " ".join(
            f"{ground.rule}: {said or ground.reason}"
            + " It could not be evaluated." * ground.unevaluated
            for ground, said in found.deciding
        )
        return f"expected {_joined(expected)}, got {_joined(got)}. {why}"

    def _asks_as_expected(self, found: Trial) -> bool:
        needs = found.ruling.needs
        needed = needs.get(self.reviewers) if self.reviewers else max(needs.values())
        return needed is not None and self.quorum in (None, needed)


def _joined(words: Iterable[object]) -> str:
    return " ".join(str(word) for word in words if word)


def read(text: str) -> list[Case]:
    """Raises the first `Fault`."""
    root = compose(text)
    listed = root and _fields(root, ["cases"]).get("cases")
    if not isinstance(listed, yaml.SequenceNode) or not listed.value:
        raise Fault(1, "expected `cases:`, and below it a dash before each case.")
    return [_case(node) for node in listed.value]


def _fields(node: yaml.Node, known: list[str]) -> Fields:
    faults: list[Fault] = []
    fields = fields_of(node, known, faults)
    if faults:
        raise faults[0]
    return fields


def _case(node: yaml.Node) -> Case:
    fields = _fields(node, KEYS)
    if missing := [key for key in REQUIRED if key not in fields]:
        raise fault(node, f"a case needs `{missing[0]}`.")
    expect = text_of(fields["expect"]).strip().lower()
    if expect not in [*Verdict]:
        raise fault(fields["expect"], "expect: write deny, ask or allow.")
    if expect != Verdict.ASK and fields.keys() & {"reviewers", "quorum"}:
        raise fault(node, "`reviewers` and `quorum` belong only beside `expect: ask`.")
    supposed = _supposed(node, fields)
    name = text_of(fields["name"]) if "name" in fields else supposed.tool.name
    group = text_of(fields["reviewers"]).strip().lower() if "reviewers" in fields else None
    return Case(line_of(node), name, supposed, Verdict(expect), group, _count(fields, "quorum"))


def _supposed(node: yaml.Node, fields: Fields) -> Supposed:
    tool = _tool(fields["tool"])
    given = {"args": _open_shape(tool), "facts": UNKNOWN}
    args, facts = (_mapping(fields[k], shape) if k in fields else {} for k, shape in given.items())
    try:
        tool.final_arguments(args)
    except Invalid as error:
        raise fault(fields.get("args", node), str(error)) from None
    if facts and not tool.preview:
        raise fault(fields["facts"], f"{tool.name} has no preview, and so no facts.")
    names = [_tool(each).name for each in _listed(fields.get("after"))]
    named = _fields(fields["origins"], [*shape_of(tool).fields]) if "origins" in fields else {}
    origins = {name: [*map(text_of, _listed(each))] for name, each in named.items()}
    way = _way(node, fields.get("flow"), tool)
    folders = _fields(fields["context"], [*Place._fields]) if "context" in fields else {}
    context = {name: text_of(each) for name, each in folders.items()}
    repeats = _count(fields, "earlier_calls") or 0
    return Supposed(way, tool, args, facts, names, repeats, origins, context)


def _open_shape(tool: ToolSpec | OutsideTool) -> Shape:
    """An outside tool takes more arguments than are known here."""
    return UNKNOWN if isinstance(tool, OutsideTool) else shape_of(tool)


def _listed(node: yaml.Node | None) -> list[yaml.Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else [*filter(None, [node])]


def _tool(node: yaml.Node) -> ToolSpec | OutsideTool:
    name = text_of(node).strip()
    if tool := reach.tools().get(name.casefold()) or outside.named(name):
        return tool
    raise fault(node, f"no tool named `{name}` is loaded. Is OVERSIGHT_FLOWS set?")


def _way(case: yaml.Node, flow: yaml.Node | None, tool: ToolSpec | OutsideTool) -> reach.Way:
    """Outer flows may be left out, as long as only one way ends like this."""
    if isinstance(tool, OutsideTool):
        return (text_of(flow).strip(),) if flow else outside.WAY
    ways = reach.ways()
    if flow:
        end = tuple(name.strip() for name in text_of(flow).split(">"))
        found = [end] if end in ways else [way for way in ways if way[-len(end) :] == end]
    else:
        found = [way for way, tools in ways.items() if tool.name in tools]
    if len(found) != 1:
        offered = ", ".join(" > ".join(way) for way in found or ways)
        raise fault(flow or case, f"`flow` must be one of: {offered}.")
    return found[0]


def _count(fields: Fields, key: str) -> int | None:
    if key not in fields:
        return None
    text = text_of(fields[key]).strip()
    if not (text.isdecimal() and len(text) < 9 and int(text) <= tester.MAX_REPEATS):
        raise fault(fields[key], f"{key}: write a whole number up to {tester.MAX_REPEATS}.")
    return int(text)


def _mapping(node: yaml.Node, shape: Shape) -> dict[str, Json]:
    if not isinstance(node, yaml.MappingNode):
        raise fault(node, "expected `name: value` here.")
    values: dict[str, Json] = {}
    for key, value in node.value:
        name = text_of(key)
        if name in values:
            raise fault(key, f"`{name}` is given twice.")
        if node.flow_style and name[:1].isdigit() and value.value == "":
            raise fault(key, "a comma ends a value here. Write numbers like 2000 or 2.5.")
        # Validation would drop a misspelt field of a model without a word.
        if (part := shape.part(name)) is None and shape.fields:
            raise fault(key, f"unknown name `{name}`. There are {', '.join(shape.fields)}.")
        values[name] = _value(value, part or UNKNOWN)
    return values


def _value(node: yaml.Node, shape: Shape) -> Json:
    """The tool's types say what a word means, so that `007` and `no` can stay text."""
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, shape)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, shape.part(0) or UNKNOWN) for item in node.value]
    assert isinstance(node, yaml.ScalarNode)
    if node.style:  # In quotes.
        return node.value
    if node.value.lower() in ("", "~", "null"):
        return None
    try:
        return tester.typed(node.value, shape)
    except Invalid as error:
        raise fault(node, str(error)) from None
