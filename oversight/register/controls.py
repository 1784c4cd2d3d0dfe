"""What could enforce a requirement on a flow, as the policy and the loaded code stand."""

import ast
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from itertools import chain, product
from typing import Any, NamedTuple, cast

from django.utils.translation import gettext as _
from pydantic import BaseModel

from approvals import catalog
from approvals.attention.rules import key_of
from approvals.control import Control as State
from approvals.policy import conditions
from approvals.policy.drafts import digest
from approvals.policy.rules import ANY_TOOL, CHECKPOINTS, Rule
from approvals.policy.sentences import any_of, sentence
from approvals.words import Dial, Effect, Verdict
from oversight import approve_plan, ask_person, decide, plan_and_execute, review
from oversight.deploys import changes
from oversight.engine.codecs import Codec
from oversight.engine.determinism import source_version
from oversight.guards import DECIDE, Guard
from oversight.register import source
from oversight.register.source import AnyFlow
from oversight.register.words import CONTROLS, INVARIANTS, Need
from oversight.sandbox import Sandbox
from oversight.steering.profiles import Profile
from oversight.tools import Tool

BY_A_PERSON = frozenset({Need.CHECKPOINT, Need.ALWAYS, Need.BEFORE_RELEASE})
BY_REFUSAL = frozenset({Need.NEVER, Need.ALWAYS})


class Control(NamedTuple):
    key: str  # As "guard:mask_card_numbers". A rule's is made of what it says, not of its place.
    version: str  # It differs once the control may do something else.
    fits: frozenset[Need]  # Empty: it rests on a model.
    gaps: list[str]  # What it does not cover.
    rule: Rule | None = None

    @property
    def token(self) -> str:
        return token(self.key, self.version)

    @property
    def title(self) -> str:
        return sentence(self.rule) if self.rule else title(self.key)


def token(key: str, version: str) -> str:
    """Forms send this, so that what is linked is what its author saw."""
    return f"{key}@{version}"


def title(key: str) -> str:
    kind, _colon, name = key.partition(":")
    return str(CONTROLS[kind][1]) % {"name": name}


def offered(name: str, state: State) -> dict[str, Control]:
    """By key. Nothing is offered for a flow that is not loaded."""
    flows = source.running(name, state)
    return {each.key: each for each in _Survey(flows, state).controls()} if flows else {}


def of_policy(state: State) -> dict[str, Control]:
    """Every rule, for want of the code that would tell which of them a flow meets."""
    found = (_rule(rule, "") for rule in _holding_back(state))
    return {each.key: each for each in found}


def _holding_back(state: State) -> Iterator[Rule]:
    rules = (rule for layer in state.policy.layers for rule in layer.rules)
    return (rule for rule in rules if rule.verdict is not Verdict.ALLOW)


def _version(*parts: object) -> str:
    return digest(repr(parts))[:12]


