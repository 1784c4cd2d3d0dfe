"""A reviewer's answer to a checkpoint, as typed."""

import re
from collections.abc import Mapping

from django import forms
from django.utils.translation import gettext as _
from pydantic import PydanticUserError

from approvals import catalog
from approvals.checkpoints.decisions import Decision, verdicts_for
from approvals.checkpoints.edits import outside_schemas
from approvals.inbox.fields import TypedText
from approvals.inbox.inputs import ABSENT, Input, Part, Place, part_for
from approvals.inbox.plans import Step, Steps, argument_schemas
from approvals.inbox.schemas import Schema
from approvals.inbox.wording import label_of
from approvals.words import Kind
from audit.errors import Invalid, Refused
from audit.events import Event
from audit.values import Json

# Sent by the button that stands in for the one which names the proposed values.
APPROVE_EDITED = "approve_edited"


class DecisionForm(forms.Form):
    reason = TypedText(required=False, widget=forms.Textarea({"rows": 2}))

    def __init__(self, opened: Event, posted: Mapping[str, str] | None = None) -> None:
        # Always bound: each input adds its proposed value, unless something was posted for it.
        super().__init__(dict(posted or {}))
        body, self.kind = opened.body, Kind(opened.entry["kind"])
        whole_plan = self.kind is Kind.PLAN and "plan" in body and "departure" not in body
        self.steps = Steps(self, opened) if whole_plan else None
        self.verdicts = verdicts_for(opened)
        self.arguments = self._arguments(opened) if self.kind is Kind.ACTION else {}
        self.result_part = None if opened.erased else self._result(opened)
        self.fields["reason"].label = _("Reason")
        self.fields["reason"].help_text = self._reason_help()
        self.is_valid()

    def _arguments(self, opened: Event) -> dict[str, Part]:
        editable = opened.body.get("editable", ())
        schemas = argument_schemas(opened.entry["tool"]) if editable else {}
        if "call_id" in opened.body:
            schemas = outside_schemas(opened)
        return {
            name: part_for(
                Place(self, f"arguments.{name}", label_of(name), opened.body["arguments"][name]),
                schemas.get(name, {}),
            )
            for name in editable
        }

    def _result(self, opened: Event) -> Part | None:
        body = opened.body
        if self.kind is Kind.IN_DOUBT:
            return part_for(Place(self, "result", _("Result")), _result_schema(opened))
        if self.kind is Kind.QUESTION:
            return part_for(Place(self, "result", _("Your answer")), body["schema"])
        if self.kind is Kind.RESULT and body["editable"]:
            return part_for(Place(self, "result", _("Result"), body["value"]), body["schema"])
        return None

    def _reason_help(self) -> str:
        if self.kind is Kind.IN_DOUBT:
            return _("How you found out.")
        if "send_back" in self.verdicts:
            return _("Needed to send it back or to reject. The flow receives it.")
        return _("Needed to reject.") if "reject" in self.verdicts else _("Optional.")

    @property
    def parts(self) -> list[Part]:
        parts = [*self.arguments.values(), *filter(None, [self.result_part])]
        return [part for part in parts if part.template]

    @property
    def edited(self) -> bool:
        steps = self.steps.all if self.steps else ()
        return any(p.changed for p in self.parts) or any(s.struck or s.narrowed for s in steps)

    def typed(self) -> dict[str, str]:
        """What was typed, by its label, where it is not what the page proposed."""
        typed = dict(_typed(each) for part in self.parts for each in part.inputs() if each.changed)
        for step in self.steps.all if self.steps else ():
            typed |= {step.place.title: _("Struck")} if step.struck else {}
            typed |= dict(_typed(each) for each in step.inputs() if each.changed)
        reason = self.fields["reason"].to_python(self.data.get("reason"))
        return typed | ({_("Your reason"): reason} if reason else {})

    def decision(self) -> Decision:
        verdict, reason = self.data.get("verdict", ""), self.cleaned_data["reason"]
        if verdict == "approve" and self.edited:
            raise Invalid(
                _(
                    "You changed a value, and that button named the proposed one. "
                    "Check your change and approve again."
                )
            )
        given: dict[str, Json] = {}
        if verdict == APPROVE_EDITED:
            verdict, given = "approve", self._edits()
        elif verdict in ("happened", "answer") and self.result_part:
            given = {"result": None if (result := self.result_part.value()) is ABSENT else result}
        if self.errors:
            holders: list[Part | Step] = [*self.parts, *(self.steps.all if self.steps else ())]
            titles = {each.name: each.title for holder in holders for each in holder.inputs()}
            faults = (f"{titles[name]}: {errors[0]}" for name, errors in self.errors.items())
            raise Invalid(" ".join(faults))
        return Decision(verdict, self.data.get("digest", ""), reason, **given)

    def _edits(self) -> dict[str, Json]:
        if self.steps:
            return {"steps": self.steps.changes()}
        if self.result_part and self.result_part.changed:
            result = self.result_part.value()
            if result is None and not self.errors:
                # To a decision, no result means the proposed one.
                raise Invalid(_("A result cannot be edited to nothing. Reject it instead."))
            return {"result": result}
        return {
            "arguments": {n: part.value() for n, part in self.arguments.items() if part.changed}
        }

    def mark(self, refusal: Refused) -> None:
        """Repeats each cause beside the field that it names, if it names one."""
        if self.errors or not isinstance(refusal, Invalid):
            return
        if self.data.get("verdict") in ("reject", "send_back"):
            self.add_error("reason", str(refusal))
        elif not any(name.endswith(":remove") and text for name, text in self.data.items()):
            # A removal renumbers a list, and the cause would land on the wrong item.
            for cause in str(refusal).split("; "):
                place, _colon, fault = cause.partition(": ")
                in_step = re.sub(r"^(steps\.\d+)\.", r"\1.arguments.", place)
                for name in {place, in_step, f"arguments.{place}"} & self.fields.keys():
                    self.add_error(name, fault)


def _typed(each: Input) -> tuple[str, str]:
    return each.title, each.field.words_for(each.text)


def _result_schema(opened: Event) -> Schema:
    """Empty, which admits any JSON, if the tool is not loaded or its type has no schema."""
    try:
        return catalog.tools[opened.entry["tool"]].result_schema()
    except (KeyError, PydanticUserError):
        return {}
