from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from approvals.models import User
from approvals.teams import absences
from audit.access import Actor

_REVIEWERS = User.objects.filter(is_active=True, is_reviewer=True).order_by("username")


class _Day(forms.DateField):
    widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")

    def validate(self, value: date | None) -> None:
        super().validate(value)
        if value and abs(value.year - timezone.localdate().year) > 5:
            raise forms.ValidationError(_("Check the year."))


class AbsenceForm(forms.Form):
    """With `own`, for that person. Without, it asks for whom."""

    person = forms.ModelChoiceField(
        _REVIEWERS,
        label=_("Who is away"),
        to_field_name="pseudonym",
        empty_label=_("Choose a colleague"),
    )
    first = _Day(label=_("First day"), initial=timezone.localdate)
    last = _Day(label=_("Last day"))
    deputy = forms.ModelChoiceField(
        _REVIEWERS,
        label=_("Deputy"),
        required=False,
        to_field_name="pseudonym",
        empty_label=_("Nobody"),
        help_text=_("Holds the absent person's groups on these days. Admins can see this."),
    )

    def __init__(self, posted: Any, own: User | None) -> None:
        super().__init__(posted)
        self.own = own
        if own:
            del self.fields["person"]
            deputy: Any = self.fields["deputy"]
            deputy.queryset = _REVIEWERS.exclude(pk=own.pk)

    def save(self, by: Actor) -> None:
        given = self.cleaned_data
        start, end = _midnight(given["first"]), _midnight(given["last"] + timedelta(days=1))
        absences.add(by, self.own or given["person"], start, end, given["deputy"])


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.get_current_timezone())
