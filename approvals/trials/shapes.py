"""What conditions will find in a tool's arguments, as far as their JSON Schemas tell."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from pydantic import PydanticUserError

from approvals.catalog import ToolSpec
from approvals.trials.outside import OutsideTool
from audit.language import Words
from audit.values import Json

Schema = dict[str, Any]

MAX_DEPTH = 5  # A model may contain itself.
_KINDS: dict[str, tuple[Words, Json]] = {
    "string": (gettext_lazy("text"), "1"),
    "number": (gettext_lazy("a decimal number"), 1.5),
    "integer": (gettext_lazy("a whole number"), 3),
    "boolean": (gettext_lazy("true or false"), True),
    "array": (gettext_lazy("a list"), []),
    "object": (gettext_lazy("a mapping"), {}),
}


@dataclass(frozen=True)
class Shape:
    kind: str = ""  # A JSON Schema type, or empty if it may be several.
    nullable: bool = False
    choices: Sequence[Json] = ()
    fields: dict[str, "Shape"] = field(default_factory=dict)
    rest: "Shape | None" = None  # Of a list's items, or of a mapping's other values.

    @property
    def words(self) -> str:
        return str(_KINDS[self.kind][0]) if self.kind else _("of any type")

    @property
    def numeric(self) -> bool:
        return self.kind in ("number", "integer")

    def part(self, key: str | int) -> "Shape | None":
        """None if there can be no such part."""
        if not self.kind:
            return UNKNOWN
        if self.kind == "array":
            return self.rest if isinstance(key, int) else None
        return self.fields.get(str(key), self.rest)

    def at(self, path: Sequence[str | int]) -> "Shape | None":
        shape: Shape | None = self
        for key in path:
            shape = shape and shape.part(key)
        return shape

    def example(self, nulls: bool = False) -> Json:
        """Parts of unknown type are left out."""
        if nulls and self.nullable:
            return None
        if self.kind == "object":
            return {name: part.example(nulls) for name, part in self.fields.items() if part.kind}
        if self.kind == "array" and self.rest and self.rest.kind:
            return [self.rest.example(nulls)]
        return _KINDS[self.kind][1]


UNKNOWN = Shape()


def shape_of(tool: ToolSpec | OutsideTool) -> Shape:
    with suppress(PydanticUserError):  # Some types have no schema.
        schemas = tool.argument_schemas().items()
        return Shape("object", fields={name: shape_from(schema) for name, schema in schemas})
    return UNKNOWN


def shape_from(schema: Schema) -> Shape:
    return _shape(schema, schema.get("$defs", {}), 0)


def _shape(schema: Any, definitions: Schema, depth: int) -> Shape:
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return UNKNOWN
    options = [
        definitions.get(option.get("$ref", "").rpartition("/")[2], option)
        for option in schema.get("anyOf", [schema])
    ]
    real = [option for option in options if option.get("type") != "null"]
    nullable, kinds = len(real) < len(options), [str(option.get("type")) for option in real]
    if kinds == ["number", "string"]:  # A Decimal, which may be given as text.
        return Shape("number", nullable)
    if len(real) != 1 or kinds[0] not in _KINDS or real[0].get("format") in ("binary", "base64url"):
        return Shape(nullable=nullable)
    [only], [kind] = real, kinds
    fields = {n: _shape(s, definitions, depth + 1) for n, s in only.get("properties", {}).items()}
    rest = None
    if kind == "array":
        rest = _shape(only.get("items"), definitions, depth + 1)
    elif kind == "object" and (only.get("additionalProperties") or "properties" not in only):
        rest = _shape(only.get("additionalProperties"), definitions, depth + 1)
    return Shape(kind, nullable, only.get("enum", ()), fields, rest)
