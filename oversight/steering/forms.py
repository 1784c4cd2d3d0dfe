from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import outside
from approvals.control import EVERYTHING
from approvals.words import Dial
from audit.errors import Invalid, Stale

HORIZON = timedelta(days=5 * 366)


class ReasonForm(forms.Form):
    reason = forms.CharField(
        label=gettext_lazy("Reason"),
        widget=forms.Textarea({"rows": 2}),
        help_text=gettext_lazy("It is logged with your name."),
        error_messages={"required": gettext_lazy("Say why.")},
    )

    def carry_out(self, change: Callable[..., object]) -> bool:
        """Calls `change` with the fields by name. A refusal is shown beside what was typed."""
        if self.is_valid():
            try:
                change(**self.cleaned_data)
            except (Invalid, Stale) as refusal:
                self.add_error(None, str(refusal))
        return self.is_valid()

    @property
    def status(self) -> int:
        return 422 if self.errors else 200


class DialForm(ReasonForm):
    dial = forms.TypedChoiceField(
        choices=[(dial.value, dial.value) for dial in Dial],
        coerce=Dial,
        error_messages=dict.fromkeys(
            ["required", "invalid_choice"], gettext_lazy("Choose one of the four.")
        ),
    )


class FreezeForm(ReasonForm):
    scope = forms.CharField(label=gettext_lazy("Freeze the writes of"), widget=forms.Select)
    start, end = (
        forms.DateTimeField(
            required=False,
            widget=forms.DateTimeInput({"type": "datetime-local"}),
            help_text=if_empty,
        )
        for if_empty in (
            gettext_lazy("Leave it empty to freeze now."),
            gettext_lazy("Leave it empty to freeze until the freeze is lifted."),
        )
    )
    field_order = ["scope", "start", "end"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        flows = [(name, name) for name in outside.with_flows()]
        self.fields["scope"].widget.choices = [(EVERYTHING, _("Every flow")), *flows]
        self.fields["reason"].help_text = _(
            "Everyone who is signed in sees it, and denials quote it."
        )
        zone = {"zone": timezone.get_current_timezone_name()}
        self.fields["start"].label = _("From (%(zone)s)") % zone
        self.fields["end"].label = _("Until (%(zone)s)") % zone

    def clean_start(self) -> datetime | None:
        return _ahead(self.cleaned_data["start"])

    def clean_end(self) -> datetime | None:
        return _ahead(self.cleaned_data["end"])


def _ahead(time: datetime | None) -> datetime | None:
    now = timezone.localtime().replace(second=0, microsecond=0)
    # A start that was typed in another time zone would otherwise freeze everything at once.
    if time and time < now:
        raise forms.ValidationError(
            _("That time has passed: it is now %(now)s.") % {"now": f"{now:%H:%M %Z}"}
        )
    if time and time > now + HORIZON:
        raise forms.ValidationError(_("Choose a time within the next five years."))
    return time
