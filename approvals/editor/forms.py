"""The editor's smaller forms."""

from itertools import combinations
from typing import Any

from django import forms
from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.editor import subjects
from approvals.editor.rule_form import written
from approvals.inbox.fields import TypedText
from approvals.policy.parse import MAX_CHARACTERS
from approvals.policy.rules import PROVIDERS, Settings
from approvals.policy.splicing import Value
from approvals.policy.verdicts import DEFAULT_MAX_SPEND, DEFAULT_MAX_STEPS
from audit.errors import Invalid, TooLarge

ANY, NONE = "any", "none"
_IF_EMPTY = gettext_lazy("Left empty, another layer's ceiling holds, or else {default}.")


class ReasonForm(forms.Form):
    """`seen` names what the page showed, so that nothing else is acted on."""

    seen = forms.CharField(widget=forms.HiddenInput)
    reason = TypedText(
        label=gettext_lazy("Reason"), required=False, widget=forms.Textarea({"rows": 3})
    )


class SettingsForm(forms.Form):
    # Each field carries what it showed, so that only what the admin changed is written.
    providers = forms.ChoiceField(
        label=gettext_lazy("Data may go to"),
        choices=[
            (ANY, gettext_lazy("Any provider")),
            *(
                (names, format_lazy(gettext_lazy("Only {provider}"), provider=names))
                for size in range(len(PROVIDERS))
                for names in map(", ".join, combinations(sorted(PROVIDERS), size + 1))
            ),
            (NONE, gettext_lazy("No provider: stand-ins only")),
        ],
        show_hidden_initial=True,
    )
    max_steps = forms.CharField(
        label=gettext_lazy("Steps in one run, at most"),
        help_text=format_lazy(_IF_EMPTY, default=DEFAULT_MAX_STEPS),
        required=False,
        show_hidden_initial=True,
    )
    max_spend = forms.CharField(
        label=gettext_lazy("US dollars for models in one run, at most"),
        help_text=format_lazy(_IF_EMPTY, default=DEFAULT_MAX_SPEND),
        required=False,
        show_hidden_initial=True,
    )

    @staticmethod
    def shown(settings: Settings) -> dict[str, str]:
        listed = settings.providers
        return {
            "providers": ANY if listed is None else ", ".join(sorted(listed)) or NONE,
            "max_steps": written(settings.max_steps),
            "max_spend": ""
            if settings.max_spend is None
            else subjects.typed_form(settings.max_spend),
        }

    def clean(self) -> None:
        for name in ("max_steps", "max_spend"):
            if typed := self.cleaned_data.get(name):
                try:
                    value = subjects.number(typed)
                    self.cleaned_data[name] = written(value)
                    if name == "max_steps" and (value < 1 or "." in written(value)):
                        raise Invalid(_("Write a whole number, 1 or more."))
                    if typed.startswith("-"):
                        raise Invalid(_("A ceiling cannot be negative."))
                except Invalid as error:
                    self.add_error(name, str(error))

    def changes(self) -> dict[str, Value | None]:
        values: dict[str, Any] = {name: text or None for name, text in self.cleaned_data.items()}
        lists: dict[str, list[str] | None] = {ANY: None, NONE: []}
        values["providers"] = lists.get(values["providers"], str(values["providers"]).split(", "))
        return {name: values[name] for name in self.changed_data}


def uploaded_text(file: Any) -> str:
    if file is None:
        raise Invalid(_("Choose a file to upload."))
    if file.size > 4 * MAX_CHARACTERS:
        raise TooLarge(
            _("A policy may have at most %(most)s characters.") % {"most": intcomma(MAX_CHARACTERS)}
        )
    try:
        return str(file.read().decode())
    except UnicodeDecodeError:
        raise Invalid(_("The file is not text in UTF-8. Save it as that, and try again.")) from None
