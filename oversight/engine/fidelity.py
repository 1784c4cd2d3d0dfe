"""Whether a value survives its trip through the log. One that would not is never passed on."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from audit.values import plain


def change(before: Any, after: Any, untyped_ok: bool, path: str) -> str | None:
    """Where `after` differs from `before`. With `untyped_ok`, a value may be its stored form."""
    if isinstance(after, BaseModel) or dataclasses.is_dataclass(after):
        # A subclass may come back as the declared class, if it has no fields to lose.
        if not isinstance(before, type(after)):
            return path
        given, back = fields_of(before), fields_of(after)
        if isinstance(before, BaseModel) and given.keys() == back.keys():
            # Defaults are not validated, so one may come back in the type that it stands for.
            given |= {
                name: back[name]
                for name in given.keys() - before.model_fields_set
                if _is_default(before, name)
            }
        return change(given, back, untyped_ok, path)
    if isinstance(before, Mapping) and isinstance(after, Mapping) and before.keys() == after.keys():
        pairs = [(before[key], after[key], f"{path}.{key}") for key in before]
    elif (
        isinstance(before, list | tuple)
        and isinstance(after, list | tuple)
        and len(before) == len(after)
    ):
        pairs = [(*pair, f"{path}.{n}") for n, pair in enumerate(zip(before, after, strict=True))]
    elif before == after:
        return None
    elif type(before) is type(after) and (untyped_ok or not isinstance(before, Mapping)):
        return None if plain(before) == plain(after) else path  # NaN, or text that was broken.
    elif type(before) in (str, int, float) and str(plain(after)) == str(before):
        return None  # A plain dataclass validates nothing, so its text has only now got its type.
    else:
        return None if untyped_ok and plain(before) == after else path
    return next(filter(None, (change(a, b, untyped_ok, where) for a, b, where in pairs)), None)


def _is_default(model: BaseModel, name: str) -> bool:
    return getattr(model, name) is type(model).model_fields[name].default


def fields_of(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        declared = {name: getattr(value, name) for name in type(value).model_fields}
        return declared | (value.model_extra or {})
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def leave_out_unset(value: Any, dumped: Any) -> None:
    """A field that was never set and is None stays unset, so a partial update stays partial."""
    if isinstance(value, BaseModel) and isinstance(dumped, dict):
        for name, field in type(value).model_fields.items():
            if field.default is None and name not in value.model_fields_set:
                dumped.pop(name, None)
        value = fields_of(value)
    if isinstance(value, Mapping) and isinstance(dumped, dict):
        for key in value.keys() & dumped.keys():
            leave_out_unset(value[key], dumped[key])
    elif isinstance(value, list | tuple) and isinstance(dumped, list | tuple):
        for pair in zip(value, dumped, strict=False):
            leave_out_unset(*pair)
