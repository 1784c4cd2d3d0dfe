"""The conditions that need no CEL to read or write: comparisons, joined by "and"."""

import json
import re
from decimal import Decimal
from typing import NamedTuple

from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

Literal = str | bool | Decimal

COMPARISONS = {
    "==": gettext_lazy("is"),
    "!=": gettext_lazy("is not"),
    ">": gettext_lazy("is more than"),
    ">=": gettext_lazy("is at least"),
    "<": gettext_lazy("is less than"),
    "<=": gettext_lazy("is at most"),
    "contains": gettext_lazy("contains"),
    "startsWith": gettext_lazy("starts with"),
    "endsWith": gettext_lazy("ends with"),
}
# Apart from the words above, because a language may put the verb after the value.
_CLAUSES = {
    "==": gettext_lazy("%(subject)s is %(value)s"),
    "!=": gettext_lazy("%(subject)s is not %(value)s"),
    ">": gettext_lazy("%(subject)s is more than %(value)s"),
    ">=": gettext_lazy("%(subject)s is at least %(value)s"),
    "<": gettext_lazy("%(subject)s is less than %(value)s"),
    "<=": gettext_lazy("%(subject)s is at most %(value)s"),
    "contains": gettext_lazy("%(subject)s contains %(value)s"),
    "startsWith": gettext_lazy("%(subject)s starts with %(value)s"),
    "endsWith": gettext_lazy("%(subject)s ends with %(value)s"),
}
OF_TEXT = ("contains", "startsWith", "endsWith")
OF_THE_CALL = {
    "flow": gettext_lazy("the flow"),
    "root": gettext_lazy("the outermost flow"),
    "tool": gettext_lazy("the tool"),
    "effect": gettext_lazy("the effect"),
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
        value = intcomma(self.value) if isinstance(self.value, Decimal) else _written(self.value)
        return _CLAUSES[self.comparison] % {"subject": name_of(self.subject), "value": value}


def name_of(subject: str) -> str:
    source, dot, name = subject.partition(".")
    if not dot:
        return str(OF_THE_CALL[subject])
    return name if source == "args" else _("the fact %(name)s") % {"name": name}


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
