import re
import secrets
from collections.abc import Callable
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from django import forms
from django.conf import settings
from django.utils import timezone

from audit.errors import Invalid, Stale
from audit.incidents.standing import DAYS, RECIPIENTS, SEVERITIES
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


def text_field(label: str, help_text: str = "", rows: int = 3, **options: Any) -> forms.CharField:
    # With `max_length`, a browser would cut pasted text without a word.
    widget = forms.Textarea({"rows": rows}) if rows > 1 else forms.TextInput()
    return forms.CharField(label=label, help_text=help_text, widget=widget, **options)


def _time(label: str, help_text: str = "", **options: Any) -> forms.DateTimeField:
    return forms.DateTimeField(
        label=f"{label} ({settings.TIME_ZONE})",
        help_text=f"{help_text} Give it in {settings.TIME_ZONE}, not in your local time.".strip(),
        widget=forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M"),
        **options,
    )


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
        raise forms.ValidationError("Paste a run's id, or the address of a run's or event's page.")


class Assessment(OnceForm):
    severity = forms.ChoiceField(
        choices=[
            ("", "Choose…"),
            *(
                (key.value, f"{words} ({DAYS[key]} days at most)" if key in DAYS else words)
                for key, words in SEVERITIES.items()
            ),
        ],
    )
    aware_at = _time("Time of awareness", "The deadline counts from it.", initial=timezone.now)


class OpenForm(Assessment):
    title = text_field("Title", rows=1)
    description = text_field("What happened", rows=4, required=False)
    place = Place(
        label="Evidence",
        required=False,
        help_text="A run's id, or the address of a run or event. It is put under a legal hold.",
    )
    field_order = ["title", "description", "severity", "aware_at", "place"]


class ReassessForm(Assessment):
    reason = text_field("Reason")


class EvidenceForm(OnceForm):
    place = Place(
        label="Run or event",
        help_text="A run's id, or the address of a run or event. It is put under a legal hold.",
    )


class NoteForm(OnceForm):
    text = text_field("Note", "It is logged with your name, and goes into the dossier.")


class ReportForm(OnceForm):
    told = forms.ChoiceField(
        label="Reported to",
        choices=[("", "Choose…"), *RECIPIENTS.items()],
        help_text="This records a report that you have made. Nothing is sent.",
    )
    name = text_field("Their name, and any reference", rows=1)
    told_at = _time("Time of the report", initial=timezone.now)


class CloseForm(OnceForm):
    outcome = text_field("Outcome", "The cause, and what was corrected. The holds stay in force.")


class ReleaseForm(OnceForm):
    reason = text_field("Reason", "Erasures that waited for these holds go ahead, for good.")


class ReopenForm(OnceForm):
    reason = text_field("Reason", "What is left of the evidence is held again.")
