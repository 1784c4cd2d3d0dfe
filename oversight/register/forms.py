from typing import Any

from django import forms
from django.utils.translation import gettext_lazy

from audit.access import Actor
from audit.errors import Invalid, Stale
from oversight.register import records, shapes
from oversight.register.records import Requirement
from oversight.register.words import INVARIANTS
from oversight.steering.forms import ReasonForm

NOTE = "uncovered:"  # And a control's token: the name of the field for its note.


def _question(label: Any, help_text: Any) -> forms.Field:
    return forms.TypedChoiceField(
        label=label,
        help_text=help_text,
        choices=[("yes", gettext_lazy("Yes")), ("no", gettext_lazy("No"))],
        coerce=lambda answer: answer == "yes",
        widget=forms.RadioSelect,
    )


class RequirementForm(forms.Form):
    data: Any
    overtaken = False

    seen = forms.IntegerField(required=False, widget=forms.HiddenInput)
    text = forms.CharField(
        label=gettext_lazy("Requirement"),
        help_text=gettext_lazy("One sentence. It stays in the log for good, so name no person."),
        max_length=records.MAX_TEXT,
        widget=forms.Textarea({"rows": 2}),
    )
    incident = _question(
        gettext_lazy("Would one violation be an incident?"),
        gettext_lazy("If not, it is guidance, and a prompt may carry it."),
    )
    decidable = _question(
        gettext_lazy("Can a program decide whether it is met?"),
        gettext_lazy("If so, code should hold it. If not, it needs a human checkpoint."),
    )
    invariant = forms.ChoiceField(
        label=gettext_lazy("Which kind of invariant is it?"),
        choices=[*INVARIANTS.items()],
        required=False,
        widget=forms.RadioSelect,
    )

    def __init__(self, data: Any, flow: str, earlier: Requirement | None) -> None:
        super().__init__(data, initial=_initial(earlier) if earlier else None)
        self.flow, self.earlier = flow, earlier
        self.links = {link.token: link.uncovered for link in earlier.links} if earlier else {}
        if data is not None:
            self.links = {token: data.get(NOTE + token, "") for token in data.getlist("control")}

    def save(self, by: Actor) -> int | None:
        """Returns the requirement's number. A refusal is shown beside what was typed."""
        if not self.is_valid():
            return None
        said: dict[str, Any] = self.cleaned_data | {"seen": self.cleaned_data["seen"] or 0}
        number = self.earlier.number if self.earlier else None
        try:
            return records.record(by, self.flow, **said, links=self.links, number=number)
        except (Invalid, Stale) as refusal:
            self.add_error(None, str(refusal))
        if self.earlier and self.earlier.seq != said["seen"]:
            # Told once of the other change, its author may send the form again.
            self.overtaken, self.data = True, self.data.copy()
            self.data["seen"] = self.earlier.seq
        return None


def _initial(earlier: Requirement) -> dict[str, Any]:
    answers = {
        name: "yes" if getattr(earlier, name) else "no" for name in ("incident", "decidable")
    }
    return {"seen": earlier.seq, "text": earlier.text, "invariant": earlier.invariant, **answers}


class WithdrawalForm(ReasonForm):
    seen = forms.IntegerField(widget=forms.HiddenInput)


class ChangeForm(forms.Form):
    seen = forms.IntegerField()
    old = forms.CharField()
    new = forms.CharField()


class AutonomyForm(ReasonForm):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, asked in shapes.QUESTIONS.items():
            self.fields[name] = forms.ChoiceField(
                label=str(asked.label), choices=[*asked.choices.items()], widget=forms.RadioSelect
            )
        self.order_fields([*shapes.QUESTIONS])
