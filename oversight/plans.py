"""`approve_plan`: asks a person once, then holds the run to the answer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from approvals import control
from approvals.gate import gate
from approvals.gate.bounds import Bound, Limit, Plan, PlanStep, is_exact, is_number
from approvals.gate.foresight import may_cover
from audit.errors import Invalid
from oversight.engine.codecs import Codec, limited
from oversight.engine.frames import Frame, current
from oversight.engine.preparing import PreviewFailed, preview_of
from oversight.engine.replay import raise_if_refused
from oversight.errors import DefinitionError

if TYPE_CHECKING:
    from oversight.tools import Tool

MAX_STEPS = 1000
_NUMBER = Codec(Decimal, "A limit")


@dataclass(frozen=True)
class Within:
    limit: Limit
    values: tuple[Any, ...] = ()

    def __call__(self) -> "Within":
        """Both `anything` and `anything()` read naturally."""
        return self


anything = Within("anything")


def at_most(limit: Decimal | int | float) -> Within:
    """Any number from 0 to `limit`."""
    return Within("at_most", (limit,))


def one_of(*values: Any) -> Within:
    if not values:
        raise DefinitionError("one_of() needs at least one value.")
    return Within("one_of", values)


@dataclass(frozen=True)
class PlannedStep:
    tool: "Tool[..., Any]"
    arguments: dict[str, Any]  # Exact values and bounds.
    times: int
    stored: PlanStep = field(repr=False)


def planned_step(tool: "Tool[..., Any]", given: Mapping[str, Any], times: int) -> PlannedStep:
    if type(times) is not int or times < 1:
        raise DefinitionError(f"times= for {tool.name} must be a whole number above zero.")
    try:
        arguments = tool.signature.complete(given)
        bounds = {n: _bound(tool.signature.codecs[n], n, value) for n, value in arguments.items()}
    except Invalid as error:
        raise DefinitionError(f"The plan's step for {tool.name} is not valid. {error}") from None
    stored = PlanStep(tool=tool.name, effect=tool.effect.value, times=times, arguments=bounds)
    return PlannedStep(tool, dict(given), times, stored)


def _bound(codec: Codec, name: str, given: Any) -> Bound:
    within = given if isinstance(given, Within) else Within("exactly", (given,))
    try:
        forms = [codec.final(value, name) for value in within.values]
    except Invalid:
        # A limit need not be a valid argument: the order's total may exceed what the tool takes.
        if within.limit != "at_most" or codec.schema().get("type") == "string":
            raise
        forms = [_NUMBER.final(within.values[0], name)]
    values = [value for _, value in forms]
    if within.limit == "at_most" and not (is_number(values[0]) and values[0] >= 0):
        raise Invalid(f"{name}: at_most() needs a numeric argument and a limit of 0 or more")
    return Bound(limit=within.limit, shown=[shown for shown, _ in forms], values=values)


def approve_plan(
    title: str, steps: Sequence[PlannedStep], *, ordered: bool = True
) -> list[PlannedStep]:
    """Pauses for a reviewer and returns the steps as approved.

    Raises `Rejected` or `Expired`, or `SentBack` if the reviewer wants another plan.
    """
    frame = current("approve_plan()")
    steps = list(steps)
    if frame.branch.fork:
        raise DefinitionError("A run has one plan at a time. Have it approved before parallel().")
    if not all(isinstance(step, PlannedStep) for step in steps):
        raise DefinitionError("A plan is a list of tool.step(...).")
    if len(steps) > MAX_STEPS:
        raise DefinitionError(f"A plan may have at most {MAX_STEPS:,} steps.")
    routes = frame.flow.routes()
    if strangers := {step.tool for step in steps} - routes.keys():
        name = min(tool.name for tool in strangers)
        raise DefinitionError(f"The plan names {name}, which {frame.flow.name} cannot reach.")
    stored = limited([each.stored | {"via": routes[each.tool]} for each in steps])
    plan = Plan(title=str(title), ordered=ordered, steps=stored)
    # Without the title or any default, so that changing those strands no run.
    step = frame.step("a plan", [ordered, [[s.tool.name, s.times, s.arguments] for s in steps]])
    while (last := step.last) is None or last.verdict != "approve" or last.body.get("again"):
        if last:
            raise_if_refused(last)
        if not frame.may_advance(step):
            continue
        gate.hold_if_halted(step)  # Before the previews, which may need what is down.
        frame.replay.require_held()
        edited = [each.body["plan"] for each in step.all("checkpoint.decided")]
        proposed = edited[-1] if edited else plan
        if any(map(is_exact, proposed["steps"])):
            proposed = _previewed(frame, gate.read(step, control.current), steps, proposed)
        gate.propose_plan(step, proposed)
    if "plan" not in last.body and len(step.all("checkpoint.decided")) == 1:
        return steps
    approved = last.body.get("plan") or step.all("checkpoint.opened")[-1].body["plan"]
    pairs = zip(steps, approved["steps"], strict=True)
    return [_as_approved(asked, stored) for asked, stored in pairs if not stored.get("struck")]


def _previewed(frame: Frame, state: control.Control, steps: list[PlannedStep], plan: Plan) -> Plan:
    """Adds what a reviewer must see before the plan's approval can stand for a call."""
    shown = []
    for asked, step in zip(steps, plan["steps"], strict=True):
        shown.append(step.copy())
        if is_exact(step) and "covered" not in step and may_cover(state, frame.flows, step):
            arguments = {name: bound["shown"][0] for name, bound in step["arguments"].items()}
            # One that needs an earlier step's effect fails now. Its call is then asked about.
            with suppress(PreviewFailed):
                shown[-1] |= {"preview": preview_of(asked.tool, arguments), "covered": True}
    return {**plan, "steps": limited(shown)}


def _as_approved(asked: PlannedStep, stored: PlanStep) -> PlannedStep:
    arguments = dict(asked.arguments)
    for name, bound in stored["arguments"].items():
        # An argument that took its default is exact, and its default may differ on a replay.
        if isinstance(arguments.get(name), Within) and bound != asked.stored["arguments"][name]:
            values = tuple(map(asked.tool.signature.codecs[name].decode, bound["shown"]))
            exact = bound["limit"] == "exactly"
            arguments[name] = values[0] if exact else Within(bound["limit"], values)
    return PlannedStep(asked.tool, arguments, stored["times"], stored)
