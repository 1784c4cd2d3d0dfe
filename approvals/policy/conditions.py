"""A rule's `when`, written in CEL."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from django.utils.translation import gettext as _

if TYPE_CHECKING:
    from cel import Program

NAMES = ("args", "facts", "origins", "tool", "effect", "flow", "root")
FUNCTIONS = (
    *("size", "contains", "startsWith", "endsWith", "matches"),
    *("int", "uint", "double", "string", "bytes", "type", "dyn", "timestamp", "duration"),
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
)
_TYPE_NAMES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"}
_BOUND_BY_MACRO = re.compile(r"\.\s*(?:all|exists|exists_one|filter|map)\s*\(\s*(\w+)")
# Not a method, as in `args.size()`, and not before a comment that could hide its bracket.
_ARGUMENT = re.compile(r"\bargs\.(\w+)\b(?!\s*[(/])")


@lru_cache(maxsize=20_000)
def compiled(source: str) -> "Program":
    import cel  # Takes half a second, which most commands need not pay.

    return cel.compile(source)


def check(source: str) -> str:
    if not source:
        raise ValueError(_("the condition is empty. Write one, or remove the key"))
    try:
        program = compiled(source)
    except ValueError as error:
        if "Recursion limit" in str(error):
            raise ValueError(_("the condition is nested too deeply. Split the rule")) from None
        cause = str(error).partition("ERROR: <input>:")[2].partition(" expecting")[0]
        cause = cause.replace("'\xa0'", _("a no-break space. Type an ordinary space in its place"))
        place = cause.splitlines()[0] if cause else 1
        raise ValueError(_("not valid CEL at %(place)s") % {"place": place}) from None
    known = {*NAMES, *_TYPE_NAMES, *_BOUND_BY_MACRO.findall(source)}
    for name in program.variables():
        if name not in known and name.isidentifier():
            raise ValueError(
                _(
                    "unknown name `%(name)s`. A condition can read %(names)s; write "
                    'args.%(name)s for an argument, or "%(name)s" for text'
                )
                % {"name": name, "names": ", ".join(NAMES)}
            )
    for name in program.functions():
        if name not in FUNCTIONS and name.isidentifier():
            raise ValueError(
                _("unknown function `%(name)s`. There are %(names)s")
                % {"name": name, "names": ", ".join(FUNCTIONS)}
            )
    return source


def evaluate_all(sources: tuple[str | None, ...], context: Mapping[str, Any]) -> list[bool | None]:
    """None for a condition that cannot be evaluated, or gives something other than a boolean.

    What they read is converted once for all of them. Where there is no condition, it holds.
    """
    convert, names, arguments, programs = _reading(sources)
    try:
        read = {name: context[name] for name in names if name in context}
        if arguments and (given := read.get("args")):
            read["args"] = {name: given[name] for name in arguments if name in given}
        known = convert(read)
    except Exception:
        known = context  # Each condition then fails on it in turn.
    answers: list[bool | None] = []
    for program in programs:
        try:
            answer = program(known)
        except Exception:
            answer = None
        answers.append(answer if type(answer) is bool else None)
    return answers


class _Reading(NamedTuple):
    convert: Callable[[Any], Any]
    names: list[str]
    arguments: set[str]  # Empty if a condition may read any of them.
    programs: list[Callable[[Any], Any]]


@lru_cache(maxsize=4096)
def _reading(sources: tuple[str | None, ...]) -> _Reading:
    programs = [*map(_program, sources)]
    if not (text := " ; ".join(filter(None, sources))):
        return _Reading(dict, [], set(), programs)
    import cel

    named = _ARGUMENT.findall(text)
    arguments = set(named) if len(named) == text.count("args") else set()
    return _Reading(cel.Context, [name for name in NAMES if name in text], arguments, programs)


def _program(source: str | None) -> Callable[[Any], Any]:
    try:
        return compiled(source).execute if source else lambda context: True
    except Exception:
        return lambda context: None


def evaluate(source: str, context: Mapping[str, Any]) -> bool | None:
    return evaluate_all((source,), context)[0]
