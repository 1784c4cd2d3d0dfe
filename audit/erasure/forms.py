from typing import Any

from django import forms
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext_lazy

from audit.erasure.requests import MAX_REFERENCE
from audit.erasure.retention import MAX_MONTHS, MIN_MONTHS
from audit.reasons import MAX_REASON
from audit.subjects import MAX_NAME

REASON = gettext_lazy("Reason")


def _reason(label: Any = REASON, help_text: Any = "") -> forms.CharField:
    widget = forms.Textarea({"rows": 2})
    return forms.CharField(label=label, max_length=MAX_REASON, widget=widget, help_text=help_text)


class SubjectForm(forms.Form):
    name = forms.CharField(
        label=gettext_lazy("Data subject"),
        max_length=MAX_NAME,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text=gettext_lazy(
            "As the runs were tagged, such as a customer number, in any letter case."
        ),
    )


class EraseForm(forms.Form):
    reference = forms.CharField(
        label=gettext_lazy("Reference"),
        required=False,
        max_length=MAX_REFERENCE,
        help_text=gettext_lazy(
            "Optional: your number for this request. It is kept for good, so name nobody."
        ),
    )


class ReasonForm(forms.Form):
    reason = _reason()


class HoldForm(forms.Form):
    on = forms.ChoiceField(
        label=pgettext_lazy("what a hold covers", "On"),
        choices=[("run", gettext_lazy("One run")), ("everything", gettext_lazy("Everything"))],
    )
    run = forms.RegexField(
        "^[0-9A-Za-z]{1,32}$",
        label=gettext_lazy("Run id"),
        required=False,
        help_text=gettext_lazy("For one run: its whole id."),
    )
    reason = _reason()

    def clean(self) -> None:
        on, run = self.cleaned_data.get("on"), self.cleaned_data.get("run")
        if run is not None and (on == "run") != bool(run):
            self.add_error("run", _("Give an id for one run, and none for everything."))


class PeriodForm(forms.Form):
    months = forms.IntegerField(
        label=gettext_lazy("Months"),
        required=False,
        help_text=format_lazy(
            gettext_lazy("From the end of a run, at least {least}. Left empty, nothing expires."),
            least=MIN_MONTHS,
        ),
    )
    reason = _reason()


class MinimumForm(forms.Form):
    flow = forms.CharField(
        label=gettext_lazy("Flow"), max_length=200, widget=forms.TextInput({"list": "known-flows"})
    )
    months = forms.IntegerField(
        label=gettext_lazy("Months"),
        min_value=0,
        max_value=MAX_MONTHS,
        help_text=gettext_lazy("From the end of a run. 0 removes the minimum."),
    )
    basis = _reason(
        gettext_lazy("Legal basis"),
        gettext_lazy("The law that requires it, or why it no longer does."),
    )
