"""Typed values on their way into the log and back out of it."""

import dataclasses
import inspect
import math
import typing
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Final

import pydantic
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from approvals.catalog import Arguments
from audit.errors import Invalid, TooLarge, explain
from audit.scrubbing import scrubbed
from audit.values import Form, Json, canonical, is_simple, plain, stored_leaf, with_bytes
from oversight.engine.fidelity import change, fields_of, leave_out_unset
from oversight.errors import DefinitionError

MAX_VALUE_BYTES = 4 * 2**20
_MODE: Final = "validation"
_JSON_TYPES = (str, int, float, bool, type(None), list, dict)
_SECRETS = (pydantic.SecretStr, pydantic.SecretBytes, pydantic.Secret)


def limited(value: Json) -> Json:
    """The value as the log will hold it."""
    as_json = canonical(value)
    if len(as_json) > MAX_VALUE_BYTES:
        raise TooLarge(f"The value is larger than {MAX_VALUE_BYTES:,} bytes.")
    return scrubbed(value, as_json)


def comparable(value: Any) -> Json:
    """The value as conditions and bounds see it. Refuses what they could not compare exactly."""
    return plain(value, _COMPARABLE)


def as_facts(value: Any) -> Json:
    """A fact is often a quotient, so it is rounded where an argument would be refused."""

    def leaf(fact: Any) -> Json:
        return _comparable_leaf(float(fact) if isinstance(fact, Decimal) else fact)

    return plain(value, Form(leaf, _raw_fields))


def as_written(value: Any) -> Json:
    """Without the fields that took their default, which may differ by execution or deploy."""
    return plain(value, _AS_WRITTEN)


def _raw_fields(model: BaseModel, names: Container[str] | None = None) -> Any:
    if isinstance(model, pydantic.RootModel):
        return model.root
    return {
        name: value for name, value in fields_of(model).items() if names is None or name in names
    }


def _comparable_leaf(value: Any) -> Json:
    if isinstance(value, float | Decimal):
        if not Decimal(value).is_finite() or not math.isfinite(number := float(value)):
            raise Invalid("a number must be finite")
        if isinstance(value, Decimal) and Decimal(repr(number)) != value:
            raise Invalid("too many digits to compare exactly; round it to 15 or fewer")
        return number + 0.0  # Not -0.0.
    if isinstance(value, _SECRETS):
        raise Invalid("a secret cannot be logged; let the tool fetch its own")
    if isinstance(value, str | int) and stored_leaf(value) != value:
        raise Invalid("text must be valid Unicode, and an integer must fit in 64 bits")
    return stored_leaf(value)


_COMPARABLE = Form(_comparable_leaf, _raw_fields)
_AS_WRITTEN = Form(model=lambda model: _raw_fields(model, model.model_fields_set))


def _types_in(annotation: Any, seen: dict[int, Any]) -> Iterator[Any]:
    if id(annotation) in seen:
        return
    seen[id(annotation)] = annotation
    yield (origin := typing.get_origin(annotation) or annotation)
    if origin in (dict, list, tuple, set, object) and not typing.get_args(annotation):
        yield Any
    inner = [*typing.get_args(annotation), *filter(None, [getattr(origin, "__value__", None)])]
    if isinstance(origin, type) and issubclass(origin, BaseModel):
        inner += [field.annotation for field in origin.model_fields.values()]
    elif isinstance(origin, type) and (
        dataclasses.is_dataclass(origin) or is_typeddict(origin) or issubclass(origin, tuple)
    ):
        inner += typing.get_type_hints(origin).values()
    for each in inner:
        yield from _types_in(each, seen)


def _is_set_of_objects(annotation: Any) -> bool:
    members = (
        typing.get_args(annotation) if typing.get_origin(annotation) in (set, frozenset) else ()
    )
    return any(hasattr(each, "model_fields") or dataclasses.is_dataclass(each) for each in members)


class Codec:
    def __init__(self, annotation: Any, what: str) -> None:
        self.annotation = annotation
        seen: dict[int, Any] = {}
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            parts = list(_types_in(annotation, seen))
        except (pydantic.PydanticUserError, NameError) as error:
            cause = str(error).partition("\n")[0]
            raise DefinitionError(f"{what} has a type that cannot be recorded: {cause}") from None
        types = [each for each in parts if isinstance(each, type)]
        if any(isinstance(each, Enum) and not isinstance(each, str | int) for each in parts):
            raise DefinitionError(
                f"{what} has a Literal of an Enum. Make that a StrEnum or IntEnum."
            )
        if any(map(_is_set_of_objects, seen.values())):
            raise DefinitionError(f"{what} has a set of models or dataclasses. Make that a list.")
        if any(issubclass(each, _SECRETS) for each in types):
            raise DefinitionError(
                f"{what} is typed as a secret, which cannot be logged or replayed. "
                "Let the tool that needs the secret fetch it."
            )
        # Without constraints, such a type's values pass through pydantic unchanged.
        self._bare = annotation if annotation in (str, int, bool) else None
        self._has_bytes, self._untyped = bytes in types, Any in types

    def _passes(self, value: Any) -> bool:
        return type(value) is self._bare and is_simple(value)

    def schema(self) -> dict[str, Any]:
        return self.adapter.json_schema(by_alias=False)

    def dump(self, value: Any) -> Any:
        return self.adapter.dump_python(value, round_trip=True, by_alias=False, warnings=False)

    def encode(self, value: Any) -> Json:
        return limited(plain(self.dump(value)))

    def encode_result(self, value: Any, validated: bool = False) -> Json:
        """Raises if a flow would get something else back. One that misfits its type is stored."""
        if self._passes(value):
            return limited(value)
        typed = value
        if not validated:
            if type(value) in _JSON_TYPES and (stored := plain(self.dump(value))) == value:
                return limited(stored)
            try:
                typed = self.decode(value)
            except ValidationError:
                return self.encode(value)
        stored = plain(self.dump(typed))
        with suppress(ValidationError):
            _require_same(typed, self.decode(stored), self._untyped, "result")
        return limited(stored)

    def decode(self, stored: Any) -> Any:
        if self._passes(stored):
            return stored
        # A copy, so that a flow or tool which changes its value cannot change the record.
        value = with_bytes(stored) if self._has_bytes else _copy(stored)
        return self.adapter.validate_python(value, strict=False, by_name=True)

    def validate(self, given: Any, name: str) -> Any:
        try:
            return self.decode(given)
        except ValidationError as error:
            raise Invalid(explain(error, name)) from None

    def final(self, given: Any, name: str) -> tuple[Json, Json]:
        """The stored and the comparable form of an argument, after validation."""
        if self._passes(given):
            return given, given
        typed = self.validate(given, name)
        try:
            dumped = self.dump(typed)
            leave_out_unset(typed, dumped)
            comparable(typed)  # Refuses what has no faithful stored form, before that is made.
            stored = plain(dumped)
        except ValueError as error:
            raise Invalid(f"{name}: {error}") from None
        # The tool gets the stored form validated again. That must be the value that was approved.
        arriving = self.validate(stored, name)
        _require_same(typed, arriving, False, name)
        return stored, comparable(arriving)


