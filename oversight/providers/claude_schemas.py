"""Types as the Claude API can enforce them, within its limits for one request."""

from collections import Counter
from contextlib import suppress
from typing import Any

from oversight.providers.base import ProviderError, Question

Schema = dict[str, Any]
# Over the answer's schema and all strict tools together.
LIMITS = Counter(tools=20, optional=24, unions=16)


def typed_parts(question: Question) -> dict[str, Any]:
    """Bounds, patterns and defaults move into descriptions; the engine still validates them."""
    from anthropic import transform_schema

    parts: dict[str, Any] = {}
    used: Counter[str] = Counter()
    if question.schema is not None:
        used = _weight(question.schema)
        answer = {"type": "json_schema", "schema": transform_schema(question.schema)}
        parts["output_config"] = {"format": answer}
    for name, description, schema in question.tools:
        tool: dict[str, Any] = {"name": name, "description": description, "input_schema": schema}
        # Any other tool goes with its own schema, which then guides the model without binding it.
        with suppress(ProviderError):
            if (with_it := used + _weight(schema) + Counter(tools=1)) <= LIMITS:
                tool |= {"input_schema": transform_schema(schema), "strict": True}
                used = with_it
        parts.setdefault("tools", []).append(tool)
    return parts


def _weight(schema: Schema) -> Counter[str]:
    return _weigh(schema, schema.get("title", "reply"), schema.get("$defs", {}), {})


def _weigh(
    node: Schema | bool, place: str, defs: Schema, done: dict[str, Counter[str] | None]
) -> Counter[str]:
    """Refuses what `transform_schema` would let through to fail, or to mean something else."""
    if not isinstance(node, dict):
        raise _inexpressible(place, "has no type. Give it one")
    if "$ref" in node:
        name = node["$ref"].removeprefix("#/$defs/")
        if name not in defs:
            raise _inexpressible(place, "refers to a schema outside its own $defs")
        if name not in done:
            done[name] = None
            done[name] = _weigh(defs[name], name, defs, done)
        if (known := done[name]) is None:
            raise _inexpressible(place, "is recursive. Use a flat list")
        return known
    if fault := _fault(node):
        raise _inexpressible(place, fault)
    fields, choices = node.get("properties", {}), [*node.get("anyOf", ()), *node.get("oneOf", ())]
    weight = Counter(
        optional=len(fields.keys() - node.get("required", ())),
        unions=int(bool(choices) or isinstance(node.get("type"), list)),
    )
    for name, child in fields.items():
        weight += _weigh(child, f"{place}.{name}", defs, done)
    items = [node["items"]] if "items" in node else []
    for child in (*items, *choices, *node.get("allOf", ())):
        weight += _weigh(child, place, defs, done)
    return weight


def _fault(node: Schema) -> str | None:
    if "prefixItems" in node:
        return "is a tuple of fixed length. Use a model with named fields"
    if any(isinstance(value, dict | list) for value in node.get("enum", [node.get("const")])):
        return "has lists or objects as choices. Use strings, numbers or booleans"
    if not node.keys() & {"type", "enum", "const", "anyOf", "oneOf", "allOf"}:
        return "has no type. Give it one"
    has_free_keys = node.get("additionalProperties", "properties" not in node)
    if "object" in node.get("type", "") and has_free_keys and not node.get("properties"):
        return "is a dict, which would always be empty. Use a model, or a list of models"
    return None


def _inexpressible(place: str, fault: str) -> ProviderError:
    return ProviderError(f"Claude cannot return this type: {place} {fault}.")
