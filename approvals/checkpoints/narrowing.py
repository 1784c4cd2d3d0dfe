"""A reviewer's changes to a plan. They can only take authority away."""

from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext as _

from approvals import catalog
from approvals.gate.bounds import Bound, Plan, PlanStep, admits, is_number
from audit.errors import Invalid
from audit.values import Json, canonical

# By the step's index: {"strike": True}, or a lower "times" and narrower "arguments".
StepChanges = Mapping[int, Mapping[str, Any]]


def narrow(plan: Plan, changes: StepChanges) -> dict[str, Json]:
    """What the decision records about the changes. Empty if nothing really changes."""
    steps = list(plan["steps"])
    for index, change in changes.items():
        if not 0 <= index < len(steps):
            raise Invalid(_("The plan has no step with the index %(index)s.") % {"index": index})
        try:
            steps[index] = _narrowed(steps[index], change)
        except Invalid as error:
            place = f"steps.{index}"
            raise Invalid(f"{place}.{error}") from None
    for index, step in enumerate(steps):
        if any(steps[earlier].get("struck") for earlier in step.get("needs", ())):
            steps[index] = {**step, "struck": True}
    if canonical(steps) == canonical(plan["steps"]):
        return {}
    if all(step.get("struck") for step in steps):
        raise Invalid(_("Every step is struck. Reject the plan instead."))
    return {"plan": {**plan, "steps": steps}}


def _narrowed(step: PlanStep, change: Mapping[str, Any]) -> PlanStep:
    if change.get("strike"):
        return {**step, "struck": True}
    times = change.get("times", step["times"])
    if type(times) is not int or not 1 <= times <= step["times"]:
        name, cause = "times", _("Give a whole number from 1 to %(most)s.")
        raise Invalid(f"{name}: " + cause % {"most": step["times"]})
    bounds = dict(step["arguments"])
    for name, given in change.get("arguments", {}).items():
        if name not in bounds:
            raise Invalid(f"{name[:100]}: " + _("The step has no such argument."))
        bounds[name] = _narrower(step["tool"], name, bounds[name], given)
    return {**step, "times": times, "arguments": bounds}


def _narrower(tool: str, name: str, bound: Bound, given: Json) -> Bound:
    limit = "exactly" if bound["limit"] == "anything" else bound["limit"]
    kept = given if limit == "one_of" and isinstance(given, list) else [given]
    forms = [catalog.loaded_tool(tool).final_argument(name, each) for each in kept]
    values = [value for _, value in forms]
    inside = values and all(admits(bound, value) for value in values)
    if not inside or (limit == "at_most" and not is_number(values[0])):
        raise Invalid(f"{name}: " + _("A step can only be narrowed. Stay within its bounds."))
    if bound["limit"] == limit and {*map(canonical, values)} == {*map(canonical, bound["values"])}:
        return bound
    return Bound(limit=limit, shown=[shown for shown, _ in forms], values=values)
