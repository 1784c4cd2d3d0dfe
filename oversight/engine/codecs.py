"""Typed values on their way into the log and back out of it."""

import dataclasses
import inspect
import math
import typing
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any

import pydantic
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typing_extensions import is_typeddict

from approvals.catalog import Arguments
from audit.errors import Invalid, TooLarge, explain
from audit.values import Json, canonical, plain, stored_leaf, with_bytes
from oversight.errors import DefinitionError

MAX_VALUE_BYTES = 4 * 2**20
_SECRETS = (pydantic.SecretStr, pydantic.SecretBytes, pydantic.Secret)


def limited(value: Json) -> Json:
    if len(canonical(value)) > MAX_VALUE_BYTES:
        raise TooLarge(f"The value is larger than {MAX_VALUE_BYTES:,} bytes.")
    return value


def comparable(value: Any) -> Json:
    """The value as conditions and bounds see it. Refuses what they could not compare exactly."""
    return plain(value, _comparable_leaf)


def _comparable_leaf(value: Any) -> Json:
    if isinstance(value, float | Decimal):
        if not Decimal(value).is_finite() or not math.isfinite(number := float(value)):
            raise Invalid("a number must be finite")
        if isinstance(value, Decimal) and Decimal(repr(number)) != value:
            raise Invalid("too many digits to compare exactly; round it to 15 or fewer")
        return number
    if isinstance(value, _SECRETS):
        raise Invalid("a secret cannot be logged; let the tool fetch its own")
    if not isinstance(value, str | int | bytes):
        return to_jsonable_python(value)
    if not isinstance(value, bytes) and stored_leaf(value) != value:
        raise Invalid("text must be valid Unicode, and an integer must fit in 64 bits")
    return stored_leaf(value)


def _types_in(annotation: Any, seen: set[int]) -> Iterator[Any]:
    if id(annotation) in seen:
        return
    seen.add(id(annotation))
    yield (origin := typing.get_origin(annotation) or annotation)
    inner = [*typing.get_args(annotation), *filter(None, [getattr(origin, "__value__", None)])]
    if isinstance(origin, type) and issubclass(origin, BaseModel):
        inner += [field.annotation for field in origin.model_fields.values()]
    elif isinstance(origin, type) and (
        dataclasses.is_dataclass(origin) or is_typeddict(origin) or issubclass(origin, tuple)
    ):
        inner += typing.get_type_hints(origin).values()
    for each in inner:
        yield from _types_in(each, seen)


class Codec:
    def __init__(self, annotation: Any, what: str) -> None:
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            types = [each for each in _types_in(annotation, set()) if isinstance(each, type)]
        except (pydantic.PydanticUserError, NameError) as error:
            cause = str(error).partition("\n")[0]
            raise DefinitionError(f"{what} has a type that cannot be recorded: {cause}") from None
        if any(issubclass(each, _SECRETS) for each in types):
            raise DefinitionError(
                f"{what} is typed as a secret, which cannot be logged or replayed. "
                "Let the tool that needs the secret fetch it."
            )
        self._has_bytes = bytes in types

    def schema(self) -> dict[str, Any]:
        return self.adapter.json_schema(by_alias=False)

    def dump(self, value: Any) -> Any:
        return self.adapter.dump_python(value, round_trip=True, by_alias=False, warnings=False)

    def encode(self, value: Any) -> Json:
        return limited(plain(self.dump(value)))

    def decode(self, stored: Any) -> Any:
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
        typed = self.validate(given, name)
        try:
            dumped = self.dump(typed)
            stored, value = plain(dumped), comparable(dumped)
        except ValueError as error:
            raise Invalid(f"{name}: {error}") from None
        # The tool gets the stored form validated again. That must be the value that was approved.
        if plain(self.dump(self.validate(stored, name))) != stored:
            raise Invalid(f"{name}: its validator changes the value each time that it runs")
        return stored, value


def _copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if type(value) is list else value


class Signature:
    """The parameters and result of a flow or tool."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = name = function.__name__
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise DefinitionError(f"{name} must be a plain function, not async or a generator.")
        try:
            self._signature = inspect.signature(function, eval_str=True)
        except NameError as error:
            raise DefinitionError(f"The annotations of {name} cannot be read: {error}") from None
        self.codecs: dict[str, Codec] = {}
        self._defaults: dict[str, FieldInfo] = {}
        for parameter in self._signature.parameters.values():
            self._add(parameter)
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

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return self._signature.bind(*args, **kwargs).arguments

    def complete(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Adds the defaults."""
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
        arguments = Arguments({}, {})
        for name, value in self.complete(given).items():
            arguments.stored[name], arguments.values[name] = self.codecs[name].final(value, name)
        limited(arguments.stored)
        return arguments

    def decode(self, stored: Mapping[str, Json]) -> dict[str, Any]:
        complete = self.complete(stored)
        return {name: self.codecs[name].validate(value, name) for name, value in complete.items()}


def _or_any(annotation: Any) -> Any:
    return Any if annotation is inspect.Parameter.empty else annotation
