"""What a flow's source shows when it is loaded. Indirect calls are caught when it runs."""

import ast
import inspect
import os
import random
import sys
import textwrap
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from django.utils import timezone

from oversight.errors import DefinitionError

T = TypeVar("T")
_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_UNSTEADY = [
    *(getattr(time, name + suffix) for name in _CLOCKS for suffix in ("", "_ns")),
    *(getattr(uuid, name, None) for name in ("uuid1", "uuid4", "uuid6", "uuid7")),
    *(os.urandom, timezone.now, random.SystemRandom),
]
# These read the clock or the system's randomness only when they are given nothing.
_UNSTEADY_WHEN_BARE = [
    *(time.localtime, time.gmtime, time.ctime, time.asctime),
    *(timezone.localtime, timezone.localdate, random.Random),
]


def source_version(function: Callable[..., Any]) -> str:
    return sha256("".join(_source(function)[0]).encode()).hexdigest()[:12]


def _source(function: Callable[..., Any]) -> tuple[list[str], int]:
    try:
        return inspect.getsourcelines(function)
    except OSError:
        return ["pass"], 1  # Typed at a prompt.


def _calls(function: Callable[..., Any]) -> Iterator[tuple[ast.Call, int, dict[str, Any]]]:
    """Each call in its source, with its line and what the names there stand for."""
    function = inspect.unwrap(function)
    lines, first_line = _source(function)
    # The `if` lets a nested function parse at its own indentation.
    tree = ast.parse("if True:\n" + textwrap.indent("".join(lines), " "))
    names = _names(function, tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            yield node, first_line + node.lineno - 2, names


def calls_in(function: Callable[..., Any]) -> Iterator[tuple[ast.Call, Callable[[ast.AST], Any]]]:
    """Each call in its source, with a function that tells what a name there stands for."""
    return ((call, partial(_resolve, names=names)) for call, _, names in _calls(function))


def require_steady(function: Callable[..., Any]) -> None:
    for call, line, names in _calls(function):
        if _unsteady(_resolve(call.func, names), call):
            raise DefinitionError(
                f"The flow {function.__name__} calls {ast.unparse(call.func)}() on line "
                f"{line}, which would give another value on replay. "
                "Use now(), uuid() or random() from oversight, which are recorded."
            )


def offered_to_agents(function: Callable[..., Any], tools: Sequence[T]) -> Iterator[Sequence[T]]:
    """Those of its tools that it plainly gives to `agent`, which checks the rest when it runs."""
    for call, _, names in _calls(function):
        if getattr(_resolve(call.func, names), "chooses_freely", None) is not True:
            continue
        given = [word.value for word in call.keywords if word.arg in ("tools", None)]
        found = [
            _resolve(node, names) for value in given for node in ast.walk(value) if _is_plain(value)
        ]
        named = [
            tool for each in found for tool in (each if type(each) in (list, tuple) else [each])
        ]
        yield [tool for tool in tools if not given or any(tool is each for each in named)]


def _is_plain(node: ast.expr) -> bool:
    """Made of names and lists alone, so that every tool in it is certainly offered."""
    plain = ast.Name | ast.Attribute | ast.List | ast.Tuple | ast.Starred | ast.expr_context
    return all(isinstance(each, plain) for each in ast.walk(node))


def _names(function: Callable[..., Any], tree: ast.AST) -> dict[str, Any]:
    code = function.__code__
    local = {*code.co_varnames, *code.co_cellvars}
    names = {name: value for name, value in function.__globals__.items() if name not in local}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not assigned yet.
            names[name] = cell.cell_contents
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {
                alias.asname or alias.name: sys.modules.get(alias.name) for alias in node.names
            }
        elif isinstance(node, ast.ImportFrom):
            module = sys.modules.get(node.module or "")
            names |= {a.asname or a.name: getattr(module, a.name, None) for a in node.names}
    return names


def _resolve(node: ast.AST, names: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Attribute):
        owner = _resolve(node.value, names)
        if inspect.ismodule(owner) or isinstance(owner, type | random.Random):
            return getattr(owner, node.attr, None)
    return None


def _unsteady(called: Any, call: ast.Call) -> bool:
    if not (inspect.isroutine(called) or isinstance(called, type)):
        return False
    owner = getattr(called, "__self__", None)
    if isinstance(owner, type) and issubclass(owner, date):
        return called.__name__ in ("now", "utcnow", "today")
    bare = not call.args and not call.keywords
    return (
        called in _UNSTEADY
        or (bare and called in _UNSTEADY_WHEN_BARE)
        or isinstance(owner, random.Random)
        or getattr(called, "__module__", None) == "secrets"
    )
