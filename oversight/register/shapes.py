"""The shape that a flow's reasons suggest, and the one that its code has (docs/shapes.md)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from approvals.words import Effect
from audit.language import Words
from oversight import agent, decide, delegate, parallel, plan_and_execute, refine, vote
from oversight.register import source
from oversight.register.source import AnyFlow


class Shape(IntEnum):
    """Each gives the model more say than the one before."""

    CODE = auto()
    AUGMENTED = auto()
    CHAIN = auto()
    ROUTING = auto()
    SECTIONS = auto()
    VOTING = auto()
    EVALUATOR = auto()
    ORCHESTRATOR = auto()
    PLANNED = auto()
    AGENT = auto()


NAMES = {
    Shape.CODE: pgettext_lazy("shape", "Code alone"),
    Shape.AUGMENTED: pgettext_lazy("shape", "Augmented call"),
    Shape.CHAIN: pgettext_lazy("shape", "Chain"),
    Shape.ROUTING: pgettext_lazy("shape", "Routing"),
    Shape.SECTIONS: pgettext_lazy("shape", "Parallel sections"),
    Shape.VOTING: pgettext_lazy("shape", "Voting"),
    Shape.EVALUATOR: pgettext_lazy("shape", "Evaluator and optimiser"),
    Shape.ORCHESTRATOR: pgettext_lazy("shape", "Orchestrator and workers"),
    Shape.PLANNED: pgettext_lazy("shape", "Plan and execute"),
    Shape.AGENT: pgettext_lazy("shape", "Agent"),
}
_STEPS = {
    Shape.CODE: gettext_lazy("The steps are known, and none needs judgement"),
    Shape.AUGMENTED: gettext_lazy("One answer needs facts"),
    Shape.CHAIN: gettext_lazy("The steps are known"),
    Shape.ROUTING: gettext_lazy("Kinds of case need different tools"),
    Shape.SECTIONS: gettext_lazy("Known parts are independent"),
    Shape.VOTING: gettext_lazy("One judgement is not sure enough"),
    Shape.EVALUATOR: gettext_lazy("A draft is improved until it passes"),
    Shape.ORCHESTRATOR: gettext_lazy("The parts depend on the input"),
    Shape.PLANNED: gettext_lazy("The steps depend on the goal"),
    Shape.AGENT: gettext_lazy("Each step depends on the last result"),
}
_PATTERNS: dict[Shape, Callable[..., object]] = {
    Shape.SECTIONS: parallel,
    Shape.VOTING: vote,
    Shape.EVALUATOR: refine,
    Shape.ORCHESTRATOR: delegate,
    Shape.PLANNED: plan_and_execute,
    Shape.AGENT: agent,
}
_CHEAPER = {
    Shape.VOTING: Shape.CHAIN,
    Shape.EVALUATOR: Shape.CHAIN,
    Shape.ORCHESTRATOR: Shape.SECTIONS,
    Shape.AGENT: Shape.PLANNED,
}


class Question(NamedTuple):
    label: Words
    choices: Mapping[str, Words]


QUESTIONS = {
    "steps": Question(
        gettext_lazy("Predictable steps"),
        {shape.name.lower(): words for shape, words in _STEPS.items()},
    ),
    "blast_radius": Question(
        gettext_lazy("Blast radius"),
        {
            Effect.READ.value: gettext_lazy("A mistake changes nothing"),
            Effect.REVERSIBLE.value: gettext_lazy("A mistake can be undone"),
            Effect.IRREVERSIBLE.value: gettext_lazy("A mistake may be beyond undoing"),
        },
    ),
    "audit_duty": Question(
        gettext_lazy("Audit duty"),
        {
            "record": gettext_lazy("A record of what happened is enough"),
            "advance": gettext_lazy(
                "We must show that the steps were fixed or approved beforehand"
            ),
        },
    ),
    "cost": Question(
        pgettext_lazy("autonomy", "Cost"),
        {
            "tight": gettext_lazy("A run must be cheap and quick"),
            "free": gettext_lazy("A run is worth many calls of a model"),
        },
    ),
}


def suggested(answers: Mapping[str, str]) -> tuple[Shape, list[str]]:
    """The first shape that does the job, or the one that the other answers ask for, and why."""
    shape, why = Shape[answers["steps"].upper()], []
    if shape is Shape.AGENT and answers["blast_radius"] == Effect.IRREVERSIBLE:
        why.append(_("A mistake may be beyond undoing, so a person should approve a plan first."))
    if shape in (Shape.ORCHESTRATOR, Shape.AGENT) and answers["audit_duty"] == "advance":
        why.append(_("Steps that a model chooses can be approved beforehand only as a plan."))
    if why:
        return Shape.PLANNED, why
    if answers["cost"] == "tight" and shape in _CHEAPER:
        cause = _("“%(shape)s” would suit the steps, but calls a model many times.")
        return _CHEAPER[shape], [cause % {"shape": NAMES[shape]}]
    return shape, [_("It is the narrowest shape that suits the steps.")]


def actual(flows: Sequence[AnyFlow]) -> tuple[Shape, str]:
    """The widest shape among a flow and those nested in it, and where it is."""
    widest = max(flows, key=_own)
    return _own(widest), widest.name


def _own(flow: AnyFlow) -> Shape:
    if found := [shape for shape, pattern in _PATTERNS.items() if source.uses(flow, pattern)]:
        return max(found)
    if not (decisions := source.uses(flow, decide)):
        return Shape.CODE
    if flow.flows:
        return Shape.ROUTING
    return Shape.AUGMENTED if any(each.has("tools") for each in decisions) else Shape.CHAIN


def objections(flows: Sequence[AnyFlow], answers: Mapping[str, str]) -> Iterator[str]:
    """Where the code goes further than the reasons."""
    if actual(flows)[0] > suggested(answers)[0]:
        yield _("The code gives the model more say than these reasons call for.")
    gravity = [*Effect].index
    stated = gravity(Effect(answers["blast_radius"]))
    tools = {tool for flow in flows for tool in flow.tools}
    if graver := sorted(tool.name for tool in tools if gravity(tool.effect) > stated):
        cause = _("The blast radius is larger than stated: the flow can reach %(tools)s.")
        yield cause % {"tools": ", ".join(graver)}
