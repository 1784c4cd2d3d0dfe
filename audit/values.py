"""The defined form in which any Python value is stored in a body (docs/log-format.md)."""

import base64
import dataclasses
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from audit.errors import Invalid

MAX_DEPTH = 64
BYTES = "$bytes"

Json = Any
_NOTHING_BUT_JSON = (
    orjson.OPT_STRICT_INTEGER
    | orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
    | orjson.OPT_PASSTHROUGH_SUBCLASS
)


def canonical(value: Json) -> bytes:
    """Equal for equal values, and RFC 8785 for what an entry may hold."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def stored_leaf(value: Any) -> Json:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else format(Decimal(value), "f")
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, bytes | bytearray):
        return {BYTES: base64.b64encode(value).decode()}
    return to_jsonable_python(value, fallback=lambda unknown: stored_leaf(repr(unknown)))


def dumped(model: BaseModel) -> Any:
    return model.model_dump(round_trip=True, by_alias=False, warnings=False)


class Form(NamedTuple):
    """How `plain` treats what JSON has no form for."""

    leaf: Callable[[Any], Json] = stored_leaf
    model: Callable[[BaseModel], Any] = dumped


STORED = Form()


def is_simple(value: Any) -> bool:
    """Whether it is its own stored form, and holds nothing that could be changed in place."""
    kind = type(value)
    if kind is str:
        return bool(value.isascii())
    return value is None or kind is bool or (kind is int and -(2**63) <= value < 2**63)


def plain(value: Any, form: Form = STORED, room: int = MAX_DEPTH) -> Json:
    """A copy of the value that JSON and both databases accept, with sets sorted."""
    kind = type(value)
    if kind is not dict and kind is not list and is_simple(value):
        return value
    if room < 0:
        raise Invalid(f"The value is nested more than {MAX_DEPTH} levels deep.")
    # Every argument passes here, so what needs no change is recognised without a call.
    if kind is dict or (kind is not list and kind is not tuple and isinstance(value, Mapping)):
        copy = {}
        for key, item in value.items():
            same = item is None or item is True or (type(item) is str and item.isascii())
            name = key if type(key) is str and key.isascii() else _key(key)
            copy[name] = item if same else plain(item, form, room - 1)
        return copy
    if isinstance(value, (list, tuple)):
        return [plain(item, form, room - 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, form, room - 1) for item in value), key=canonical)
    return _plain_object(value, form, room)


def plain_with_json(value: Any, room: int) -> tuple[Json, bytes]:
    """`plain(value)` and its JSON. Most values are plain already, and orjson copies them faster."""
    try:
        text = orjson.dumps(value, option=_NOTHING_BUT_JSON)
        if text.count(b"{") + text.count(b"[") <= room and (copy := orjson.loads(text)) == value:
            return copy, text
    except orjson.JSONEncodeError:
        pass
    copy = plain(value, room=room)
    return copy, orjson.dumps(copy)


def _plain_object(value: Any, form: Form, room: int) -> Json:
    if isinstance(value, Enum):
        return plain(value.value, form, room)
    if isinstance(value, BaseModel):
        return plain(form.model(value), form, room)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return plain(fields, form, room)
    return form.leaf(value)


def _key(key: Any) -> str:
    stored = plain(key)
    return stored if isinstance(stored, str) else canonical(stored).decode()


def with_bytes(value: Json) -> Any:
    """Turns stored bytes back into bytes, for types that declare them."""
    if isinstance(value, list):
        return [with_bytes(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {BYTES}:
        return base64.b64decode(value[BYTES])
    return {key: with_bytes(item) for key, item in value.items()}