class _Survey:
    def __init__(self, flows: list[AnyFlow], state: State) -> None:
        self.flow, self.flows, self.state = flows[0], flows, state
        self.names = [each.name for each in self.flows]
        self.around = Profile(self.flow.name, state).scopes
        self.related = [*self.around, *self.names]
        self.tools = {tool.name: tool for each in self.flows for tool in each.tools}
        rules = (state.policy.rules_for(name, self.related) for name in (*self.tools, *CHECKPOINTS))
        self.met = {rule.id for rule in chain(*rules)}

    def controls(self) -> Iterator[Control]:
        rules = filter(self._may_match, _holding_back(self.state))
        yield from (_rule(rule, self.flow.name) for rule in rules)
        yield from self._guards()
        yield from filter(None, map(self._plan, self.flows))
        yield from filter(None, map(self._default, self.tools.values()))
        yield from self._consultations()
        yield from self._dial()
        yield from filter(None, map(_sandbox, self.tools.values()))
        yield from filter(None, map(_answers, self.flows))
        yield from (_arguments(tool) for tool in self.tools.values() if tool.signature.codecs)
        likely = _("A model can get it wrong on any run, and nothing stops it then.")
        yield from (Control(key, "", frozenset(), [likely]) for key in ("prompt", "judgement"))

    def _may_match(self, rule: Rule) -> bool:
        if rule.id not in self.met:
            return False
        # With only the flow known, a condition is false just if it is false for every call there.
        places = ({"root": root, "flow": flow} for root, flow in product(self.around, self.names))
        return not rule.when or any(
            conditions.evaluate(rule.when, place) is not False for place in places
        )

    def _guards(self) -> Iterator[Control]:
        declared = changes.loaded()["guard"]
        for guard in cast(dict[str, Guard], catalog.guards).values():
            names = self.names if guard.point == "before_finish" else [*self.tools, DECIDE]
            if watched := [n for n in names if guard.watches(guard.point, n, self.related)]:
                fits = {*INVARIANTS, *[Need.CHECKPOINT] * (guard.point == "before")}
                yield Control(
                    f"guard:{guard.name}",
                    _version(declared[guard.name]),
                    frozenset(() if guard.probabilistic else fits),
                    [*self._guard_gaps(guard, watched)],
                )

    def _guard_gaps(self, guard: Guard, watched: list[str]) -> Iterator[str]:
        if guard.probabilistic:
            yield _("It asks a model, which can get it wrong on any run.")
        names = [_("each decision point") if name == DECIDE else name for name in watched]
        yield _("It sees only: %(names)s.") % {"names": ", ".join(names)}
        if guard.flows and self.flow.name not in guard.flows:
            yield _only_inside(*sorted(guard.flows))
        if guard.point != "before":
            yield _("It runs afterwards, so it cannot prevent an effect.")
        yield _("Oversight does not know what its code checks, nor notice a change in its helpers.")

    def _plan(self, flow: AnyFlow) -> Control | None:
        above = [name for name in Profile(flow.name, self.state).scopes if self._demands(name)]
        asks = source.uses(flow, approve_plan) or source.uses(flow, plan_and_execute)
        writes = any(tool.effect is not Effect.READ for tool in flow.routes())
        if not (writes and (asks or flow.name in above)):
            return None
        gaps = [_("Reads need no plan, and a reviewer may approve a bad one.")]
        if not above:
            gaps.append(_("No plan is demanded first, so a write before the plan is not bound."))
        elif flow.name not in above:
            gaps.append(_("A plan is demanded only inside %(flows)s.") % {"flows": any_of(above)})
        fits = BY_A_PERSON | BY_REFUSAL | {Need.IN_ORDER}
        version = "first" if flow.name in above else _version(above, flow.version)
        return Control(f"plan:{flow.name}", version, fits, gaps)

    def _demands(self, name: str) -> bool:
        return catalog.flows[name].plan_first or self.state.demands_plan([name])

    def _default(self, tool: Tool[..., Any]) -> Control | None:
        rules = self.state.policy.rules_for(tool.name, self.related)
        allows = [r for r in rules if r.verdict is Verdict.ALLOW and self._may_match(r)]
        if tool.effect is not Effect.IRREVERSIBLE or not all(map(_narrowed, allows)):
            return None
        by_plan = [rule for rule in rules if rule.satisfied_by and self._may_match(rule)]
        lifting = [*allows, *by_plan]
        gaps = [_("This rule lifts it: %(rule)s") % {"rule": sentence(rule)} for rule in lifting]
        version = _version(sorted(map(key_of, lifting)))
        return Control(f"default:{tool.name}", version, BY_A_PERSON, [*gaps, _person_errs()])

    def _consultations(self) -> Iterator[Control]:
        gaps = [_("The flow's code decides whether a run gets there."), _person_errs()]
        for flow, (kind, asking) in product(
            self.flows, (("result", review), ("question", ask_person))
        ):
            if source.uses(flow, asking):
                yield Control(f"{kind}:{flow.name}", flow.version, BY_A_PERSON, gaps)

    def _dial(self) -> Iterator[Control]:
        closed = (Dial.PLAN_ONLY, Dial.ASK_EVERY_WRITE)
        if where := [name for name in self.around if self.state.dials.get(name) in closed]:
            own = self.flow.name in where
            gaps = [_("Reads run unasked, and one admin can open the dial."), _person_errs()]
            gaps += [] if own else [_only_inside(*where)]
            yield Control("dial", "own" if own else _version(where), BY_A_PERSON, gaps)