def _require_same(before: Any, after: Any, untyped_ok: bool, name: str) -> None:
    if place := change(before, after, untyped_ok, name):
        raise Invalid(
            f"{place} would come back from the log as another value. Give it one exact type, "
            "with no serializer, exclusion or validator that changes the value each time"
        )


def _copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if type(value) is list else value


class Signature:
    """The parameters and result of a flow or tool."""

    def __init__(self, function: Callable[..., Any], may_await: bool = False) -> None:
        self.name = name = function.__name__
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise DefinitionError(f"{name} must be a plain function, not a generator.")
        if inspect.iscoroutinefunction(function) and not may_await:
            raise DefinitionError(f"{name} must be a plain function. Only a tool may be async.")
        try:
            self._signature = inspect.signature(function, eval_str=True)
        except NameError as error:
            raise DefinitionError(f"The annotations of {name} cannot be read: {error}") from None
        self.codecs: dict[str, Codec] = {}
        self._defaults: dict[str, FieldInfo] = {}
        for parameter in self._signature.parameters.values():
            self._add(parameter)
        kinds = {parameter.kind for parameter in self._signature.parameters.values()}
        self._positional = None if inspect.Parameter.KEYWORD_ONLY in kinds else len(self.codecs)
        self.result = Codec(_or_any(self._signature.return_annotation), f"The result of {name}")

    def _add(self, parameter: inspect.Parameter) -> None:
        what = f"The parameter {parameter.name} of {self.name}"
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise DefinitionError(f"{what} must be one that can be passed by name.")
        annotation, default = _or_any(parameter.annotation), parameter.default
        if default is not parameter.empty:
            field = FieldInfo.from_annotated_attribute(annotation, default)
            annotation = Annotated[(annotation, *field.metadata)] if field.metadata else annotation
            if not field.is_required():
                self._defaults[parameter.name] = field
        self.codecs[parameter.name] = Codec(annotation, what)

    def schema(self) -> dict[str, Any]:
        """Of the arguments as one object."""
        adapters: list[Any] = [(name, _MODE, codec.adapter) for name, codec in self.codecs.items()]
        found, definitions = TypeAdapter.json_schemas(adapters, by_alias=False)
        properties = {name: found[name, _MODE] for name in self.codecs}
        for name, default in self._defaults.items():
            properties[name] |= {"description": default.description} if default.description else {}
        required = [name for name in self.codecs if name not in self._defaults]
        return {"type": "object", "properties": properties, "required": required, **definitions}

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not kwargs and len(args) == self._positional:
            return dict(zip(self.codecs, args, strict=True))
        return self._signature.bind(*args, **kwargs).arguments

    def complete(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Adds the defaults."""
        if [*given] == [*self.codecs]:
            return {**given}
        if unknown := [name for name in given if name not in self.codecs]:
            takes = ", ".join(self.codecs) or "no arguments"
            raise Invalid(f"{self.name} has no argument {unknown[0][:100]!r}. It takes {takes}.")
        if missing := [n for n in self.codecs if n not in given and n not in self._defaults]:
            raise Invalid(f"{self.name} needs a value for {', '.join(missing)}.")
        return {
            name: given[name]
            if name in given
            else self._defaults[name].get_default(call_default_factory=True, validated_data={})
            for name in self.codecs
        }

    def final(self, given: Mapping[str, Any]) -> Arguments:
        stored, values = {}, {}
        for name, value in self.complete(given).items():
            stored[name], values[name] = self.codecs[name].final(value, name)
        if limited(stored) is not stored:
            raise Invalid(
                "An argument holds a key or token of Oversight's, which cannot be logged."
            )
        return Arguments(stored, values)

    def decode(self, stored: Mapping[str, Json]) -> dict[str, Any]:
        complete = self.complete(stored)
        return {name: self.codecs[name].validate(value, name) for name, value in complete.items()}


def _or_any(annotation: Any) -> Any:
    return Any if annotation is inspect.Parameter.empty else annotation
