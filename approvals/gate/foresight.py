"""What the gate will probably say to a plan's steps, and so who must approve the plan."""

from collections.abc import Iterable, Sequence

from approvals.control import Control
from approvals.gate.bounds import Plan, PlanStep, corners
from approvals.policy.verdicts import DEFAULT, Ground, Proposal, Ruling
from approvals.words import Effect, Verdict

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
    calls = (Proposal(step["tool"], Effect(step["effect"]), flows, a, {}) for a in corners(step))
    order = (Verdict.ASK, Verdict.DENY, Verdict.ALLOW)
    return sorted(map(state.judge, calls), key=lambda ruling: order.index(ruling.verdict))


def _asking(rulings: Iterable[Ruling]) -> list[Ground]:
    asked = (ruling for ruling in rulings if ruling.verdict is Verdict.ASK)
    return [ground for ruling in asked for ground in ruling.grounds if ground.rule != DEFAULT]
