"""Inputs for stored values. They only turn text into JSON: the tool validates."""

from typing import Any, Literal

import orjson
from django import forms
from django.utils.html import escape

from approvals.inbox.wording import label_of
from audit.errors import Invalid
from audit.pages.text import as_json, visible
from audit.values import Json, plain

# A literal is a number, true, false or null. Anything else typed there is passed on as text.
Notation = Literal["text", "literal", "json"]
Schema = dict[str, Any]

ONE_LINE = 60
SCALARS = {"string", "number", "integer", "boolean", "null"}


class TypedText(forms.Field):
    """Keeps whatever was typed, apart from the carriage returns that browsers add."""

    def to_python(self, value: Any) -> str:
        return str(value or "").replace("\r\n", "\n")


class ValueField(TypedText):
    def __init__(self, key: str, notation: Notation, text: str = "", help_text: str = "") -> None:
        self.key, self.notation = key, notation
        attributes = {"spellcheck": "false", "class": notation}
        widget: forms.Widget = forms.TextInput(attributes)
        if notation == "json" or "\n" in text or len(text) > ONE_LINE:
            rows = min(max(4, text.count("\n") + 1), 16)
            widget = forms.Textarea({**attributes, "rows": rows})
        super().__init__(
            label=label_of(key) or "Result",
            initial=text,
            required=False,
            widget=widget,
            help_text=visible(help_text),
        )

    def value_of(self, text: str) -> Json:
        if self.notation == "text":
            return text
        try:
            return plain(orjson.loads(text))
        except orjson.JSONDecodeError as error:
            if self.notation == "literal":
                return text
            raise Invalid(f"{self.key or 'result'}: This is not JSON: {error}") from None


def argument_field(name: str, value: Json) -> ValueField:
    # A browser would alter or hide some characters, and that must not pass for an edit.
    if isinstance(value, str) and "\r" not in value and visible(value) == escape(value):
        return ValueField(name, "text", value)
    if isinstance(value, str | list | dict):
        return ValueField(name, "json", as_json(value), "As JSON.")
    return ValueField(name, "literal", as_json(value))


class ResultFields:
    """The inputs for what a tool would have returned, from its JSON Schema."""

    def __init__(self, schema: Schema) -> None:
        self._definitions = schema.get("$defs", {})
        properties = schema.get("properties", {})
        self._flat = bool(properties) and all(map(self._scalar, properties.values()))
        self._required = schema.get("required", [])
        self._schemas: dict[str, Schema] = properties if self._flat else {"": schema}
        if schema.get("type") == "null":
            self._schemas = {}
        self.fields = [self._field(key, each) for key, each in self._schemas.items()]

    def result(self, typed: dict[str, str]) -> Json:
        """`typed` is by key. A blank input leaves its value to the tool's default, if any."""
        given = {f.key: f.value_of(typed[f.key]) for f in self.fields if typed[f.key].strip()}
        if not self._flat:
            return given.get("")
        nullable = (key for key in self._required if "null" in self._types(self._schemas[key]))
        return dict.fromkeys(nullable) | given

    def _field(self, key: str, schema: Schema) -> ValueField:
        if not self._scalar(schema):
            names = ", ".join(schema.get("properties", ()))
            return ValueField(key, "json", "", f"As JSON, with {names}." if names else "As JSON.")
        types = self._types(schema)
        choices = [str(c) for option in self._options(schema) for c in option.get("enum", ())]
        choices += ["true", "false"] * ("boolean" in types)
        hints = [f"One of: {', '.join(choices)}."] if choices else []
        if "null" in types or (self._flat and key not in self._required):
            hints.append("Optional.")
        return ValueField(key, "text" if "string" in types else "literal", "", " ".join(hints))

    def _options(self, schema: Schema) -> list[Schema]:
        return [
            self._definitions.get(option.get("$ref", "").rpartition("/")[2], option)
            for option in schema.get("anyOf", [schema])
        ]

    def _types(self, schema: Schema) -> set[str]:
        return {str(option.get("type")) for option in self._options(schema)}

    def _scalar(self, schema: Schema) -> bool:
        return self._types(schema) <= SCALARS
