from collections.abc import Mapping
from datetime import date
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from audit.erasure.retention import flow_names
from audit.errors import Invalid
from audit.models import Entry
from audit.pages.filters import MAX_SEVERAL, suggestions
from audit.pages.periods import PERIODS, days_of
from audit.reports import record
from audit.reports.duties import duties
from audit.reports.scope import MAX_SLICES, SLICE_DAYS, Scope

PRESETS = ("last_quarter", "this_quarter", "last_month", "last_30_days", "last_year", "this_year")
DEFAULT, DATES = "this_quarter", "dates"
EARLIEST, LATEST = date(2000, 1, 1), date(2999, 12, 31)
MAX_YEARS = SLICE_DAYS[-1] * MAX_SLICES // 366


class Day(forms.DateField):
    input_formats = ["%Y-%m-%d"]
    widget = forms.DateInput({"type": "date", "min": EARLIEST, "max": LATEST}, format="%Y-%m-%d")
    default_error_messages = {"invalid": gettext_lazy("Write the date as 2026-03-31.")}

    def validate(self, value: Any) -> None:
        super().validate(value)
        if value and not EARLIEST <= value <= LATEST:
            raise forms.ValidationError(_("Check the year."))


class Text(forms.CharField):
    def __init__(self, most: int, rows: int = 0, **options: Any) -> None:
        widget = forms.Textarea({"rows": rows}) if rows else None
        super().__init__(max_length=most, widget=widget, **options)

    def to_python(self, value: Any) -> str:
        # Browsers send line breaks as CRLF, which would pass for an edit.
        return str(super().to_python(value)).replace("\r\n", "\n")


class Flows(forms.MultipleChoiceField):
    widget = forms.CheckboxSelectMultiple
    default_error_messages = {
        "invalid_choice": gettext_lazy("There is no flow “%(value)s”, loaded or in the log.")
    }

    def valid_value(self, value: Any) -> bool:
        """The list to tick is cut short where the log has very many flows."""
        logged = Entry.objects.filter(flow=value).order_by("time")
        return super().valid_value(value) or (value.isprintable() and logged.exists())

    def validate(self, value: Any) -> None:
        if len(value) > MAX_SEVERAL:
            raise forms.ValidationError(
                _("Choose at most %(most)s flows, or none for all.") % {"most": MAX_SEVERAL}
            )
        super().validate(value)


class ScopeForm(forms.Form):
    period = forms.ChoiceField(
        choices=[
            *((name, PERIODS[name]) for name in PRESETS),
            (DATES, gettext_lazy("Other dates")),
        ],
        widget=forms.RadioSelect,
        error_messages={
            "invalid_choice": format_lazy(
                gettext_lazy("The period must be one of {names}."), names=", ".join(PRESETS)
            )
        },
    )
    since = Day(label=pgettext_lazy("day", "From"), required=False)
    until = Day(label=pgettext_lazy("day", "To"), required=False)
    flow = Flows(required=False)
    sealed = forms.IntegerField(required=False, min_value=0, max_value=2**53)

    def __init__(self, query: Any) -> None:
        given = {name: query.get(name) for name in self.base_fields}
        if hasattr(query, "getlist"):
            given["flow"] = query.getlist("flow")
        given["period"] = given["period"] or (
            DATES if given["since"] or given["until"] else DEFAULT
        )
        super().__init__(given)
        flows: Any = self.fields["flow"]
        flows.choices = [(name, name) for name in sorted({*flow_names(), *suggestions()["flow"]})]

    def clean(self) -> dict[str, Any]:
        chosen = self.cleaned_data
        since, until = chosen.get("since"), chosen.get("until")
        if chosen.get("period") in PRESETS:
            chosen["since"], chosen["until"] = days_of(chosen["period"], timezone.localdate())
        elif self.errors:
            pass
        elif not (since and until):
            self.add_error("until" if since else "since", _("Give both dates."))
        elif until < since:
            self.add_error("until", _("The period ends before it starts."))
        elif (until - since).days >= MAX_YEARS * 366:
            self.add_error(
                "until", _("A report covers at most %(most)s years.") % {"most": MAX_YEARS}
            )
        return chosen

    def scope(self) -> Scope:
        if not self.is_valid():
            faults = (f"{name}: {' '.join(map(str, self.errors[name]))}" for name in self.errors)
            raise Invalid(" ".join(faults))
        chosen = self.cleaned_data
        flows = tuple(sorted({*chosen["flow"]}))
        return Scope(chosen["since"], chosen["until"], flows, chosen["sealed"])


def _choice(name: str, help_text: Any) -> forms.ChoiceField:
    choices = [
        ("", gettext_lazy("Not stated")),
        *((key, gettext_lazy(words)) for key, words in record.CHOICES[name].items()),
    ]
    return forms.ChoiceField(choices=choices, required=False, help_text=help_text)


class RecordForm(forms.Form):
    version = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)
    name = Text(80, required=False)
    purpose = Text(
        2000, 4, required=False, help_text=gettext_lazy("What it is for, and whom it affects.")
    )
    risk_class = _choice(
        "risk_class", gettext_lazy("An agent is not high-risk merely because it is one.")
    )
    role = _choice("role", gettext_lazy("Building a system for your own use makes you both."))
    owner = Text(
        200, required=False, help_text=gettext_lazy("The person or function that answers for it.")
    )
    models = Text(
        1000,
        2,
        required=False,
        help_text=gettext_lazy("Their exact names, with commas between them."),
    )

    def __init__(self, data: Mapping[str, Any] | None = None, **options: Any) -> None:
        super().__init__(data, **options)
        for name, label in record.FIELDS.items():
            self.fields[name].label = _(label)


def _paragraphs() -> list[tuple[str, str]]:
    return [
        ("", _("Choose…")),
        *((name, f"{name} {_(duty.title)}") for name, duty in duties().items()),
    ]


class AttestationForm(forms.Form):
    paragraph = forms.ChoiceField(label=gettext_lazy("Paragraph"), choices=_paragraphs)
    statement = Text(
        2000,
        3,
        label=gettext_lazy("Statement"),
        help_text=gettext_lazy("What was done, and by which function."),
    )
    day = Day(label=gettext_lazy("Date"), help_text=gettext_lazy("From when it has been true."))
    reference = Text(
        300,
        label=gettext_lazy("Reference"),
        required=False,
        help_text=gettext_lazy("Where an auditor finds the document."),
    )

    def clean_day(self) -> date:
        day: date = self.cleaned_data["day"]
        if day > timezone.localdate():
            raise forms.ValidationError(_("Only what has happened can be attested. This is ahead."))
        return day


class WithdrawalForm(forms.Form):
    withdraw = forms.IntegerField(widget=forms.HiddenInput)
    reason = Text(2000, label=gettext_lazy("Reason"))
