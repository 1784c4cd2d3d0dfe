"""What the gate will probably say to a plan's steps, and so who must approve the plan."""

import re
from collections.abc import Iterable, Sequence

from approvals.control import Control
from approvals.gate.bounds import Plan, PlanStep, corners
from approvals.policy.verdicts import DEFAULT, DEFAULTS, Ground, Proposal, Ruling
from approvals.words import Effect, Verdict

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_PLANS_ASK = Ground(Verdict.ASK, "plan", "The flow asks for approval of its plan.")
_DEPARTURES_ASK = Ground(Verdict.ASK, "plan", "This call is outside the approved plan.")


def of_plan(state: Control, flows: Sequence[str], plan: Plan) -> tuple[Ruling, list[Verdict]]:
    rulings = [_of_step(state, flows, step) for step in plan["steps"]]
    grounds = [ground for each in rulings for ground in _asking(each)]
    return Ruling.of([_PLANS_ASK, *grounds]), [each[0].verdict for each in rulings]


def of_departure(call: Ruling) -> Ruling:
    return Ruling.of([_DEPARTURES_ASK, *_asking([call])])


def _of_step(state: Control, flows: Sequence[str], step: PlanStep) -> list[Ruling]:
    """One ruling for each corner of the step's bounds, those that ask first."""
    within, effect = [*flows, *step.get("via", ())], Effect(step["effect"])
    conditions = " ".join(rule.when or "" for rule in state.policy.rules_for(step["tool"], within))
    thresholds = set(map(float, _NUMBER.findall(conditions)))
    rulings = []
    for args in corners(step, thresholds):
        call = Proposal(step["tool"], effect, within, args, {})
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
