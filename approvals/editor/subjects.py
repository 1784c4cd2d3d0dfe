"""What a simple condition can be about, and how a value typed for it is read."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from pydantic import TypeAdapter, ValidationError

from approvals import catalog, outside
from approvals.inbox import numbers
from approvals.policy import clauses, faults
from approvals.policy.clauses import Clause, Literal
from approvals.policy.rules import CHECKPOINTS, Amount
from approvals.trials.tester import with_point
from approvals.words import Effect, Kind
from audit.errors import Invalid
from audit.models import Entry

_AMOUNT: TypeAdapter[Decimal] = TypeAdapter(Amount)
_SAMENESS = ("==", "!=")
_ORDER = (*_SAMENESS, ">", ">=", "<", "<=")
COMPARISONS = {
    "number": _ORDER,
    "date": _ORDER,
    "text": (*_SAMENESS, *clauses.OF_TEXT),
    "yes or no": _SAMENESS,
    "other": (),
}
KINDS = {
    "number": gettext_lazy("number"),
    "date": gettext_lazy("date"),
    "text": gettext_lazy("text"),
    "yes or no": gettext_lazy("yes or no"),
}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False, "ja": True, "nein": False}


class Subject(NamedTuple):
    name: str
    kind: str
    choices: tuple[str, ...] = ()  # Empty: any value of its kind.

    @property
    def label(self) -> str:
        return clauses.name_of(self.name)

    @property
    def suggestions(self) -> tuple[str, ...]:
        return ("true", "false") if self.kind == "yes or no" else self.choices

    def clause(self, comparison: str, typed: str) -> Clause:
        if comparison not in COMPARISONS[self.kind]:
            fitting = ", ".join(str(clauses.COMPARISONS[each]) for each in COMPARISONS[self.kind])
            raise Invalid(
                _("For %(label)s, choose one of: %(fitting)s.")
                % {"label": self.label, "fitting": fitting}
            )
        if not typed:
            raise Invalid(_("Give a value to compare %(label)s with.") % {"label": self.label})
        if self.choices and comparison in _SAMENESS and typed not in self.choices:
            raise Invalid(_("Write one of: %(names)s.") % {"names": ", ".join(self.choices)})
        return Clause(self.name, comparison, self._value(typed))

    def _value(self, typed: str) -> Literal:
        if self.kind == "number":
            return number(typed)
        if self.kind == "yes or no":
            if typed.lower() not in _BOOLEANS:
                raise Invalid(_("Write true or false."))
            return _BOOLEANS[typed.lower()]
        # Dates are compared as text, which puts them in order only in this form.
        if self.kind == "date" and not re.fullmatch(r"\d{4}-\d\d-\d\d", typed, re.ASCII):
            raise Invalid(_("Write a date like 2030-12-31."))
        return typed


def number(typed: str) -> Decimal:
    if not re.fullmatch(r"-?[0-9][0-9.,]*", typed):
        raise Invalid(_("Write a number like 2000 or 2.5, without a unit or spaces."))
    try:
        size = _AMOUNT.validate_python(with_point(typed.removeprefix("-")))
    except ValidationError as error:
        raise Invalid(cause_of(error.errors()[0])) from None
    return -size if typed.startswith("-") else size


def cause_of(fault: Any) -> str:
    cause = faults.cause_of(fault["msg"])
    return f"{cause[0].upper()}{cause[1:]}."


def typed_form(value: Literal) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else numbers.written(value)


def offered(tool: str, used: list[Clause]) -> dict[str, Subject]:
    """The tool's arguments and facts, whatever else the rule names already, and the call itself."""
    found = {}
    if spec := next((t for n, t in catalog.tools.items() if n.casefold() == tool.casefold()), None):
        for name, schema in spec.argument_schemas().items():
            found[f"args.{name}"] = _argument(f"args.{name}", schema)
        for name, value in _latest_facts(spec.name).items():
            found[f"facts.{name}"] = Subject(f"facts.{name}", _kind_of(value))
    flows = tuple(outside.with_flows())
    found |= {name: Subject(name, "text", flows) for name in ("flow", "root")}
    if tool not in CHECKPOINTS:
        found["effect"] = Subject("effect", "text", tuple(map(str, Effect)))
    elif CHECKPOINTS[tool] is Kind.IN_DOUBT:
        found["tool"] = Subject("tool", "text", tuple(sorted(catalog.tools)))
    for clause in used:
        if clause.subject not in found or found[clause.subject].kind == "other":
            found[clause.subject] = Subject(clause.subject, _kind_of(clause.value))
    return {name: each for name, each in found.items() if re.fullmatch(clauses.SUBJECT, name)}


def _argument(name: str, schema: dict[str, Any]) -> Subject:
    options = [
        schema.get("$defs", {}).get(option.get("$ref", "").rpartition("/")[2], option)
        for option in schema.get("anyOf", [schema])
    ]
    types = {str(option.get("type")) for option in options} - {"null"}
    if types & {"number", "integer"}:  # A decimal's schema allows text too.
        return Subject(name, "number")
    if types != {"string"}:
        return Subject(name, "yes or no" if types == {"boolean"} else "other")
    texts = [option for option in options if option.get("type") == "string"]
    if all(option.get("format") == "date" for option in texts):
        return Subject(name, "date")
    listed = [option.get("enum", ()) for option in texts]
    return Subject(name, "text", tuple(c for each in listed for c in each) if all(listed) else ())


def _latest_facts(tool: str) -> dict[str, Any]:
    """Nothing declares a preview's facts, so the tool's last call stands in."""
    calls = Entry.objects.with_bodies().filter(
        tool=tool, tool__gt="", type__in=["tool.intent", "checkpoint.opened"]
    )
    last = calls.exclude(line__contains='"drill":').order_by("-time").first()
    preview = last.event().body.get("preview") if last else None
    return dict(preview["facts"]) if preview else {}


def _kind_of(value: object) -> str:
    if isinstance(value, bool):
        return "yes or no"
    if isinstance(value, int | float | Decimal):
        return "number"
    return "text" if isinstance(value, str) else "other"
