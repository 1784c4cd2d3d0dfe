"""Whether a rule fits the arguments of the tools that it names."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from django.utils.translation import gettext as _

from approvals.catalog import ToolSpec
from approvals.policy import conditions
from approvals.policy.rules import ANY_TOOL, Rule
from approvals.trials.reading import Mention, clauses, mentions
from approvals.trials.shapes import UNKNOWN, Shape, shape_of
from approvals.words import Verdict
from audit.values import Json


class Remark(NamedTuple):
    key: str  # Of the rule.
    message: str
    severity: Literal["error", "warning"] = "warning"


class Target:
    def __init__(self, tool: ToolSpec) -> None:
        self._tool, self.name, self.previewed = tool, tool.name, bool(tool.preview)
        self.constants = {"tool": tool.name, "effect": tool.effect.value}

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self._tool)

    def context(self, nulls: bool = False) -> dict[str, Json]:
        args = self.shape.example(nulls) if self.shape.kind else {}
        origins: dict[str, Json] = {name: [""] for name in self.shape.fields}
        of_call = {"args": args, "facts": {}, "origins": origins}
        return {**self.constants, **of_call, "flow": "", "root": ""}

    def lacks(self, mention: Mention) -> str:
        """Why the tool can never supply this, if so."""
        if mention.name == "facts":
            return (
                ""
                if self.previewed
                else _("%(tool)s has no preview, and so no facts.") % {"tool": self.name}
            )
        if mention.name == "origins":
            return self.lacks(mention._replace(name="args", path=mention.path[:1]))
        shape = self.shape if mention.name == "args" else UNKNOWN
        for depth, key in enumerate(mention.path):
            if (part := shape.part(key)) is None:
                has = ", ".join(shape.fields)
                if not depth and has:
                    return _("%(tool)s has no argument `%(key)s`. It takes %(has)s.") % {
                        "tool": self.name,
                        "key": key,
                        "has": has,
                    }
                if not depth:
                    return _("%(tool)s has no argument `%(key)s`. It takes none.") % {
                        "tool": self.name,
                        "key": key,
                    }
                whole = mention._replace(path=mention.path[:depth])
                if has:
                    return _("`%(whole)s` of %(tool)s has no field `%(key)s`. It has %(has)s.") % {
                        "whole": whole,
                        "tool": self.name,
                        "key": key,
                        "has": has,
                    }
                return _("`%(whole)s` of %(tool)s has no field `%(key)s`. It is %(type)s.") % {
                    "whole": whole,
                    "tool": self.name,
                    "key": key,
                    "type": shape.words,
                }
            shape = part
        return ""


def of_values(rule: Rule, targets: Sequence[Target], earlier: Target | None) -> Iterator[Remark]:
    """About `sum`, `per` and `same`. `earlier` is the tool in `unless_after`."""
    for key in ("sum", "per", "same"):
        if not (value := getattr(rule, key)):
            continue
        name, _, part = value.partition(".")
        mention = Mention(name, (part,), False, [])
        unfit = [(t, why) for t in targets if (why := _unfit(t, mention, number=key == "sum"))]
        if unfit and rule.tool != ANY_TOOL:
            yield Remark(key, unfit[0][1], "error" if name == "args" else "warning")
        elif exposed := [why for target, why in unfit if _may_hold(rule, target)]:
            yield Remark(key, f"{exposed[0]} {_then(rule)}")
        if key == "same" and earlier and (why := earlier.lacks(mention)):
            yield Remark(key, why, "error")


def _unfit(target: Target, mention: Mention, number: bool) -> str:
    shape = target.shape.at(mention.path) if mention.name == "args" else None
    if number and shape and shape.kind and not shape.numeric:
        return _("`%(path)s` of %(tool)s is %(type)s, and only numbers add up.") % {
            "path": mention.path[0],
            "tool": target.name,
            "type": shape.words,
        }
    return target.lacks(mention)


def _may_hold(rule: Rule, target: Target) -> bool:
    return not rule.when or conditions.evaluate(rule.when, target.context()) is not False


def of_condition(rule: Rule, targets: Sequence[Target]) -> Iterator[Remark]:
    if not rule.when:
        return
    # False whatever the arguments are, since it was given none.
    contexts = [target.constants for target in targets] or [{}]
    if all(conditions.evaluate(rule.when, context) is False for context in contexts):
        yield Remark("when", _("The condition is always false here, so the rule never applies."))
        return
    read = [*mentions(rule.when)]
    missing = [*_missing(rule, read, targets)]
    yield from missing
    if not missing:
        live = (t for t in targets if conditions.evaluate(rule.when, t.constants) is not False)
        for target in live:
            if mistyped := [*_mistyped(rule, read, target), *_never_equal(read, target)]:
                yield from (Remark("when", message) for message in mistyped)
                return


def _missing(rule: Rule, read: list[Mention], targets: Sequence[Target]) -> Iterator[Remark]:
    tested = [(each.name, *each.path) for each in read if each.tested]
    for mention in read:
        lacking = [(target, why) for target in targets if (why := target.lacks(mention))]
        if not lacking:
            continue
        guarded = any((mention.name, *mention.path)[: len(path)] == path for path in tested)
        if rule.tool != ANY_TOOL:
            why = lacking[0][1]
            if mention.tested:
                yield Remark("when", _joined(why, _("So the test for it is always false.")))
            elif not guarded and mention.name in ("args", "origins"):
                yield Remark("when", why, "error")
            elif not guarded:
                yield Remark("when", f"{why} {_then(rule)}")
        elif len(lacking) == len(targets) and (mention.tested or not guarded):
            yield Remark(
                "when", _("No tool that this rule covers has `%(mention)s`.") % {"mention": mention}
            )
        elif not guarded and (exposed := [why for t, why in lacking if _may_hold(rule, t)]):
            yield Remark(
                "when",
                _joined(
                    exposed[0],
                    _then(rule),
                    _("Test `has(%(mention)s)` first.") % {"mention": mention},
                ),
            )


def _mistyped(rule: Rule, read: list[Mention], target: Target) -> Iterator[str]:
    """Tries each clause on values of the arguments' types."""
    source = rule.when or ""
    shapes = {str(m): s for m in read if m.name == "args" and (s := target.shape.at(m.path))}
    nullable = "null" not in source and any(
        (shape := target.shape.at(m.path[: depth + 1])) and shape.nullable
        for m in read
        if m.name == "args"
        for depth in range(len(m.path))
    )
    for clause in clauses(source):
        if cause := _failure(clause, target.context()):
            types = [
                _("%(name)s is %(type)s") % {"name": name, "type": shape.words}
                for name, shape in shapes.items()
                if name in clause
            ]
            told = f" ({', '.join(types)})" if types else ""
            yield _joined(
                _("`%(clause)s` cannot be evaluated for %(tool)s%(told)s: %(cause)s.")
                % {"clause": clause, "tool": target.name, "told": told, "cause": cause},
                _then(rule),
            )
        elif nullable and _failure(clause, target.context(nulls=True)):
            yield _joined(
                _("`%(clause)s` cannot be evaluated when an optional value of %(tool)s is null.")
                % {"clause": clause, "tool": target.name},
                _then(rule),
                _("Test `!= null` first."),
            )


