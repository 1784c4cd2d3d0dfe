from datetime import date, datetime, time
from typing import Any

from django import forms
from django.contrib.humanize.templatetags.humanize import intcomma
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import catalog, outside
from approvals.checkpoints.decisions import MAX_REASON
from approvals.models import Run
from approvals.words import Status, id_prefix
from audit.pages.filters import LogFilter
from audit.templatetags.ui import BADGES
from oversight.undo.flow import UNDO


class RunFilter(forms.Form):
    """Each filter is a range of an index that ends in the id."""

    status = forms.ChoiceField(
        label=gettext_lazy("Status"),
        required=False,
        choices=[
            ("", gettext_lazy("Any")),
            *((status.value, BADGES[status]) for status in Status),
        ],
        error_messages={"invalid_choice": gettext_lazy("There is no status “%(value)s”.")},
    )
    flow = forms.CharField(
        label=gettext_lazy("Flow"), required=False, max_length=200, widget=forms.Select
    )
    since = LogFilter.base_fields["since"]
    until = LogFilter.base_fields["until"]
    find = forms.CharField(required=False, widget=forms.HiddenInput)  # Keeps the search.

    def __init__(self, query: Any) -> None:
        super().__init__(query)
        # A flow that is no longer loaded still has runs, and a link may name it.
        names = {flow.name for flow in catalog.flows.values() if flow.entry}
        names |= {UNDO, query.get("flow"), *outside.agents()}
        offered = [(name, name) for name in sorted(filter(None, names))]
        self.fields["flow"].widget.choices = [("", _("Any")), *offered]

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", _("The period ends before it starts."))

    def narrow(self, runs: QuerySet[Run]) -> QuerySet[Run]:
        chosen = self.cleaned_data
        runs = runs.filter(**{name: chosen[name] for name in ("status", "flow") if chosen[name]})
        if chosen["since"]:
            runs = runs.filter(id__gte=_id_at(chosen["since"], time.min, "0"))
        if chosen["until"]:
            runs = runs.filter(id__lte=_id_at(chosen["until"], time.max, "f"))
        return runs


class StopForm(forms.Form):
    reason = forms.CharField(
        label=gettext_lazy("Reason"),
        widget=forms.Textarea({"rows": 3, "autofocus": True}),
        help_text=gettext_lazy("It is logged with your name."),
        error_messages={"required": gettext_lazy("Say why you are stopping this run.")},
    )

    def clean_reason(self) -> str:
        # With `max_length`, a browser would cut pasted text without a word.
        reason: str = self.cleaned_data["reason"]
        if len(reason) > MAX_REASON:
            raise forms.ValidationError(
                _("A reason may have at most %(most)s characters.") % {"most": intcomma(MAX_REASON)}
            )
        return reason


def _id_at(day: date, moment: time, filler: str) -> str:
    return id_prefix(timezone.make_aware(datetime.combine(day, moment)).timestamp()).ljust(
        32, filler
    )
