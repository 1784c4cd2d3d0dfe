"""Choosing part of the log, in a way that an index can answer."""

from datetime import datetime, time
from typing import Any

from django import forms
from django.db.models import Q
from django.utils import timezone

from audit import database
from audit.errors import Invalid
from audit.events import SYSTEM
from audit.models import Entry, EntryQuerySet
from audit.pages.names import pseudonym_of
from audit.types import TYPES

SUGGESTED = ("flow", "tool", "verdict")
MAX_SUGGESTIONS = 200

# DISTINCT would read every entry. This takes one step through the index for each value.
DISTINCT_VALUES = """
    WITH RECURSIVE found(value, n) AS (
        SELECT (SELECT min({column}) FROM audit_entry WHERE {column} > ''), 1
        UNION ALL
        SELECT (SELECT min({column}) FROM audit_entry WHERE {column} > value AND {column} > ''),
            n + 1
        FROM found WHERE value IS NOT NULL AND n < ?)
    SELECT value FROM found WHERE value IS NOT NULL"""


def _day(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date", "min": "1970-01-01", "max": "2999-12-31"}),
        error_messages={"invalid": "Write the date as 2026-03-31."},
    )


def _name(placeholder: str = "Any", **attributes: str) -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "autocomplete": "off", **attributes})
    return forms.CharField(required=False, max_length=200, widget=widget)


class LogFilter(forms.Form):
    """A value that no event carries is an error, so that a typo never reads as "none"."""

    since = _day("From")
    until = _day("To")
    type = forms.ChoiceField(
        required=False,
        choices=lambda: [("", "Any"), *((name, each.words) for name, each in TYPES.items())],
        error_messages={"invalid_choice": "There is no event type “%(value)s”."},
    )
    flow = _name(list="flow-values")
    tool = _name(list="tool-values")
    verdict = _name(list="verdict-values")
    actor = _name("Anyone")
    stream = _name("run/…")

    def clean_actor(self) -> str:
        name = self.cleaned_data["actor"]
        pseudonym = pseudonym_of(name) if name else ""
        if pseudonym is None:
            raise forms.ValidationError(f"There is no user “{name}”.")
        return pseudonym

    def clean(self) -> dict[str, Any]:
        chosen = self.cleaned_data
        for name in (*SUGGESTED, "stream"):
            if (value := chosen.get(name)) and not _occurs(name, value):
                self.add_error(name, f"No event has the {name} “{value}”.")
        since, until = chosen.get("since"), chosen.get("until")
        if since and until and until < since:
            self.add_error("until", "The period ends before it starts.")
        return chosen

    def entries(self) -> EntryQuerySet:
        if not self.is_valid():
            faults = (f"{name}: {' '.join(map(str, self.errors[name]))}" for name in self.errors)
            raise Invalid(" ".join(faults))
        chosen = self.cleaned_data.items()
        return Entry.objects.filter(*(_condition(name, value) for name, value in chosen if value))

    def newest_first(self) -> tuple[str, ...]:
        """Within a stream, the sequence is both the true order and the indexed one."""
        return ("-seq",) if self.cleaned_data["stream"] else ("-time", "-id")


def suggestions() -> dict[str, list[str]]:
    """The flows, tools and verdicts that occur in the log."""
    return {column: _distinct(column) for column in SUGGESTED}


def _distinct(column: str) -> list[str]:
    found = database.rows(DISTINCT_VALUES.format(column=column), MAX_SUGGESTIONS)
    return [value for (value,) in found]


def _occurs(name: str, value: str) -> bool:
    # Without an order, PostgreSQL may read the table in the hope of an early match.
    order = "seq" if name == "stream" else "time"
    found = Entry.objects.filter(_condition(name, value)).order_by(order)
    return bool(found.values_list(order)[:1])


def _condition(name: str, value: Any) -> Q:
    if name == "since":
        return Q(time__gte=timezone.make_aware(datetime.combine(value, time.min)))
    if name == "until":
        return Q(time__lte=timezone.make_aware(datetime.combine(value, time.max)))
    # SQLite uses a partial index only for a query that repeats the index's condition.
    if name in ("tool", "verdict"):
        return Q((name, value), (f"{name}__gt", ""))
    if name == "actor" and value != SYSTEM:
        return Q(actor=value) & ~Q(actor=SYSTEM)
    return Q((name, value))