def _failure(clause: str, context: dict[str, Json]) -> str:
    """Only failures that other values of the same types would meet too."""
    try:
        answer = conditions.compiled(clause).execute(context)
    except TypeError as error:
        if {"float", "int"} <= set(str(error).partition(".")[0].split()):
            return _("arithmetic does not mix decimal and whole numbers, so write 2.0 or double(x)")
        return _("the types do not go together")
    except Exception as error:
        if "not a valid regex" in str(error):
            return _("the pattern is not a regular expression")
        misused = (f for f in conditions.FUNCTIONS if f"or function: '{f}'" in str(error))
        return next(
            (_("%(function)s does not take that") % {"function": function} for function in misused),
            "",
        )
    return "" if isinstance(answer, bool) else _("it gives neither true nor false")


def _never_equal(read: list[Mention], target: Target) -> Iterator[str]:
    for mention in read:
        shape = target.shape.at(mention.path) if mention.name == "args" else None
        for literal in mention.equals if shape and shape.kind else ():
            assert shape
            quoted, truth = literal[0] in "\"'", literal in ("true", "false")
            kinds = ("string",) if quoted else ("boolean",) if truth else ("number", "integer")
            if shape.kind not in kinds:
                yield _("`%(mention)s` is %(type)s, so it never equals %(literal)s.") % {
                    "mention": mention,
                    "type": shape.words,
                    "literal": literal,
                }
            elif quoted and shape.choices and literal[1:-1] not in shape.choices:
                yield _("`%(mention)s` is one of %(names)s, and never %(literal)s.") % {
                    "mention": mention,
                    "names": ", ".join(shape.choices),
                    "literal": literal,
                }


def _then(rule: Rule) -> str:
    if rule.verdict is Verdict.ALLOW:
        return _("The rule does not apply to such a call.")
    if rule.verdict is Verdict.DENY:
        return _("The rule denies every such call.")
    return _("The rule asks about every such call.")


def _joined(*sentences: str) -> str:
    return " ".join(sentences)
