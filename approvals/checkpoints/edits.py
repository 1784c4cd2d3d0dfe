"""A reviewer's changes to the arguments of a call or to a result, and a person's answer."""

from django.utils.translation import gettext as _

from approvals import catalog
from approvals.catalog import Arguments
from approvals.gate.bounds import is_number
from audit.errors import Invalid, TooLarge
from audit.events import Event
from audit.values import Json, canonical

MAX_ANSWER_BYTES = 2**20
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}
_TYPES |= {list: "array", dict: "object"}


def edit(opened: Event, given: dict[str, Json]) -> dict[str, Json]:
    """What the decision records about the edit. Empty if nothing really changes."""
    before = _final(opened, opened.body["arguments"])
    after = _final(opened, before.stored | given)
    changed = [
        name
        for name, value in after.values.items()
        if canonical(value) != canonical(before.values[name])
    ]
    if fixed := [name for name in changed if name not in opened.body["editable"]]:
        raise Invalid(_("%(names)s cannot be edited.") % {"names": ", ".join(fixed)})
    if not changed:
        return {}
    return {
        "arguments": before.stored | {name: after.stored[name] for name in changed},
        "raised": any(is_raised(before.values[name], after.values[name]) for name in changed),
    }


def _final(opened: Event, given: dict[str, Json]) -> Arguments:
    if "call_id" not in opened.body:
        return catalog.loaded_tool(opened.entry["tool"]).final_arguments(given)
    schema = {"properties": outside_schemas(opened), "additionalProperties": False}
    return Arguments(fitting(schema, given, "arguments"), given)


def outside_schemas(opened: Event) -> dict[str, Json]:
    """No code describes an outside tool, so each argument keeps the type that was proposed."""
    return {
        name: {"type": _TYPES[type(value)]} if value is not None else {}
        for name, value in opened.body["arguments"].items()
    }


def edit_result(opened: Event, given: Json) -> dict[str, Json]:
    if canonical(given) == canonical(opened.body["value"]):
        return {}
    if not opened.body["editable"]:
        raise Invalid(_("This result cannot be edited. Send it back with a comment."))
    return {
        "result": fitting(opened.body["schema"], given),
        "raised": is_raised(opened.body["value"], given),
    }


def fitting(schema: Json, given: Json, name: str = "result") -> Json:
    """Checks a value against a schema. The worker then checks it against the type."""
    from jsonschema import Draft202012Validator, exceptions  # Slow to import.

    if len(canonical(given)) > MAX_ANSWER_BYTES:
        raise TooLarge(_("An answer may have at most %(most)s bytes.") % {"most": MAX_ANSWER_BYTES})
    faults = Draft202012Validator(schema).iter_errors(given)
    if fault := exceptions.best_match(faults):
        place = ".".join(map(str, [name, *fault.absolute_path]))
        raise Invalid(f"{place}: {fault.message[:300]}")
    return given


def is_raised(before: Json, after: Json) -> bool:
    """Whether any number grew, in value or in size, or appeared where there was none."""
    if isinstance(after, dict):
        earlier = before if isinstance(before, dict) else {}
        return any(is_raised(earlier.get(key), value) for key, value in after.items())
    if isinstance(after, list):
        padded = (before if isinstance(before, list) else []) + [None] * len(after)
        return any(map(is_raised, padded, after))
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
