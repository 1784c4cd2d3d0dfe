"""Which sort of input a JSON Schema calls for."""

import re
from datetime import date, datetime
from typing import Any, NamedTuple

from audit.values import Json, canonical

Schema = dict[str, Any]

_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}
_CONTAINERS = {dict: "object", list: "array"}


class Shape(NamedTuple):
    # nothing, choice, decimal, number, integer, string, date, date-time, object, array or json.
    sort: str
    schema: Schema
    nullable: bool
    refs: frozenset[str]  # The definitions that lead here.


def shape_of(schema: Schema, value: Json, definitions: Schema, refs: frozenset[str]) -> Shape:
    """`value` is the proposed one, if any. What no simple input could hold is JSON."""
    options = schema.get("anyOf") or [schema]
    if isinstance(schema.get("type"), list):
        options = [schema | {"type": each} for each in schema["type"]]
    named = {option["$ref"] for option in options if "$ref" in option}
    options = [definitions.get(o.get("$ref", "").rpartition("/")[2], o) for o in options]
    real = [option for option in options if option.get("type") != "null"]
    nullable = len(real) < len(options) or real == [{}]
    if not real:
        return Shape("nothing", schema, True, refs)
    sort, chosen = _sort(real, value)
    if named & refs or not _holds(sort, chosen, value):
        sort = "json"
    return Shape(sort, chosen | {"description": schema.get("description")}, nullable, refs | named)


def schema_of(value: Json) -> Schema:
    """For a number in stored form, where a decimal is text."""
    if isinstance(value, str):
        return {"anyOf": [{"type": "number"}, {"type": "string"}]}
    return {"type": _TYPES[type(value)]}


def _sort(options: list[Schema], value: Json) -> tuple[str, Schema]:
    first, types = options[0], [option.get("type") for option in options]
    if all(choices := [_choices(option) for option in options]):
        return "choice", {"enum": [choice for each in choices for choice in each]}
    if types == ["number", "string"] and not isinstance(value, int | float):
        return "decimal", first  # As pydantic describes a Decimal.
    if len(options) > 1:
        return "json", {}
    if not first and type(value) in _TYPES:
        # Any JSON is admitted, so a whole number may become a fraction.
        return _sort([{"type": "number" if type(value) is int else _TYPES[type(value)]}], value)
    if types == ["string"] and first.get("format") in ("date", "date-time"):
        return first["format"], first
    if (types == ["object"] and not first.get("properties")) or "prefixItems" in first:
        return "json", first
    return str(types[0] or "json"), first


def _choices(schema: Schema) -> list[Json]:
    if "const" in schema:
        return [schema["const"]]
    return list(schema.get("enum", [True, False] * (schema.get("type") == "boolean")))


def _holds(sort: str, schema: Schema, value: Json) -> bool:
    """A result is stored even if it does not fit its type."""
    if value is None:
        return True
    if sort == "choice":
        return canonical(value) in map(canonical, schema["enum"])
    if sort == "decimal":
        return isinstance(value, str) and bool(_DECIMAL.fullmatch(value))
    if sort in ("date", "date-time"):
        return _is_moment(value, date if sort == "date" else datetime)
    found = (_TYPES | _CONTAINERS).get(type(value))
    return found == sort or (found, sort) == ("integer", "number")


def _is_moment(value: Json, kind: type[date]) -> bool:
    try:
        # A time in the first or last year may not exist in the reader's zone.
        return 1 < kind.fromisoformat(value).year < date.max.year and value[7] == "-"
    except (TypeError, ValueError):
        return False
