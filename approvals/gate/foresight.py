"""What the gate will probably say to a plan's steps, and so who must approve the plan."""

import re
from collections.abc import Iterable, Sequence

from approvals.control import Control
from approvals.gate.bounds import Plan, PlanStep, corners
from approvals.policy.verdicts import DEFAULT, DEFAULTS, Ground, Proposal, Ruling
from approvals.words import Effect, Kind, Verdict
from audit.language import gettext_noop

BY_PLAN = "plan"  # Beside the verdicts: approving the plan lets the step run.
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_PLANS_ASK = Ground(Verdict.ASK, "plan", gettext_noop("The flow asks for approval of its plan."))
_DEPARTURES_ASK = Ground(
    Verdict.ASK, "plan", gettext_noop("This call is outside the approved plan.")
)
_FLOWS_ASK = {
    Kind.RESULT: Ground(
        Verdict.ASK, "result", gettext_noop("The flow holds this result for review.")
    ),
    Kind.QUESTION: Ground(
        Verdict.ASK, "question", gettext_noop("The flow hands this case to a person.")
    ),
}


def of_plan(state: Control, flows: Sequence[str], plan: Plan) -> tuple[Ruling, list[str]]:
    grounds, then = [_PLANS_ASK, *state.policy.deciders(Kind.PLAN, flows)], []
    for step in plan["steps"]:
        rulings = _of_step(state, flows, step)
        then.append(outlook(rulings[0], step.get("covered", False)))
        if not step.get("struck"):
            grounds += [g for g in _asking(rulings) if not (step.get("covered") and _own(g))]
    return Ruling.of(grounds), then


def of_departure(state: Control, flows: Sequence[str], call: Ruling) -> Ruling:
    return Ruling.of([_DEPARTURES_ASK, *state.policy.deciders(Kind.PLAN, flows), *_asking([call])])


def of_consultation(state: Control, flows: Sequence[str], kind: Kind) -> Ruling:
    named = state.policy.deciders(kind, flows)
    # One person answers a question, so the highest layer alone says who.
    return Ruling.of((named[:1] if kind is Kind.QUESTION else named) or [_FLOWS_ASK[kind]])


def outlook(ruling: Ruling, covered: bool) -> str:
    by_plan = covered and all(ground.by_plan for ground in ruling.grounds)
    return BY_PLAN if by_plan else ruling.verdict.value


def may_cover(state: Control, flows: Sequence[str], step: PlanStep) -> bool:
    within = [*flows, *step.get("via", ())]
    return any(rule.satisfied_by for rule in state.policy.rules_for(step["tool"], within))


def _own(ground: Ground) -> bool:
    """An oddity of one call gets its own checkpoint in any case, and need not hold up a batch."""
    return not ground.by_plan and "facts" in (ground.when or "")


def _of_step(state: Control, flows: Sequence[str], step: PlanStep) -> list[Ruling]:
    """One ruling for each corner of the step's bounds, those that ask first."""
    within, effect = [*flows, *step.get("via", ())], Effect(step["effect"])
    conditions = " ".join(rule.when or "" for rule in state.policy.rules_for(step["tool"], within))
    thresholds = set(map(float, _NUMBER.findall(conditions)))
    rulings, facts = [], (step.get("preview") or {}).get("facts", {})
    for args in corners(step, thresholds):
        call = Proposal(step["tool"], effect, within, args, facts, step.get("origins"))
        # A deny that turns on what is not known yet must not hide who would be asked otherwise.
        known = [
            g
            for g in state.policy.grounds(call)
            if not (g.verdict is Verdict.DENY and g.unevaluated)
        ]
        rulings.append(Ruling.of([*(known or [DEFAULTS[effect]]), *state.steered(call)]))
    order = (Verdict.ASK, Verdict.DENY, Verdict.ALLOW)
    return sorted(rulings, key=lambda ruling: order.index(ruling.verdict))


def _asking(rulings: Iterable[Ruling]) -> list[Ground]:
    asked = (ruling for ruling in rulings if ruling.verdict is Verdict.ASK)
    return [ground for ruling in asked for ground in ruling.grounds if ground.rule != DEFAULT]
