"""The conditions that need no CEL to read or write: comparisons, joined by "and"."""

import json
import re
from decimal import Decimal
from typing import NamedTuple

Literal = str | bool | Decimal

COMPARISONS = {
    "==": "is",
    "!=": "is not",
    ">": "is more than",
    ">=": "is at least",
    "<": "is less than",
    "<=": "is at most",
    "contains": "contains",
    "startsWith": "starts with",
    "endsWith": "ends with",
}
OF_TEXT = ("contains", "startsWith", "endsWith")
OF_THE_CALL = {
    "flow": "the flow",
    "root": "the outermost flow",
    "tool": "the tool",
    "effect": "the effect",
}

SUBJECT = r"(?:args|facts)\.[A-Za-z_][A-Za-z0-9_]*|flow|root|tool|effect"
# Only the escapes that mean the same in CEL and in JSON.
_TEXT = r""""(?:[^"\\\x00-\x1f]|\\["\\nrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})*"|'[^'\\\n\r]*'"""
_VALUE = rf"{_TEXT}|true|false|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?"
_CLAUSE = re.compile(
    rf"""\s*(?:
        (?P<subject>{SUBJECT})
        (?: \s*(?P<sign>[=!<>]=|[<>])\s*(?P<value>{_VALUE})
          | \.(?P<method>{"|".join(OF_TEXT)})\(\s*(?P<text>{_TEXT})\s*\)
        )
        | (?P<negated>!?)(?P<flag>(?:args|facts)\.[A-Za-z_][A-Za-z0-9_]*)
    )\s*(?:&&(?=.)|\Z)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class Clause(NamedTuple):
    subject: str  # As a condition names it: "args.amount", "facts.total" or "flow".
    comparison: str
    value: Literal
    # Written as `args.x` or `!args.x`, which unlike `==` cannot be evaluated on a null.
    bare: bool = False

    @property
    def cel(self) -> str:
        if self.bare:
            return self.subject if self.value else f"!{self.subject}"
        value = _written(self.value)
        if self.comparison in OF_TEXT:
            return f"{self.subject}.{self.comparison}({value})"
        return f"{self.subject} {self.comparison} {value}"

    @property
    def words(self) -> str:
        value = f"{self.value:,f}" if isinstance(self.value, Decimal) else _written(self.value)
        return f"{name_of(self.subject)} {COMPARISONS[self.comparison]} {value}"


def name_of(subject: str) -> str:
    source, _, name = subject.rpartition(".")
    return {"args": name, "facts": f"the fact {name}"}.get(source) or OF_THE_CALL[name]


def read(source: str) -> list[Clause] | None:
    """None if the condition is anything more than clauses joined by `&&`."""
    found, place = [], 0
    while place < len(source):
        match = _CLAUSE.match(source, place)
        if not match:
            return None
        if match["flag"]:
            found.append(Clause(match["flag"], "==", not match["negated"], bare=True))
        else:
            value = _literal(match["value"] or match["text"])
            found.append(Clause(match["subject"], match["sign"] or match["method"], value))
        place = match.end()
    return found


def write(clauses: list[Clause]) -> str:
    return " && ".join(clause.cel for clause in clauses)


def _literal(source: str) -> Literal:
    if source[0] == "'":
        return source[1:-1]
    value: Literal = json.loads(source, parse_int=Decimal, parse_float=Decimal)
    return value


def _written(value: Literal) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    # JSON's \b and \f would be CEL too, but `read` keeps to fewer escapes.
    shorter = {r"\b": r"\u0008", r"\f": r"\u000c"}
    written = json.dumps(value, ensure_ascii=False)
    return re.sub(r"\\.", lambda escape: shorter.get(escape[0], escape[0]), written)
