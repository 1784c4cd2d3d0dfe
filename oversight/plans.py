"""`approve_plan`: asks a person once, then holds the run to the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from approvals.gate import gate
from approvals.gate.bounds import Bound, Limit, Plan, PlanStep, is_number
from audit.errors import Invalid
from oversight.engine.codecs import Codec, limited
from oversight.engine.replay import current, raise_if_refused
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
    """Pauses for a reviewer and returns the steps as approved. Raises `Rejected` or `Expired`."""
    frame = current("approve_plan()")
    steps = list(steps)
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
    while (last := step.last) is None or last.verdict != "approve":
        if last:
            raise_if_refused(last)
        frame.replay.go_live()
        frame.replay.wait_if_asked(last)
        gate.propose_plan(step, plan)
    return steps
