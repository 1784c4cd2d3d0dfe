"""The form for one rule."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django import forms
from django.contrib.auth.models import Group
from pydantic import ValidationError

from approvals import catalog
from approvals.editor import subjects
from approvals.policy import clauses
from approvals.policy.clauses import Clause
from approvals.policy.rules import ANY_TOOL, DEFAULT_EXPIRY, RUN, Rule, flow_of
from approvals.policy.sentences import span
from approvals.words import Verdict
from audit.errors import Invalid

MAX_CONDITIONS = 20
PARTS = ("subject", "comparison", "value")
LENGTHS = [timedelta(hours=hours) for hours in (0.25, 1, 4, 8, 24, 48, 168, 336, 720)]
PASTS = {
    "": "Every time",
    "limit": "Only once a limit is passed",
    "step": "Unless an earlier step has run",
}
_KEYS_OF_PAST = {"limit": ("over", "sum", "per", "within"), "step": ("unless_after", "same")}
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def written(value: object) -> str:
    """A value of a rule, as its YAML says it."""
    if isinstance(value, timedelta):
        seconds = int(value.total_seconds())
        return next(f"{seconds // size}{unit}" for unit, size in _UNITS if seconds % size == 0)
    return "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)


class RuleForm(forms.Form):
    """Once valid, `rule` is the rule and `keys` its YAML."""

    rule: Rule
    keys: dict[str, str]

    def __init__(
        self, layer: str, old: Rule | None, data: Mapping[str, Any] | None = None, bind: bool = True
    ) -> None:
        self.layer, self.old, self._clauses = layer, old, _simple_clauses(old)
        self.shown = self._initial()
        given = self.shown if data is None else _renumbered(data)
        bound = given if bind and data is not None else None
        super().__init__(bound, initial=given, use_required_attribute=False)
        self.count = sum(name.startswith("subject-") for name in given)
        self.subjects = subjects.offered(given.get("tool", ""), self._clauses)
        self._add_main_fields()
        self._add_condition_fields(given)
        self._add_past_fields()
        self._add_reviewer_fields()

    def conditions(self) -> Iterator[dict[str, Any]]:
        for row in range(self.count):
            subject = self.subjects.get(self[f"subject-{row}"].value())
            yield {part: self[f"{part}-{row}"] for part in PARTS} | {"about": subject}

    def clean(self) -> None:
        when = self._condition()
        if self.errors:
            return
        data = self.cleaned_data
        verdict = data["verdict"]
        names = ["reason"]
        names += _KEYS_OF_PAST.get(data["past"], ()) if verdict != Verdict.ALLOW else ()
        names += ("reviewers", "quorum", "expires") if verdict == Verdict.ASK else ()
        for name in ("over", "unless_after"):
            if name in names and not data[name]:
                self.add_error(name, "Fill this in, or let the rule apply every time.")
                return
        keys = {"when": when} | {name: written(data[name]) for name in names}
        keys = {key: text for key, text in keys.items() if text and (key, text) != ("quorum", "1")}
        fields: dict[str, Any] = {"verdict": verdict, "tool": data["tool"], **keys}
        try:
            self.rule = Rule(id=f"{self.layer}:0", line=0, **fields)
        except ValidationError as error:
            for fault in error.errors():
                self.add_error(
                    str(fault["loc"][0]) if fault["loc"] else None, subjects.cause_of(fault)
                )
        self.keys = {verdict: data["tool"], **keys}

    def clean_over(self) -> str:
        typed: str = self.cleaned_data["over"]
        if typed and self.data.get("past") == "limit" and typed != self.shown.get("over"):
            try:
                subjects.number(typed)
            except Invalid as error:
                raise forms.ValidationError(str(error)) from None
        return typed

    def clean_reason(self) -> str:
        return str(self.cleaned_data["reason"]).replace("\r\n", "\n")

    def _condition(self) -> str:
        found = []
        for row in range(self.count):
            subject, comparison, typed = (self.cleaned_data.get(f"{p}-{row}", "") for p in PARTS)
            try:
                found += [self._clause(subject, comparison, typed)] if subject or typed else []
            except Invalid as error:
                self.add_error(f"value-{row}", str(error))
        simple = clauses.write(found)
        # A limit's count is keyed by its condition's very text.
        if self.old and found and found == self._clauses:
            simple = self.old.when or ""
        cel: str = self.cleaned_data.get("when", "").replace("\r\n", "\n")
        return f"{simple} && ({cel})" if simple and cel else simple or cel

    def _clause(self, subject: str, comparison: str, typed: str) -> Clause:
        for clause in self._clauses:
            if _row(clause) == (subject, comparison, typed):
                return clause
        if subject not in self.subjects or self.subjects[subject].kind == "other":
            raise Invalid("Choose what to compare with this value, or remove the condition.")
        return self.subjects[subject].clause(comparison, typed)

    def _initial(self) -> dict[str, Any]:
        initial: dict[str, Any] = {"verdict": "ask", "past": "", "quorum": 1, "within": "1d"}
        if old := self.old:
            initial |= {name: written(value) for name, value in old if value is not None}
            initial["past"] = "step" if old.unless_after else "" if old.over is None else "limit"
        if self._clauses:
            del initial["when"]
        rows = [_row(clause) for clause in self._clauses]
        return initial | _numbered(rows or [("", "==", "")] * ("when" not in initial))

    def _select(self, name: str, label: str, choices: Mapping[str, str], **options: Any) -> None:
        """What the rule says now stays on offer, even if nothing loaded has that name."""
        current = self.shown.get(name)
        if current and current not in choices:
            choices = {**choices, current: current}
        options.setdefault("required", False)
        self.fields[name] = forms.ChoiceField(label=label, choices=[*choices.items()], **options)

    def _add_main_fields(self) -> None:
        verdicts = {"deny": "Deny", "ask": "Ask a person"}
        if not flow_of(self.layer):
            verdicts["allow"] = "Allow"
        self._select("verdict", "Verdict", verdicts, required=True, widget=forms.RadioSelect)
        tools = {"": "Choose a tool"} | _tools() | {ANY_TOOL: "Any tool"}
        missing = {"required": "Choose a tool."}
        self._select("tool", "Tool", tools, required=True, error_messages=missing)
        self.fields["tool"].widget.attrs["data-reshapes"] = True
        self.fields["reason"] = forms.CharField(
            label="Reason",
            required=False,
            widget=forms.Textarea({"rows": 2}),
            help_text="Optional. Reviewers see it, and so does a flow that is denied.",
        )

    def _add_condition_fields(self, given: Mapping[str, Any]) -> None:
        about = {name: s.label for name, s in self.subjects.items() if s.kind != "other"}
        for row in range(self.count):
            subject = self.subjects.get(given[f"subject-{row}"])
            signs = subjects.COMPARISONS[subject.kind] if subject else clauses.COMPARISONS
            self._select(f"subject-{row}", "Argument", {"": "Choose…"} | about)
            self.fields[f"subject-{row}"].widget.attrs["data-reshapes"] = True
            words = {
                s: w for s, w in clauses.COMPARISONS.items() if s in (*signs, *self._kept(row))
            }
            self._select(f"comparison-{row}", "Comparison", words)
            attributes = {"list": f"values-{row}", "placeholder": subject.kind if subject else ""}
            self.fields[f"value-{row}"] = forms.CharField(
                label="Value", required=False, widget=forms.TextInput(attributes)
            )
        self.fields["when"] = forms.CharField(
            label="Condition in CEL",
            required=False,
            widget=forms.Textarea({"rows": 2, "class": "code", "spellcheck": "false"}),
            help_text="It must hold as well as any conditions above.",
        )

    def _kept(self, row: int) -> list[str]:
        return [c.comparison for c in self._clauses if c.subject == self.initial[f"subject-{row}"]]

    def _add_past_fields(self) -> None:
        values = {name: each for name, each in self.subjects.items() if "." in name}
        numbers = {n: f"The total {s.label}" for n, s in values.items() if s.kind == "number"}
        each = {name: f"Each {subject.label}" for name, subject in values.items()}
        same = {n: f"The same {s.label}" for n, s in values.items() if n.startswith("args.")}
        self._select("past", "Applies", PASTS)
        self._select("sum", "Count", {"": "The number of calls"} | numbers)
        self.fields["over"] = forms.CharField(label="Limit", required=False)
        self._select("per", "Separately for", {"": "All calls together"} | each)
        self._select("within", "Within", {RUN: "One run"} | self._lengths("within", LENGTHS))
        self._select("unless_after", "Earlier step", {"": "Choose a tool"} | _tools())
        self._select("same", "Called with", {"": "Any arguments"} | same)

    def _add_reviewer_fields(self) -> None:
        groups = {
            name: name for name in Group.objects.order_by("name").values_list("name", flat=True)
        }
        self._select("reviewers", "Reviewers", {"": "Any reviewer"} | groups)
        self.fields["quorum"] = forms.IntegerField(label="Approvals needed", required=False)
        self.fields["quorum"].widget.attrs.update(min=1, max=20)
        lengths = [each for each in LENGTHS if each <= DEFAULT_EXPIRY or not flow_of(self.layer)]
        default = {"": f"{span(DEFAULT_EXPIRY)} (default)"}
        others = (each for each in lengths if each != DEFAULT_EXPIRY)
        self._select("expires", "Expires after", default | self._lengths("expires", others))

    def _lengths(self, name: str, lengths: Iterable[timedelta]) -> dict[str, str]:
        current = getattr(self.old, name, None)
        every = {*lengths, *([current] if isinstance(current, timedelta) else [])}
        return {written(length): span(length) for length in sorted(every)}


def _tools() -> dict[str, str]:
    return {name: f"{name} ({tool.effect})" for name, tool in sorted(catalog.tools.items())}


def _row(clause: Clause) -> tuple[str, str, str]:
    return clause.subject, clause.comparison, subjects.typed_form(clause.value)


def _simple_clauses(rule: Rule | None) -> list[Clause]:
    """Empty if the inputs could not hold the rule's condition exactly."""
    found = clauses.read(rule.when) or [] if rule and rule.when else []
    rows = [_row(clause) for clause in found]
    fits = all(text.isprintable() and text == text.strip() for _, _, text in rows)
    return found if fits and len(found) == len({*rows}) <= MAX_CONDITIONS else []


def _numbered(rows: Iterable[Iterable[str]]) -> dict[str, str]:
    return {
        f"{part}-{number}": text
        for number, row in enumerate(rows)
        for part, text in zip(PARTS, row, strict=True)
    }


def _renumbered(data: Mapping[str, Any]) -> dict[str, Any]:
    """What was sent, with a condition added or removed if a button asked for that."""
    rows = [
        [data.get(f"{part}-{number}", "") for part in PARTS]
        for number in range(MAX_CONDITIONS)
        if f"subject-{number}" in data and data.get("drop") != str(number)
    ]
    rows += [["", "==", ""]] * ("more" in data and len(rows) < MAX_CONDITIONS)
    return {name: data[name] for name in data if "-" not in name} | _numbered(rows)
