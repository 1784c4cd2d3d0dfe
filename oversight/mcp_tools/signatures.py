"""A tool's parameters, taken from a JSON Schema instead of a function."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from pydantic import AfterValidator, WithJsonSchema
from pydantic.fields import FieldInfo
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from approvals.catalog import Arguments
from audit.errors import Invalid
from audit.values import Json
from oversight.engine.codecs import Codec, Signature, comparable
from oversight.errors import DefinitionError

MAX_PARTS = 20_000
Schema = dict[str, Any]


class SchemaSignature(Signature):
    """Rules, plans and forms expect a value for every argument. None stands for one left out."""

    def __init__(self, name: str, schema: Schema) -> None:
        self.name, self.codecs, self._defaults = name, {}, {}
        self.result = Codec(Any, f"The result of {name}")
        self._sends_null: set[str] = set()
        kind = validator_for(schema, Draft202012Validator)
        try:
            kind.check_schema(schema)
            self._inlined: Schema = _Inliner(schema).inline(schema, frozenset("#"))
        except (SchemaError, Unresolvable, ValueError, RecursionError) as error:
            cause = str(error).partition("\n")[0][:200]
            raise DefinitionError(f"The schema of {name} cannot be used: {cause}") from None
        # With a registry of its own, a validator never fetches a reference.
        self._validator: Validator = kind(schema, registry=Registry())
        required = schema.get("required", [])
        for argument, own in (dict.fromkeys(required, True) | schema.get("properties", {})).items():
            self._add_argument(argument, self._validator.evolve(schema=own), argument in required)

    def _add_argument(self, name: str, validator: Validator, required: bool) -> None:
        shown = self._inlined.get("properties", {}).get(name)
        shown = shown if isinstance(shown, dict) else {}
        default, nullable = shown.get("default"), validator.is_valid(None)
        if nullable and (required or default is not None):
            self._sends_null.add(name)
        if not required:
            self._defaults[name] = FieldInfo(
                default=default if validator.is_valid(default) else None
            )
            if not nullable:
                options = [*shown.get("anyOf", [shown]), {"type": "null"}]
                shown = {"anyOf": options, "description": shown.get("description", "")}
        checked = AfterValidator(partial(_checked, validator, required))
        self.codecs[name] = Codec(Annotated[Any, checked, WithJsonSchema(shown)], name)

    def schema(self) -> Schema:
        return {"properties": {}, **self._inlined}

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if args:
            raise TypeError(f"{self.name} takes its arguments by name.")
        return kwargs

    def final(self, given: Mapping[str, Any]) -> Arguments:
        arguments = super().final(given)
        _checked(self._validator, True, self.sent(arguments.stored))
        return arguments

    def sent(self, stored: Mapping[str, Json]) -> dict[str, Json]:
        return {n: v for n, v in stored.items() if v is not None or n in self._sends_null}


def _checked(validator: Validator, required: bool, given: Any) -> Json:
    value = comparable(given)  # A Decimal travels as a number, if that loses nothing.
    if (required or value is not None) and (fault := best_match(validator.iter_errors(value))):
        place = "".join(f"{part}: " for part in fault.absolute_path)
        raise Invalid(f"{place}{fault.message}"[:300])
    return value


class _Inliner:
    """Replaces references, so that each argument's schema stands alone in a form or a prompt."""

    def __init__(self, root: Schema) -> None:
        self.resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))
        self.parts = 0

    def inline(self, part: Any, within: frozenset[str], names: bool = False) -> Any:
        """With `names`, the keys are those of properties, and not keywords."""
        self.parts += 1
        if self.parts > MAX_PARTS:
            raise ValueError(f"it has more than {MAX_PARTS:,} parts.")
        if isinstance(part, list):
            return [self.inline(each, within) for each in part]
        if not isinstance(part, dict):
            return part
        own = {
            key: self.inline(value, within, not names and key == "properties")
            for key, value in part.items()
            if names or key not in ("$ref", "$defs", "definitions")
        }
        reference = None if names else part.get("$ref")
        if not isinstance(reference, str) or reference in within:  # Recursion shows as any JSON.
            return own
        target = self.inline(self.resolver.lookup(reference).contents, within | {reference})
        return target | own if isinstance(target, dict) else own
