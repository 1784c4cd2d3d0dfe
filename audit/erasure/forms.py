from django import forms

from audit.erasure.holds import MAX_REASON
from audit.erasure.requests import MAX_REFERENCE
from audit.erasure.retention import MAX_MONTHS, MIN_MONTHS
from audit.subjects import MAX_NAME


def _reason(label: str = "Reason", help_text: str = "") -> forms.CharField:
    widget = forms.Textarea({"rows": 2})
    return forms.CharField(label=label, max_length=MAX_REASON, widget=widget, help_text=help_text)


class SubjectForm(forms.Form):
    name = forms.CharField(
        label="Data subject",
        max_length=MAX_NAME,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="As the runs were tagged, such as a customer number, in any letter case.",
    )


class EraseForm(forms.Form):
    reference = forms.CharField(
        required=False,
        max_length=MAX_REFERENCE,
        help_text="Optional: your number for this request. It is kept for good, so name nobody.",
    )


class ReasonForm(forms.Form):
    reason = _reason()


class HoldForm(forms.Form):
    on = forms.ChoiceField(choices=[("run", "One run"), ("everything", "Everything")])
    run = forms.RegexField(
        "^[0-9A-Za-z]{1,32}$",
        label="Run id",
        required=False,
        help_text="For one run: its whole id.",
    )
    reason = _reason()

    def clean(self) -> None:
        on, run = self.cleaned_data.get("on"), self.cleaned_data.get("run")
        if run is not None and (on == "run") != bool(run):
            self.add_error("run", "Give an id for one run, and none for everything.")


class PeriodForm(forms.Form):
    months = forms.IntegerField(
        required=False,
        help_text=f"From the end of a run, at least {MIN_MONTHS}. Left empty, nothing expires.",
    )
    reason = _reason()


class MinimumForm(forms.Form):
    flow = forms.CharField(max_length=200, widget=forms.TextInput({"list": "known-flows"}))
    months = forms.IntegerField(
        min_value=0, max_value=MAX_MONTHS, help_text="From the end of a run. 0 removes the minimum."
    )
    basis = _reason("Legal basis", "The law that requires it, or why it no longer does.")
