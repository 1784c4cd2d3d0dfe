"""A reviewer's changes to the arguments of a call."""

from approvals.catalog import ToolSpec
from approvals.gate.bounds import is_number
from audit.errors import Invalid
from audit.events import Event
from audit.values import Json, canonical


def edit(tool: ToolSpec, opened: Event, given: dict[str, Json]) -> dict[str, Json]:
    """What the decision records about the edit. Empty if nothing really changes."""
    before = tool.final_arguments(opened.body["arguments"])
    after = tool.final_arguments(before.stored | given)
    changed = [
        name
        for name, value in after.values.items()
        if canonical(value) != canonical(before.values[name])
    ]
    if fixed := [name for name in changed if name not in opened.body["editable"]]:
        raise Invalid(f"{', '.join(fixed)} cannot be edited.")
    if not changed:
        return {}
    return {
        "arguments": before.stored | {name: after.stored[name] for name in changed},
        "raised": any(_raised(before.values[name], after.values[name]) for name in changed),
    }


def _raised(before: Json, after: Json) -> bool:
    """Whether any number grew, in value or in size, or appeared where there was none."""
    if isinstance(after, dict):
        earlier = before if isinstance(before, dict) else {}
        return any(_raised(earlier.get(key), value) for key, value in after.items())
    if isinstance(after, list):
        padded = (before if isinstance(before, list) else []) + [None] * len(after)
        return any(map(_raised, padded, after))
    before, after = _as_number(before), _as_number(after)
    if is_number(before):
        return not (is_number(after) and after <= before and abs(after) <= abs(before))
    return is_number(after)


def _as_number(value: Json) -> Json:
    """Some tools take their amounts as text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value
