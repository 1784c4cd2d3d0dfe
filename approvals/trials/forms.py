"""The tester's form. Its fields follow the chosen tool and the rules that cover it."""

from collections.abc import Mapping, Sequence
from typing import Any

from django import forms
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from approvals.catalog import ToolSpec
from approvals.control import Control
from approvals.inbox.fields import ValueField
from approvals.policy import faults
from approvals.policy.rules import Rule, flow_of
from approvals.trials import outside, reach, tester
from approvals.trials.reading import mentions
from approvals.trials.shapes import UNKNOWN, Shape, shape_of
from audit.errors import Invalid
from audit.pages.text import as_json
from audit.values import Json

INSIDE = " > "
Tools = Mapping[str, ToolSpec | outside.OutsideTool]


def offered(states: Sequence[Control]) -> dict[str, tuple[reach.Way, Tools]]:
    rules = (rule for state in states for layer in state.policy.layers for rule in layer.rules)
    ways: dict[reach.Way, Tools] = {**reach.ways()}
    ways.setdefault(outside.WAY, outside.offered(rules))
    return {INSIDE.join(way): (way, tools) for way, tools in ways.items() if tools}


class TesterForm(forms.Form):
    def __init__(self, layer: str, states: Sequence[Control], posted: Mapping[str, str]) -> None:
        """Needs a flow with a tool. A choice that is not on offer becomes the first that is."""
        ways = offered(states)
        flow = posted.get("flow", "")
        if flow not in ways:
            flow = max(ways, key=lambda name: _interest(layer, *ways[name]))
        self.way, tools = ways[flow]
        self.tool = tools.get(posted.get("tool", "")) or max(tools.values(), key=_gravity)
        chosen = {"flow": flow, "tool": self.tool.name}
        super().__init__({**posted, **chosen}, auto_id="tester-%s")
        for name, label, choices in (("flow", _("Flow"), ways), ("tool", _("Tool"), tools)):
            self.fields[name] = forms.ChoiceField(
                label=label, choices=[(each, each) for each in choices]
            )
        rules = [r for state in states for r in state.policy.rules_for(self.tool.name, self.way)]
        self.shapes = {f"args.{name}": shape for name, shape in shape_of(self.tool).fields.items()}
        if self.tool.preview:
            self.shapes |= dict.fromkeys(_facts_in(rules), UNKNOWN)
        for name, shape in self.shapes.items():
            self.fields[name] = _field(name, shape)
        self._add_origins(rules)
        self._add_past(rules)
        if isinstance(self.tool, outside.OutsideTool):
            for name, label in (("cwd", _("Project folder")), ("home", _("Home folder"))):
                self.fields[f"context.{name}"] = forms.CharField(
                    label=label,
                    required=False,
                    widget=forms.TextInput({"placeholder": outside.CONTEXT[name]}),
                )

    def _add_origins(self, rules: Sequence[Rule]) -> None:
        read = {m.path[:1] for r in rules for m in mentions(r.when or "") if m.name == "origins"}
        for name in shape_of(self.tool).fields:
            if read & {(), (name,)}:
                self.fields[f"origins.{name}"] = forms.CharField(
                    label=_("Origins of %(name)s") % {"name": name},
                    required=False,
                    help_text=_("Names, with commas between them. Empty means unknown."),
                )

    def _add_past(self, rules: Sequence[Rule]) -> None:
        for tool in sorted({rule.unless_after for rule in rules if rule.unless_after}):
            self.fields[f"after.{tool}"] = forms.ChoiceField(
                label=_("Earlier %(tool)s") % {"tool": tool},
                choices=[
                    ("", _("Has not run")),
                    ("returned", _("Has returned, for the same values")),
                ],
                required=False,
            )
        if any(rule.over is not None for rule in rules):
            self.fields["earlier_calls"] = forms.IntegerField(
                label=_("Earlier calls"),
                min_value=0,
                max_value=tester.MAX_REPEATS,
                required=False,
                help_text=_("Just like this one, on top of what limits have counted so far."),
            )

    def inputs(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in ("flow", "tool")]

    def clean(self) -> dict[str, Any]:
        for name, shape in self.shapes.items():
            text = self.cleaned_data.pop(name)
            try:
                if text:
                    self.cleaned_data[name] = tester.typed(text, shape)
            except Invalid as error:
                self.add_error(name, str(error))
        if not self.errors:
            try:
                self.tool.final_arguments(self._given("args."))
            except Invalid as error:
                place, colon, cause = str(error).partition(": ")
                known = colon and f"args.{place}" in self.fields and "; " not in cause
                self.add_error(
                    *((f"args.{place}", faults.cause_of(cause)) if known else (None, str(error)))
                )
        return self.cleaned_data

    def supposed(self) -> tester.Supposed:
        after = [tool for tool, returned in self._given("after.").items() if returned]
        values = (self._given("args."), self._given("facts."))
        repeats = self.cleaned_data.get("earlier_calls") or 0
        typed = self._given("origins.").items()
        origins = {name: text.replace(",", " ").split() for name, text in typed if text.strip(", ")}
        context = {name: text for name, text in self._given("context.").items() if text}
        return tester.Supposed(self.way, self.tool, *values, after, repeats, origins, context)

    def _given(self, prefix: str) -> dict[str, Json]:
        given = self.cleaned_data.items()
        return {name.removeprefix(prefix): v for name, v in given if name.startswith(prefix)}


def _gravity(tool: ToolSpec | outside.OutsideTool) -> int:
    return [*type(tool.effect)].index(tool.effect)


def _interest(layer: str, way: reach.Way, tools: Tools) -> tuple[bool, int]:
    return flow_of(layer) in way, max(map(_gravity, tools.values()))


def _facts_in(rules: Sequence[Rule]) -> list[str]:
    read = {f"{m.name}.{m.path[0]}" for rule in rules for m in mentions(rule.when or "") if m.path}
    read |= {name for rule in rules for name in (rule.sum, rule.per) if name}
    return sorted(name for name in read if name.startswith("facts."))


def _field(name: str, shape: Shape) -> ValueField:
    source, key = name.split(".", 1)
    if source == "facts":
        return ValueField(
            key, "text", "", _("A fact of the preview: true, false, a number or text.")
        )
    if shape.kind in ("array", "object"):
        example = " ".join(as_json(shape.example()).split())
        return ValueField(key, "json", "", _("As JSON, like %(example)s") % {"example": example})
    hint = (
        _("One of %(names)s") % {"names": ", ".join(map(str, shape.choices))}
        if shape.choices
        else shape.words
    )
    hint = capfirst(hint)
    return ValueField(
        key, "text", "", _("%(hint)s, or null.") % {"hint": hint} if shape.nullable else f"{hint}."
    )
