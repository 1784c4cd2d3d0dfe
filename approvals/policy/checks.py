"""What is wrong with a policy, or probably not meant, before it is published."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from django.db.models import Count
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from approvals import catalog, control, outside
from approvals.models import User
from approvals.policy import conditions
from approvals.policy.outside import EFFECTS
from approvals.policy.parse import read
from approvals.policy.patterns.syntax import MCP, Pattern, pattern_of
from approvals.policy.rules import ANY_TOOL, CHECKPOINTS, Layer, Rule, flow_of
from approvals.trials import fitting, reach
from approvals.trials.fitting import Remark, Target
from approvals.trials.reading import mentions
from approvals.words import Effect, Kind, Verdict
from audit.errors import TooLarge

_STRICTEST_FIRST = [*Verdict]
_WORDING = {"id", "line", "reason", "tool", "imported"}


class Finding(NamedTuple):
    line: int
    severity: Literal["error", "warning"]
    message: str


def findings(text: str, layer: str, database: bool = True) -> list[Finding]:
    """In the order of their lines. The database adds the other layers and the reviewers."""
    try:
        reading = read(text, layer)
    except TooLarge as error:
        return [Finding(1, "error", str(error))]
    found = [Finding(fault.line, "error", fault.cause) for fault in reading.faults]
    flow = flow_of(layer)
    flows = {*outside.BUILT_IN, *(outside.with_flows() if database else catalog.flows)}
    if flow and flow not in flows:
        found.append(Finding(1, "warning", _no_flow(flow)))
    others = [e for e in control.current().policy.layers if e.name != layer] if database else []
    checker = _Checker(reading.layer, others, _reviewers() if database else None, flows)
    for rule in reading.layer.rules:
        for key, message, severity in dict.fromkeys(checker.remarks(rule)):
            found.append(Finding(reading.lines[rule.id].get(key, rule.line), severity, message))
    return sorted(found, key=lambda finding: finding.line)


def _no_tool(name: str) -> str:
    return _("No tool named `%(name)s` is loaded.") % {"name": name}


def _no_flow(name: str) -> str:
    return _("No flow named `%(name)s` is loaded.") % {"name": name}


def _layer_of(rule: Rule) -> str:
    return rule.id.rpartition(":")[0]


def _unknown_to_checkpoint(rule: Rule) -> Iterator[Remark]:
    if (kind := CHECKPOINTS.get(rule.tool)) is None:
        return
    known = ["flow", "root", *["tool"] * (kind is Kind.IN_DOUBT)]
    for mention in mentions(rule.when or ""):
        if mention.name not in known:
            words = _("%(checkpoint)s has no `%(name)s`. Its condition can read %(known)s.")
            names = {"checkpoint": rule.tool, "name": mention.name, "known": ", ".join(known)}
            yield Remark("when", words % names, "error")


def _reviewers() -> dict[str, int]:
    """How many each group has. The empty name stands for all of them."""
    active = User.objects.filter(is_active=True, is_reviewer=True)
    groups = active.exclude(groups=None).values_list("groups__name").annotate(Count("id"))
    return {**dict(groups), "": active.count()}


class _Checker:
    def __init__(
        self,
        layer: Layer,
        others: Sequence[Layer],
        reviewers: dict[str, int] | None,
        flows: set[str],
    ) -> None:
        self.flow, self.reviewers, self.flows = flow_of(layer.name), reviewers, flows
        self.agents = [] if reviewers is None else outside.agents()
        self.tools = {name: Target(tool) for name, tool in reach.tools().items()}
        self.ways: dict[str, list[reach.Way]] = {}  # On which this layer meets each tool.
        for way, tools in reach.ways().items():
            for name in [*tools, ANY_TOOL] if self.flow in (None, *way) else ():
                self.ways.setdefault(name.casefold(), []).append(way)
        self.unconditional: dict[tuple[str, str | None, Verdict], Rule] = {}
        for rule in (rule for each in (layer, *others) for rule in each.rules):
            always = not rule.when or conditions.evaluate(rule.when, {})
            if always and rule.over is None and not rule.unless_after:
                self.unconditional.setdefault((rule.key, rule.flow, rule.verdict), rule)
        self.seen: dict[tuple[object, ...], Rule] = {}

    def remarks(self, rule: Rule) -> Iterator[Remark]:
        targets = self._targets(rule)
        earlier = self.tools.get((rule.unless_after or "").casefold())
        yield from self._unknown_names(rule)
        if cause := self._idle(rule):
            yield Remark("tool", cause)
        yield from fitting.of_condition(rule, targets)
        yield from fitting.of_values(rule, targets, earlier)
        yield from self._too_few(rule)
        yield from self._escalation(rule)
        yield from _unknown_to_checkpoint(rule)

    def _targets(self, rule: Rule) -> list[Target]:
        names = [rule.pattern.name]
        if rule.tool == ANY_TOOL:
            names = [*(self.ways if self.flow else self.tools)]
        return [self.tools[name] for name in names if name in self.tools]

    def _unknown_names(self, rule: Rule) -> Iterator[Remark]:
        for key in ("tool", "unless_after"):
            name = getattr(rule, key)
            if name and name not in (ANY_TOOL, *CHECKPOINTS) and not self._knows(pattern_of(name)):
                yield Remark(key, _no_tool(pattern_of(name).tool))
        known = {
            "flow": self.flows,
            "root": self.flows,
            "tool": {*catalog.tools},
        }
        for mention in mentions(rule.when or ""):
            for literal in mention.equals:
                name = literal.strip("\"'")
                foreign = rule.pattern.is_outside or name in EFFECTS or name.startswith(MCP)
                if mention.name in known and name not in known[mention.name] and not foreign:
                    yield Remark("when", (_no_tool if mention.name == "tool" else _no_flow)(name))
                elif mention.name == "effect" and name not in [*Effect]:
                    yield Remark(
                        "when",
                        _("`effect` is one of %(names)s, never %(name)s.")
                        % {"names": ", ".join(Effect), "name": name},
                    )

    def _knows(self, pattern: Pattern) -> bool:
        if pattern.is_outside or pattern.name in self.tools:
            return True
        if outside.has_called(pattern.tool, self.agents):
            return True
        return "*" in pattern.name and any(map(pattern.names, (*self.tools, *EFFECTS)))

    def _idle(self, rule: Rule) -> str | None:
        """Why the rule can never change a verdict, if so."""
        name = rule.key
        meaning = (value for key, value in rule if key not in _WORDING)
        first = self.seen.setdefault((name, *meaning), rule)
        if first is not rule:
            return _("This repeats the rule on line %(line)s.") % {"line": first.line}
        if self.flow and rule.verdict is Verdict.ALLOW:
            return _("A flow's policy can only tighten, so this allow never applies.")
        if name in CHECKPOINTS:
            return self._set_aside(rule)
        if self.flow in catalog.flows and name in self.tools and name not in self.ways:
            return _("%(flow)s cannot reach %(tool)s, so this rule never applies.") % {
                "flow": self.flow,
                "tool": rule.tool,
            }
        ways = self.ways.get(name) or [(self.flow,) if self.flow else ()]
        stricter = [self._stricter(rule, way) for way in ways]
        if all(stricter) and (other := stricter[0]):
            layer = _layer_of(other)
            if _layer_of(rule) == layer:
                return _(
                    "This never applies: the %(verdict)s on line %(line)s matches every "
                    "such call, and is stricter."
                ) % {"verdict": other.verdict, "line": other.line}
            return _(
                "This never applies: the %(verdict)s on line %(line)s of the layer "
                "%(layer)s matches every such call, and is stricter."
            ) % {"verdict": other.verdict, "line": other.line, "layer": layer}
        return None

    def _set_aside(self, rule: Rule) -> str | None:
        if CHECKPOINTS[rule.tool] not in (Kind.QUESTION, Kind.IN_DOUBT):
            return None
        first = self.unconditional.get((rule.tool, rule.flow, Verdict.ASK))
        if first and first.line < rule.line and _layer_of(first) == _layer_of(rule):
            return _(
                "This never applies: only the first rule that matches counts, "
                "and the one on line %(line)s always does."
            ) % {"line": first.line}
        return None

    def _stricter(self, rule: Rule, way: reach.Way) -> Rule | None:
        keys = (
            (tool, flow, verdict)
            for verdict in _STRICTEST_FIRST[: _STRICTEST_FIRST.index(rule.verdict)]
            for tool in (rule.key, rule.key if rule.pattern.path else rule.pattern.name, ANY_TOOL)
            for flow in (None, *way)
        )
        return next(filter(None, map(self.unconditional.get, keys)), None)

    def _escalation(self, rule: Rule) -> Iterator[Remark]:
        if (
            rule.escalate_to
            and self.reviewers is not None
            and rule.escalate_to not in self.reviewers
        ):
            words = _("The group %(group)s has no active reviewer, so escalating reaches nobody.")
            yield Remark("escalate_to", words % {"group": rule.escalate_to})

    def _too_few(self, rule: Rule) -> Iterator[Remark]:
        # Before the first account exists, every plain ask would be reported.
        if self.reviewers is None or not (rule.reviewers or rule.quorum > 1):
            return
        if (count := self.reviewers.get(rule.reviewers or "", 0)) < rule.quorum:
            if rule.reviewers:
                words = ngettext(
                    "The group %(group)s has %(count)s active reviewer and this needs %(quorum)s, "
                    "so such a call could not be approved.",
                    "The group %(group)s has %(count)s active reviewers and this needs %(quorum)s, "
                    "so such a call could not be approved.",
                    count,
                )
            else:
                words = ngettext(
                    "The organisation has %(count)s active reviewer and this needs %(quorum)s, "
                    "so such a call could not be approved.",
                    "The organisation has %(count)s active reviewers and this needs %(quorum)s, "
                    "so such a call could not be approved.",
                    count,
                )
            values = {"group": rule.reviewers, "count": count, "quorum": rule.quorum}
            yield Remark("reviewers" if rule.reviewers else "quorum", words % values)