def _narrowed(rule: Rule) -> bool:
    return bool(rule.when or rule.pattern.specifier)


def _only_inside(*flows: str) -> str:
    return _("It holds only inside %(flows)s.") % {"flows": any_of(flows)}


def _person_errs() -> str:
    return _("A reviewer may approve what is wrong.")


def _rule(rule: Rule, flow: str) -> Control:
    denies = rule.verdict is Verdict.DENY
    fits = {*(BY_REFUSAL if denies else BY_A_PERSON)}
    fits |= {Need.IN_ORDER, Need.BEFORE_RELEASE} if rule.unless_after else set()
    fits |= {Need.IN_FORM} if denies and rule.when else set()
    gaps = [*_rule_gaps(rule), *([] if denies else [_person_errs()])]
    if rule.flow and rule.flow != flow:
        gaps.append(_only_inside(rule.flow))
    return Control(f"rule:{key_of(rule)}", "", frozenset(fits), gaps, rule)


def _rule_gaps(rule: Rule) -> Iterator[str]:
    if rule.tool in CHECKPOINTS:
        yield _("It says who decides such a checkpoint, and opens none.")
    elif rule.tool == ANY_TOOL:
        yield _("It sees calls of tools, and nothing that the flow's code does itself.")
    else:
        yield _("It sees only %(tool)s, and no other way to the same effect.") % {"tool": rule.tool}
    if rule.when:
        yield _("A call passes unless this holds: %(condition)s") % {"condition": rule.when}
    if rule.when and "args." in rule.when and rule.over is None:
        yield _("It judges each call alone, and does not add calls up.")
    if rule.over is not None:
        yield _("Calls pass until the limit is reached.")
    if rule.unless_after:
        yield _("It checks that %(tool)s has returned, and not what it returned.") % {
            "tool": rule.unless_after
        }
    if rule.satisfied_by:
        yield _("The approval of a plan can stand for that of the call.")


def _sandbox(tool: Tool[..., Any]) -> Control | None:
    named = (each for call in source.calls(tool.function) for each in call.names(call.node.func))
    boxes = [each for each in named if each is Sandbox or isinstance(each, Sandbox)]
    if not boxes:
        return None
    declared = [(box.read, box.write, box.limits) for box in boxes if isinstance(box, Sandbox)]
    gaps = [
        _("A command can do anything in the folders that it may write to."),
        _("The tool's own code runs outside the sandbox."),
    ]
    version = _version(source_version(tool.function), declared)
    return Control(f"sandbox:{tool.name}", version, BY_REFUSAL, gaps)


def _schema(key: str, version: str) -> Control:
    gaps = [_("A value can have the right form and still be wrong.")]
    return Control(key, version, BY_REFUSAL | {Need.IN_FORM}, gaps)


def _arguments(tool: Tool[..., Any]) -> Control:
    return _schema(f"arguments:{tool.name}", _version(tool.argument_schemas()))


def _answers(flow: AnyFlow) -> Control | None:
    version = _answer_types(flow)
    return _schema(f"answers:{flow.name}", version) if version else None


@cache
def _answer_types(flow: AnyFlow) -> str:
    """A hash of each decision point's type and check. A reworded prompt leaves it as it is."""
    found: list[object] = []
    for call in source.uses(flow, decide):
        output = call.node.args[call.called is not decide :][:1]
        checks = [word.value for word in call.node.keywords if word.arg == "check"]
        found += map(ast.unparse, (*output, *checks))
        found += [
            Codec(kind, flow.name).schema()
            for part in output
            for kind in filter(_is_type, call.names(part))
        ]
    return _version(found) if found else ""


def _is_type(value: object) -> bool:
    return isinstance(value, type) and (issubclass(value, BaseModel | Enum) or is_dataclass(value))
