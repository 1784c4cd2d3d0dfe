from typing import Any

from django import forms
from django.utils.translation import gettext_lazy

from approvals import catalog
from oversight.candidates import trials
from oversight.steering.forms import ReasonForm


class CandidateForm(ReasonForm):
    flow = forms.CharField(label=gettext_lazy("Flow"), widget=forms.Select)
    candidate = forms.CharField(
        label=gettext_lazy("Candidate"),
        widget=forms.TextInput({"list": "loaded", "autocomplete": "off", "spellcheck": "false"}),
        help_text=gettext_lazy("A loaded version's name, or model: and the name of a model."),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = sorted(name for name, flow in catalog.flows.items() if flow.entry)
        self.fields["flow"].widget.choices = [(name, name) for name in names]
        self.order_fields([name for name in self.fields if name != "reason"])


class ShadowForm(CandidateForm):
    past = forms.TypedChoiceField(
        label=gettext_lazy("Compare it with"),
        choices=[
            ("past", gettext_lazy("The latest runs that have ended")),
            ("new", gettext_lazy("New runs, as they end")),
        ],
        coerce="past".__eq__,
    )
    runs = forms.IntegerField(
        label=gettext_lazy("Runs, at most"), min_value=1, max_value=trials.MAX_RUNS, initial=200
    )
    dollars = forms.DecimalField(
        label=gettext_lazy("Spending cap in US dollars"), decimal_places=2, max_digits=7, initial=5
    )


class CanaryForm(CandidateForm):
    share = forms.IntegerField(
        label=gettext_lazy("Share of new runs, in percent"),
        min_value=1,
        max_value=trials.MAX_SHARE,
        initial=5,
    )
