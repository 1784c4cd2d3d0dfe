"""The log's filter bar. It is posted, so that a data subject's name is in no address."""

from typing import Any

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from audit.models import Subject
from audit.pages.filters import LogFilter
from audit.subjects import MAX_NAME, subject_key

COMMON = ("period", "flow", "article", "tool", "outcome", "kind")
FURTHER = ("since", "until", "person", "type", "actor", "stream")


class LogSearch(LogFilter):
    person = forms.CharField(
        label=gettext_lazy("Data subject"),
        required=False,
        max_length=MAX_NAME,
        widget=forms.TextInput({"placeholder": gettext_lazy("Anyone"), "autocomplete": "off"}),
    )

    def __init__(self, query: Any) -> None:
        super().__init__(query)
        if self.data.get("subject"):
            self.fields["person"].widget.attrs["placeholder"] = _("One is chosen")

    def clean_person(self) -> None:
        if name := self.cleaned_data["person"]:
            self.cleaned_data["subject"] = key = subject_key(name)
            if not Subject.objects.filter(key=key).exists():
                raise forms.ValidationError(_("Nothing is tagged with this data subject."))

    def address(self) -> dict[str, str]:
        """A period stays a period, so that a bookmark of "last quarter" moves on."""
        query = self.parameters()
        if period := self.cleaned_data["period"]:
            del query["since"], query["until"]
            query = {"period": period, **query}
        if not self.data.get("time_zone"):
            query.pop("time_zone", None)
        if "actor" in query:
            query["actor"] = self.data["actor"]
        return query

    def common(self) -> list[forms.BoundField]:
        return [self[name] for name in COMMON]

    def further(self) -> list[forms.BoundField]:
        return [self[name] for name in FURTHER]

    def further_used(self) -> bool:
        return any(name in self.data for name in (*FURTHER, "subject"))
