"""Choosing part of the log (docs/exports.md)."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.db.models import Q
from django.utils import timezone

from audit import database
from audit.articles import ARTICLES, PARAGRAPHS, types_for, within
from audit.errors import Invalid
from audit.models import Entry, EntryQuerySet, Subject
from audit.pages.conditions import CONDITIONS, ENDINGS, KINDS, VERDICTS
from audit.pages.names import names_of, pseudonym_of
from audit.pages.periods import PERIODS, days_of
from audit.types import TYPES

SUGGESTED = ("flow", "tool", "verdict")
MAX_SUGGESTIONS = 200
MAX_SEVERAL = 100
WHOLE_LOG = "The whole log"
INCOMPLETE = (
    "A filter cannot prove completeness: nothing in a filtered export shows that no matching "
    "event was left out. Only the zip of the whole log does."
)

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


def _choice(noun: str, choices: Mapping[str, str], label: str | None = None) -> forms.ChoiceField:
    return forms.ChoiceField(
        label=label,
        required=False,
        choices=[("", "Any"), *choices.items()],
        error_messages={"invalid_choice": f"There is no {noun} “%(value)s”."},
    )


def _worded(*words: str) -> dict[str, str]:
    return {word: word.replace("_", " ").capitalize() for word in words}


def _outcomes() -> dict[str, str]:
    return _worded(*VERDICTS) | {word: f"Run {word}" for word in ENDINGS if word not in VERDICTS}


def _articles() -> list[Any]:
    groups: list[Any] = [("", "Any")]
    for number, title in ARTICLES.items():
        parts = [(p, f"{p} {words}") for p, words in PARAGRAPHS.items() if within(p, number)]
        offered = [each for each in [(number, f"{number} {title}"), *parts] if types_for(each[0])]
        groups += [(f"Article {number}", offered)] if offered else []
    return groups


class Several(forms.CharField):
    """Names with commas between them."""

    def clean(self, value: Any) -> list[str]:
        names = sorted({name.strip() for name in super().clean(value).split(",")} - {""})
        if len(names) > MAX_SEVERAL:
            raise forms.ValidationError(f"Name at most {MAX_SEVERAL}.")
        return names


class LogFilter(forms.Form):
    """A value that no event carries is an error, so that a typo never reads as "none".

    `flow` and `type` take several names: repeated, as a list, or with commas between them.
    `subject` is a keyed hash, from `audit.subjects.subject_key`.
    """

    period = _choice("period", PERIODS)
    since = _day("From")
    until = _day("To")
    flow = Several(required=False, widget=_name(list="flow-values").widget)
    article = forms.CharField(required=False, max_length=20, widget=forms.Select)
    tool = _name(list="tool-values")
    outcome = _choice("outcome", _outcomes())
    kind = _choice("kind of checkpoint", _worded(*KINDS), "Checkpoint kind")
    type = Several(required=False, widget=forms.Select)
    actor = _name("Anyone")
    stream = _name("run/…")
    # Links set these two.
    verdict = forms.CharField(required=False, max_length=200, widget=forms.HiddenInput)
    subject = forms.CharField(required=False, max_length=64, widget=forms.HiddenInput)

    def __init__(self, query: Any) -> None:
        given = {name: query.get(name) for name in self.base_fields}
        for name in ("flow", "type"):
            names = query.getlist(name) if hasattr(query, "getlist") else query.get(name)
            given[name] = ",".join(names) if isinstance(names, list | tuple) else names
        super().__init__({name: value for name, value in given.items() if value})
        self._offer("article", _articles(), {*ARTICLES, *PARAGRAPHS})
        types = [("", "Any"), *((name, each.words) for name, each in TYPES.items())]
        self._offer("type", types, set(TYPES))

    def _offer(self, name: str, choices: list[Any], known: set[str]) -> None:
        """What a link asked for stays chosen, though the list lacks it."""
        value = self.data.get(name)
        listed = not value or (value in known and (name == "type" or types_for(value)))
        self.fields[name].widget.choices = choices if listed else [*choices, (value, value)]

    def clean_actor(self) -> str:
        name = self.cleaned_data["actor"]
        pseudonym = pseudonym_of(name) if name else ""
        if pseudonym is None:
            raise forms.ValidationError(f"There is no user “{name}”.")
        return pseudonym

    def clean_article(self) -> str:
        part: str = self.cleaned_data["article"]
        if part and not any(within(paragraph, part) for paragraph in PARAGRAPHS):
            raise forms.ValidationError(f"No event is mapped to “{part}”. Write 14 or 14(4)(d).")
        return part

    def clean_type(self) -> list[str]:
        names: list[str] = self.cleaned_data["type"]
        if unknown := [name for name in names if name not in TYPES]:
            raise forms.ValidationError(f"There is no event type “{unknown[0]}”.")
        return names

    def clean_subject(self) -> str:
        key: str = self.cleaned_data["subject"]
        if key and not Subject.objects.filter(key=key).exists():
            raise forms.ValidationError("Nothing is tagged with this data subject.")
        return key

    def clean(self) -> dict[str, Any]:
        chosen = self.cleaned_data
        named = [("flow", name) for name in chosen.get("flow", ())]
        named += [(name, chosen.get(name)) for name in ("tool", "verdict", "stream")]
        for name, value in named:
            if value and not _occurs(name, value):
                self.add_error(name, f"No event has the {name} “{value}”.")
        since, until = chosen.get("since"), chosen.get("until")
        if chosen.get("period") and (since or until):
            self.add_error("period", "Choose a period or give dates, not both.")
        elif chosen.get("period"):
            chosen["since"], chosen["until"] = days_of(chosen["period"], timezone.localdate())
        elif since and until and until < since:
            self.add_error("until", "The period ends before it starts.")
        return chosen

    def _chosen(self) -> dict[str, Any]:
        if not self.is_valid():
            faults = (f"{name}: {' '.join(map(str, self.errors[name]))}" for name in self.errors)
            raise Invalid(" ".join(faults))
        return {name: value for name in CONDITIONS if (value := self.cleaned_data[name])}

    def entries(self) -> EntryQuerySet:
        chosen = self._chosen().items()
        return Entry.objects.filter(*(CONDITIONS[name](value) for name, value in chosen))

    def parameters(self) -> dict[str, str]:
        """The same choice, fit to keep: dates in place of a period, and nobody's name."""
        return {
            name: ",".join(value) if isinstance(value, list) else str(value)
            for name, value in self._chosen().items()
        }

    def newest_first(self) -> tuple[str, ...]:
        """Within a stream, the sequence is both the true order and the indexed one."""
        return ("-seq",) if self.cleaned_data["stream"] else ("-time", "-id")


