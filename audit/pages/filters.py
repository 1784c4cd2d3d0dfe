"""Choosing part of the log (docs/exports.md)."""

from collections.abc import Callable, Mapping
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, gettext_noop, pgettext_lazy

from audit import database
from audit.articles import ARTICLES, PARAGRAPHS, types_for, within
from audit.errors import Invalid
from audit.models import Entry, EntryQuerySet, Subject
from audit.pages.conditions import CONDITIONS, KINDS, VERDICTS, with_showings
from audit.pages.names import names_of, pseudonym_of
from audit.pages.periods import PERIODS, days_of
from audit.templatetags.ui import badge_words, event_words
from audit.types import TYPES

SUGGESTED = ("flow", "tool", "verdict")
MAX_SUGGESTIONS = 200
MAX_SEVERAL = 100
ANY = pgettext_lazy("filter", "Any")
DESCRIBED = {
    "since": pgettext_lazy("filter", "from %(value)s"),
    "until": pgettext_lazy("filter", "to %(value)s"),
    "time_zone": pgettext_lazy("filter", "time zone %(value)s"),
    "flow": pgettext_lazy("filter", "flow %(value)s"),
    "tool": pgettext_lazy("filter", "tool %(value)s"),
    "outcome": pgettext_lazy("filter", "outcome %(value)s"),
    "verdict": pgettext_lazy("filter", "verdict %(value)s"),
    "kind": pgettext_lazy("filter", "checkpoint kind %(value)s"),
    "article": pgettext_lazy("filter", "article %(value)s"),
    "type": pgettext_lazy("filter", "type %(value)s"),
    "subject": pgettext_lazy("filter", "one data subject"),
    "actor": pgettext_lazy("filter", "actor %(value)s"),
    "stream": pgettext_lazy("filter", "stream %(value)s"),
}
UNKNOWN = {
    "flow": gettext_lazy("No event has the flow “%(value)s”."),
    "tool": gettext_lazy("No event has the tool “%(value)s”."),
    "verdict": gettext_lazy("No event has the verdict “%(value)s”."),
    "stream": gettext_lazy("No event has the stream “%(value)s”."),
}
RUN_ENDINGS = {
    "completed": gettext_lazy("Run completed"),
    "rejected": gettext_lazy("Run rejected"),
    "denied": gettext_lazy("Run denied"),
    "stopped": gettext_lazy("Run stopped"),
    "failed": gettext_lazy("Run failed"),
    "blocked": gettext_lazy("Run blocked"),
}
INCOMPLETE = gettext_noop(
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


def _day(label: Any) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date", "min": "1970-01-01", "max": "2999-12-31"}),
        error_messages={"invalid": gettext_lazy("Write the date as 2026-03-31.")},
    )


def _name(label: Any, placeholder: Any = ANY, **attributes: str) -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "autocomplete": "off", **attributes})
    return forms.CharField(label=label, required=False, max_length=200, widget=widget)


def _choice(
    label: Any, choices: Callable[[], Mapping[str, Any]], unknown: Any
) -> forms.ChoiceField:
    return forms.ChoiceField(
        label=label,
        required=False,
        choices=lambda: [("", ANY), *choices().items()],
        error_messages={"invalid_choice": unknown},
    )


def _worded(*words: str) -> dict[str, str]:
    return {word: badge_words(word) for word in words}


def _outcomes() -> dict[str, Any]:
    return {**_worded(*VERDICTS), **RUN_ENDINGS}


def _articles() -> list[Any]:
    groups: list[Any] = [("", ANY)]
    for number, title in ARTICLES.items():
        parts = [(p, f"{p} {_(words)}") for p, words in PARAGRAPHS.items() if within(p, number)]
        offered = [
            each for each in [(number, f"{number} {_(title)}"), *parts] if types_for(each[0])
        ]
        groups += [(_("Article %(number)s") % {"number": number}, offered)] if offered else []
    return groups


class Several(forms.CharField):
    """Names with commas between them."""

    def clean(self, value: Any) -> list[str]:
        names = sorted({name.strip() for name in super().clean(value).split(",")} - {""})
        if len(names) > MAX_SEVERAL:
            raise forms.ValidationError(_("Name at most %(most)s.") % {"most": MAX_SEVERAL})
        return names


