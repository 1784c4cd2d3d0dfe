"""Flows and tools are known by name, in policy and in the log, so a name means one thing."""

import importlib
import traceback
from collections.abc import Iterable
from contextvars import ContextVar, copy_context
from typing import Any

from oversight.errors import DefinitionError

MAX_NAME = 100
_loading = ContextVar("loading_flows", default=False)


def register(catalog: dict[str, Any], new: Any, again: bool = True) -> None:
    """`again` lets a test define the same thing anew. A module that is being served never may."""
    if not new.name.isidentifier() or len(new.name) > MAX_NAME:
        raise DefinitionError(f"{new.name} needs a function name of at most {MAX_NAME} characters.")
    # Rules match names in any letter case.
    for name, known in catalog.items():
        replaces = again and not _loading.get() and _origin(known) == _origin(new)
        if name.casefold() == new.name.casefold() and not replaces:
            raise DefinitionError(f"{_origin(new)} has the same name as {_origin(known)}.")
    catalog[new.name] = new


def _origin(defined: Any) -> str:
    return f"{defined.function.__module__}.{defined.function.__qualname__}"


def load(modules: Iterable[str]) -> None:
    context = copy_context()
    context.run(_loading.set, True)
    for module in modules:
        try:
            context.run(importlib.import_module, module)
        except Exception as error:
            raise DefinitionError(
                f"the flow module {module} cannot be loaded.{_place(error, module)} "
                f"{type(error).__name__}: {error}"
            ) from error


def _place(error: Exception, module: str) -> str:
    for frame, line in reversed([*traceback.walk_tb(error.__traceback__)]):
        if frame.f_globals.get("__name__") == module:
            return f" {frame.f_code.co_filename}, line {line}:"
    return ""