def describe(parameters: Mapping[str, str]) -> str:
    """`LogFilter.parameters()` in words."""
    shown = {name: value.replace(",", ", ") for name, value in parameters.items()}
    if actor := parameters.get("actor"):
        shown["actor"] = names_of([actor])[actor]
    labels = {"since": "from", "until": "to", "kind": "checkpoint kind"}
    parts = [
        "one data subject" if name == "subject" else f"{labels.get(name, name)} {shown[name]}"
        for name in CONDITIONS
        if name in shown
    ]
    words = " · ".join(parts) or WHOLE_LOG
    return words[0].upper() + words[1:]


def suggestions() -> dict[str, list[str]]:
    """The flows, tools and verdicts that occur in the log."""
    return {column: _distinct(column) for column in SUGGESTED}


def _distinct(column: str) -> list[str]:
    found = database.rows(DISTINCT_VALUES.format(column=column), MAX_SUGGESTIONS)
    return [value for (value,) in found]


def _occurs(name: str, value: str) -> bool:
    # Without an order, PostgreSQL may read the table in the hope of an early match.
    order = "seq" if name == "stream" else "time"
    matching = Q(flow=value) if name == "flow" else CONDITIONS[name](value)
    return bool(Entry.objects.filter(matching).order_by(order).values_list(order)[:1])
