import re
import secrets
from collections.abc import Callable
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from django import forms
from django.utils import timezone
from django.utils.functional import lazy
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from audit.errors import Invalid, Stale
from audit.incidents.standing import DAYS, RECIPIENTS, SEVERITIES, Severity
from audit.values import canonical

RUN = re.compile(r"(?:.*/runs/|run/)?(?P<id>[0-9a-f]{32})(?:/events/(?P<seq>[0-9]{1,9}))?")
EVENT = re.compile(r".*?/log/(?P<stream>[!-~]{1,200})/(?P<seq>[0-9]{1,9})")


class OnceForm(forms.Form):
    """Sent twice, it changes one thing. Sent again with other text, it is another change."""

    nonce = forms.CharField(
        widget=forms.HiddenInput, required=False, initial=lambda: secrets.token_hex(16)
    )
    status = 200

    def carry_out(self, change: Callable[..., Any]) -> Any:
        """Calls `change` with the fields by name. A refusal is shown beside what was typed."""
        if self.is_valid():
            fields = dict(self.cleaned_data)
            fields["nonce"] = fields["nonce"] or secrets.token_hex(16)
            submission = sha256(canonical(fields)).hexdigest()[:32]
            del fields["nonce"]
            try:
                return change(**fields, submission=submission)
            except (Invalid, Stale) as refusal:
                self.add_error(None, str(refusal))
                self.status = refusal.status
        else:
            self.status = 422
        return None


def text_field(label: Any, help_text: Any = "", rows: int = 3, **options: Any) -> forms.CharField:
    # With `max_length`, a browser would cut pasted text without a word.
    widget = forms.Textarea({"rows": rows}) if rows > 1 else forms.TextInput()
    return forms.CharField(label=label, help_text=help_text, widget=widget, **options)


class Time(forms.DateTimeField):
    """Django reads it in the person's zone, which the label names."""

    widget = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")

    def __init__(self, *, label: Any, **options: Any) -> None:
        zone = lazy(timezone.get_current_timezone_name, str)()
        super().__init__(label=format_lazy("{} ({})", label, zone), initial=timezone.now, **options)


def _severities() -> list[tuple[str, str]]:
    def words(key: Severity) -> str:
        told = {"severity": _(SEVERITIES[key]), "days": DAYS.get(key)}
        return (
            _("%(severity)s (%(days)s days at most)") % told if key in DAYS else _(SEVERITIES[key])
        )

    return [("", _("Choose…")), *((key.value, words(key)) for key in SEVERITIES)]


def _recipients() -> list[tuple[str, str]]:
    return [("", _("Choose…")), *((key, _(words)) for key, words in RECIPIENTS.items())]


class Place(forms.CharField):
    """A run's id, or the address of a run or an event. Gives its stream and sequence number."""

    def clean(self, value: Any) -> tuple[str, int | None] | None:
        text = unquote(re.split("[?#]", super().clean(value)[:1000])[0])
        if not text:
            return None
        if found := EVENT.fullmatch(text):
            return found["stream"], int(found["seq"])
        if found := RUN.fullmatch(text):
            return f"run/{found['id']}", int(found["seq"]) if found["seq"] else None
        raise forms.ValidationError(
            _("Paste a run's id, or the address of a run's or event's page.")
        )


class Assessment(OnceForm):
    severity = forms.ChoiceField(label=gettext_lazy("Severity"), choices=_severities)
    aware_at = Time(
        label=gettext_lazy("Time of awareness"),
        help_text=gettext_lazy("The deadline counts from it."),
    )


class OpenForm(Assessment):
    title = text_field(gettext_lazy("Title"), rows=1)
    description = text_field(gettext_lazy("What happened"), rows=4, required=False)
    place = Place(
        label=gettext_lazy("Evidence"),
        required=False,
        help_text=gettext_lazy(
            "A run's id, or the address of a run or event. It is put under a legal hold."
        ),
    )
    field_order = ["title", "description", "severity", "aware_at", "place"]


class ReassessForm(Assessment):
    reason = text_field(gettext_lazy("Reason"))


class EvidenceForm(OnceForm):
    place = Place(
        label=gettext_lazy("Run or event"),
        help_text=gettext_lazy(
            "A run's id, or the address of a run or event. It is put under a legal hold."
        ),
    )


class NoteForm(OnceForm):
    text = text_field(
        gettext_lazy("Note"),
        gettext_lazy("It is logged with your name, and goes into the dossier."),
    )


class ReportForm(OnceForm):
    told = forms.ChoiceField(
        label=gettext_lazy("Reported to"),
        choices=_recipients,
        help_text=gettext_lazy("This records a report that you have made. Nothing is sent."),
    )
    name = text_field(gettext_lazy("Their name, and any reference"), rows=1)
    told_at = Time(label=gettext_lazy("Time of the report"))


class CloseForm(OnceForm):
    outcome = text_field(
        gettext_lazy("Outcome"),
        gettext_lazy("The cause, and what was corrected. The holds stay in force."),
    )


class ReleaseForm(OnceForm):
    reason = text_field(
        gettext_lazy("Reason"),
        gettext_lazy("Erasures that waited for these holds go ahead, for good."),
    )


class ReopenForm(OnceForm):
    reason = text_field(
        gettext_lazy("Reason"), gettext_lazy("What is left of the evidence is held again.")
    )
