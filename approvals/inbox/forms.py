"""A reviewer's answer to a checkpoint, as typed."""

from collections.abc import Mapping

from django import forms
from pydantic import PydanticUserError

from approvals import catalog
from approvals.checkpoints.decisions import Decision
from approvals.inbox.fields import ResultFields, Schema, TypedText, ValueField, argument_field
from approvals.words import Kind
from audit.errors import Invalid, Refused
from audit.events import Event

# Sent by the button that stands in for the one which names the proposed values.
APPROVE_EDITED = "approve_edited"


class DecisionForm(forms.Form):
    reason = TypedText(required=False, widget=forms.Textarea({"rows": 2}))

    def __init__(self, opened: Event, posted: Mapping[str, str] | None = None) -> None:
        doubt = opened.entry["kind"] == Kind.IN_DOUBT
        self.results = ResultFields(_result_schema(opened)) if doubt else None
        self.values: dict[str, ValueField] = {
            f"arguments.{name}": argument_field(name, opened.body["arguments"][name])
            for name in opened.body.get("editable", ())
        }
        for field in self.results.fields if self.results else ():
            self.values[f"result.{field.key}".removesuffix(".")] = field
        proposed = {name: field.initial for name, field in self.values.items()}
        super().__init__(None if posted is None else {**proposed, **posted})
        for field in self.values.values():
            field.widget.attrs["data-proposed"] = field.initial
        self.fields.update(self.values)
        self.fields["reason"].help_text = "How you found out." if doubt else "Needed to reject."
        self.is_valid()

    def inputs(self) -> list[forms.BoundField]:
        return [self[name] for name in self.values]

    def changed(self) -> dict[str, str]:
        """What was typed, by field, where it is not what the page proposed."""
        names = [*self.values, "reason"] if self.is_bound else []
        typed = {name: str(self[name].field.to_python(self[name].data)) for name in names}
        return {n: text for n, text in typed.items() if text != (self.fields[n].initial or "")}

    def typed(self) -> dict[str, str]:
        return {str(self[name].label): text for name, text in self.changed().items()}

    def edits(self) -> list[tuple[ValueField, str]]:
        return [(self.values[n], text) for n, text in self.changed().items() if n in self.values]

    def decision(self) -> Decision:
        verdict, typed = self.data.get("verdict", ""), self.cleaned_data
        arguments = result = None
        if verdict == "approve" and self.edits():
            raise Invalid(
                "You changed a value, and that button named the proposed one. "
                "Check your change and approve again."
            )
        if verdict == APPROVE_EDITED:
            verdict = "approve"
            arguments = {field.key: field.value_of(text) for field, text in self.edits()}
        if verdict == "happened" and self.results:
            result = self.results.result({f.key: typed[n] for n, f in self.values.items()})
        return Decision(verdict, self.data.get("digest", ""), typed["reason"], arguments, result)

    def mark(self, refusal: Refused) -> None:
        """Repeats the cause beside the field that it names, if it names one."""
        place, _, fault = str(refusal).partition(": ")
        for name in self.values:
            if place in (name, name.removeprefix("arguments.")):
                self.add_error(name, fault.partition("; ")[0])
        if not fault and " reason" in place:
            self.add_error("reason", place)


def _result_schema(opened: Event) -> Schema:
    """Empty, which admits any JSON, if the tool is not loaded or its type has no schema."""
    try:
        return catalog.tools[opened.entry["tool"]].result_schema()
    except (KeyError, PydanticUserError):
        return {}