class LogFilter(forms.Form):
    """A value that no event carries is an error, so that a typo never reads as "none".

    `flow` and `type` take several names: repeated, as a list, or with commas between them.
    `subject` is a keyed hash, from `audit.subjects.subject_key`.
    Days are those of `time_zone`, which is by default the reader's.
    """

    period = _choice(
        gettext_lazy("Period"), lambda: PERIODS, gettext_lazy("There is no period “%(value)s”.")
    )
    since = _day(pgettext_lazy("day", "From"))
    until = _day(pgettext_lazy("day", "To"))
    flow = Several(
        label=gettext_lazy("Flow"), required=False, widget=_name("", list="flow-values").widget
    )
    article = forms.CharField(
        label=gettext_lazy("Article"), required=False, max_length=20, widget=forms.Select
    )
    tool = _name(gettext_lazy("Tool"), list="tool-values")
    outcome = _choice(
        gettext_lazy("Outcome"), _outcomes, gettext_lazy("There is no outcome “%(value)s”.")
    )
    kind = _choice(
        gettext_lazy("Checkpoint kind"),
        lambda: _worded(*KINDS),
        gettext_lazy("There is no kind of checkpoint “%(value)s”."),
    )
    type = Several(label=gettext_lazy("Type"), required=False, widget=forms.Select)
    actor = _name(gettext_lazy("Actor"), gettext_lazy("Anyone"))
    stream = _name(gettext_lazy("Stream"), "run/…")
    # Links set these.
    verdict = forms.CharField(required=False, max_length=200, widget=forms.HiddenInput)
    subject = forms.CharField(required=False, max_length=64, widget=forms.HiddenInput)
    time_zone = forms.CharField(required=False, max_length=64, widget=forms.HiddenInput)

    def __init__(self, query: Any) -> None:
        given = {name: query.get(name) for name in self.base_fields}
        for name in ("flow", "type"):
            names = query.getlist(name) if hasattr(query, "getlist") else query.get(name)
            given[name] = ",".join(names) if isinstance(names, list | tuple) else names
        super().__init__({name: value for name, value in given.items() if value})
        self._offer("article", _articles(), {*ARTICLES, *PARAGRAPHS})
        types = [("", ANY), *((name, event_words(name)) for name in TYPES)]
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
            raise forms.ValidationError(_("There is no user “%(name)s”.") % {"name": name})
        return pseudonym

    def clean_article(self) -> str:
        part: str = self.cleaned_data["article"]
        if part and not any(within(paragraph, part) for paragraph in PARAGRAPHS):
            raise forms.ValidationError(
                _("No event is mapped to “%(part)s”. Write 14 or 14(4)(d).") % {"part": part}
            )
        return part

    def clean_type(self) -> list[str]:
        names: list[str] = self.cleaned_data["type"]
        if unknown := [name for name in names if name not in TYPES]:
            raise forms.ValidationError(
                _("There is no event type “%(unknown)s”.") % {"unknown": unknown[0]}
            )
        return names

    def clean_subject(self) -> str:
        key: str = self.cleaned_data["subject"]
        if key and not Subject.objects.filter(key=key).exists():
            raise forms.ValidationError(_("Nothing is tagged with this data subject."))
        return key

    def clean_time_zone(self) -> ZoneInfo:
        name = self.cleaned_data["time_zone"] or timezone.get_current_timezone_name()
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise forms.ValidationError(
                _("There is no time zone “%(name)s”.") % {"name": name}
            ) from None

    def clean(self) -> dict[str, Any]:
        chosen = self.cleaned_data
        named = [("flow", name) for name in chosen.get("flow", ())]
        named += [(name, chosen.get(name)) for name in ("tool", "verdict", "stream")]
        for name, value in named:
            if value and not _occurs(name, value):
                self.add_error(name, UNKNOWN[name] % {"value": value})
        since, until = chosen.get("since"), chosen.get("until")
        if chosen.get("period") and (since or until):
            self.add_error("period", _("Choose a period or give dates, not both."))
        elif chosen.get("period"):
            chosen["since"], chosen["until"] = days_of(chosen["period"], timezone.localdate())
        elif since and until and until < since:
            self.add_error("until", _("The period ends before it starts."))
        return chosen

    def _chosen(self) -> dict[str, Any]:
        if not self.is_valid():
            faults = (f"{name}: {' '.join(map(str, self.errors[name]))}" for name in self.errors)
            raise Invalid(" ".join(faults))
        return {name: value for name in CONDITIONS if (value := self.cleaned_data[name])}

    def entries(self, exporting: bool = False) -> EntryQuerySet:
        return Entry.objects.filter(*self.conditions(exporting).values())

    def conditions(self, exporting: bool = False) -> dict[str, Q]:
        chosen = self._chosen().items()
        conditions = CONDITIONS | {"stream": with_showings} if exporting else CONDITIONS
        with timezone.override(self.cleaned_data["time_zone"]):
            return {name: conditions[name](value) for name, value in chosen}

    def parameters(self) -> dict[str, str]:
        """The same choice, fit to keep: dates in place of a period, and nobody's name."""
        kept = {
            name: ",".join(value) if isinstance(value, list) else str(value)
            for name, value in self._chosen().items()
        }
        # A worker must cut the days where the person did.
        zone = str(self.cleaned_data["time_zone"])
        return (
            kept | {"time_zone": zone}
            if zone != "UTC" and kept.keys() & {"since", "until"}
            else kept
        )

    def newest_first(self) -> tuple[str, ...]:
        """Within a stream, the sequence is both the true order and the indexed one."""
        return ("-seq",) if self.cleaned_data["stream"] else ("-time", "-id")


def describe(parameters: Mapping[str, str]) -> str:
    """`LogFilter.parameters()` in words."""
    shown = {name: value.replace(",", ", ") for name, value in parameters.items()}
    if actor := parameters.get("actor"):
        shown["actor"] = names_of([actor])[actor]
    parts = [words % {"value": shown[name]} for name, words in DESCRIBED.items() if name in shown]
    words = " · ".join(parts) or _("The whole log")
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
