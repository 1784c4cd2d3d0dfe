from decimal import Decimal
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy

from audit.access import Actor, Role
from oversight import candidates
from oversight.evals.running import MAX_DOLLARS, MAX_TRIALS, Options


class RunForm(forms.Form):
    trials = forms.IntegerField(
        label=gettext_lazy("Trials for each case"), min_value=1, max_value=MAX_TRIALS, initial=1
    )
    candidate = forms.ChoiceField(label=gettext_lazy("Version"), required=False)
    model = forms.CharField(
        label=gettext_lazy("Model"),
        help_text=gettext_lazy("Leave it empty, and only stand-ins answer, at no cost."),
        max_length=200,
        required=False,
    )
    dollars = forms.DecimalField(
        label=gettext_lazy("Spending cap in US dollars"),
        min_value=Decimal("0.01"),
        max_value=MAX_DOLLARS,
        decimal_places=2,
        initial=1,
        required=False,
    )

    def __init__(self, actor: Actor, flow: str, data: Any = None) -> None:
        super().__init__(data)
        others = [(name, name) for name in candidates.loaded(flow)]
        version: Any = self.fields["candidate"]
        version.choices = [("", gettext_lazy("The live one")), *others]
        if not others:
            version.widget = forms.HiddenInput()
        if not actor.has(Role.ADMIN):
            del self.fields["model"], self.fields["dollars"]

    def options(self) -> Options:
        return Options(**{name: value for name, value in self.cleaned_data.items() if value})


class CaseForm(forms.Form):
    text = forms.CharField(
        label=gettext_lazy("The case, in YAML"),
        widget=forms.Textarea({"rows": 22, "spellcheck": "false", "class": "case-text"}),
        strip=False,
    )
    seen = forms.IntegerField(widget=forms.HiddenInput)
