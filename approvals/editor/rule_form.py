"""The form for one rule."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from django import forms
from django.contrib.auth.models import Group
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext
from pydantic import ValidationError

from approvals import catalog
from approvals.editor import subjects
from approvals.policy import clauses
from approvals.policy.clauses import Clause
from approvals.policy.patterns.syntax import MAX_CHARACTERS
from approvals.policy.rules import ANY_TOOL, CHECKPOINTS, DEFAULT_EXPIRY, RUN, Rule, flow_of
from approvals.policy.sentences import OF_CHECKPOINTS, span
from approvals.words import Verdict
from audit.errors import Invalid
from audit.templatetags.ui import BADGES

MAX_CONDITIONS = 20
BY_PATTERN = "(pattern)"  # In place of a tool. None can have this name.
PARTS = ("subject", "comparison", "value")
LENGTHS = [timedelta(hours=hours) for hours in (0.25, 1, 4, 8, 24, 48, 168, 336, 720)]
SHORT_LENGTHS = [timedelta(minutes=minutes) for minutes in (1, 5, 15, 30, 60, 240)]
HANDLING = ("authenticated_within", "deputies", "claim", "escalate", "escalate_to", "remind")
PASTS = {
    "": gettext_lazy("Every time"),
    "limit": gettext_lazy("Only once a limit is passed"),
    "step": gettext_lazy("Unless an earlier step has run"),
}
_KEYS_OF_PAST = {"limit": ("over", "sum", "per", "within"), "step": ("unless_after", "same")}
_DEFAULTS = (("quorum", "1"), ("deputies", "true"))
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def written(value: object) -> str:
    """A value of a rule, as its YAML says it."""
    if isinstance(value, bool):
        return str(value).lower()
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
        self._add_handling_fields()
        self.of_checkpoint = given.get("tool") in CHECKPOINTS
        self.by_pattern = given.get("tool") == BY_PATTERN

    def handling(self) -> list[forms.BoundField]:
        return [self[name] for name in HANDLING]

    def handled(self) -> bool:
        """Whether any of those fields has something to show."""
        return any(f.errors or f.value() not in (None, "", "true") for f in self.handling())

    def conditions(self) -> Iterator[dict[str, Any]]:
        for row in range(self.count):
            subject = self.subjects.get(self[f"subject-{row}"].value())
            yield {part: self[f"{part}-{row}"] for part in PARTS} | {"about": subject}

    def clean(self) -> None:
        when = self._condition()
        if self.errors:
            return
        data = self.cleaned_data
        verdict, tool = data["verdict"], data["pattern"] if self.by_pattern else data["tool"]
        names = ["reason", "imported"]
        names += _KEYS_OF_PAST.get(data["past"], ()) if verdict != Verdict.ALLOW else ()
        if verdict == Verdict.ASK:
            names += ("reviewers", "quorum", "expires", "satisfied_by", *HANDLING)
        for name in ("over", "unless_after"):
            if name in names and not data[name]:
                self.add_error(name, _("Fill this in, or let the rule apply every time."))
                return
        for name, other in (("escalate", "escalate_to"), ("escalate_to", "escalate")):
            if name in names and data[other] and not data[name]:
                self.add_error(name, _("An escalation needs both a time and a group."))
                return
        keys = {"when": when} | {name: written(data[name]) for name in names}
        keys = {key: text for key, text in keys.items() if text and (key, text) not in _DEFAULTS}
        fields: dict[str, Any] = {"verdict": verdict, "tool": tool, **keys}
        try:
            self.rule = Rule(id=f"{self.layer}:0", line=0, **fields)
        except ValidationError as error:
            for fault in error.errors():
                field = "pattern" if self.by_pattern and fault["loc"] == ("tool",) else None
                field = field or (str(fault["loc"][0]) if fault["loc"] else None)
                self.add_error(field, subjects.cause_of(fault))
        self.keys = {verdict: tool, **keys}

    def clean_over(self) -> str:
        typed: str = self.cleaned_data["over"]
        if typed and self.data.get("past") == "limit" and typed != self.shown.get("over"):
            try:
                return written(subjects.number(typed))
            except Invalid as error:
                raise forms.ValidationError(str(error)) from None
        return written(self.old.over) if self.old and typed else typed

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
            raise Invalid(_("Choose what to compare with this value, or remove the condition."))
        return self.subjects[subject].clause(comparison, typed)

    def _initial(self) -> dict[str, Any]:
        initial: dict[str, Any] = {"verdict": "ask", "past": "", "quorum": 1, "within": "1d"}
        if old := self.old:
            initial |= {name: written(value) for name, value in old if value is not None}
            if _is_pattern(old):
                initial |= {"tool": BY_PATTERN, "pattern": old.tool}
            if old.over is not None:
                initial["over"] = subjects.typed_form(old.over)
            initial["past"] = "step" if old.unless_after else "" if old.over is None else "limit"
        if self._clauses:
            del initial["when"]
        rows = [_row(clause) for clause in self._clauses]
        return initial | _numbered(rows or [("", "==", "")] * ("when" not in initial))

    def _select(self, name: str, label: str, choices: Mapping[str, Any], **options: Any) -> None:
        """What the rule says now stays on offer, even if nothing loaded has that name."""
        current = self.shown.get(name)
        if current and current not in choices:
            choices = {**choices, current: current}
        options.setdefault("required", False)
        self.fields[name] = forms.ChoiceField(label=label, choices=[*choices.items()], **options)

    def _add_main_fields(self) -> None:
        verdicts = {"deny": _("Deny"), "ask": _("Ask a person")}
        if not flow_of(self.layer):
            verdicts["allow"] = _("Allow")
        self._select("verdict", _("Verdict"), verdicts, required=True, widget=forms.RadioSelect)
        tools = {"": _("Choose a tool")} | _tools() | {ANY_TOOL: _("Any tool")}
        for name, kind in CHECKPOINTS.items():
            tools[name] = _("Checkpoint: %(kind)s") % {"kind": OF_CHECKPOINTS[kind]}
        tools[BY_PATTERN] = _("A pattern, or a tool of an outside agent…")
        self.fields["pattern"] = forms.CharField(
            label=_("Pattern"),
            required=False,
            max_length=MAX_CHARACTERS,
            widget=forms.TextInput({"class": "code", "spellcheck": "false"}),
            help_text=_("As in Claude Code, for example: %(examples)s")
            % {"examples": "Bash(git push *), Edit(/src/**), WebFetch(domain:*.com), mcp__github"},
        )
        missing = {"required": _("Choose a tool.")}
        self._select("tool", _("Tool"), tools, required=True, error_messages=missing)
        self.fields["tool"].widget.attrs["data-reshapes"] = True
        self.fields["reason"] = forms.CharField(
            label=_("Reason"),
            required=False,
            widget=forms.Textarea({"rows": 2}),
            help_text=_("Optional. Reviewers see it, and so does a flow that is denied."),
        )
        self.fields["imported"] = forms.CharField(
            label=_("Imported from"),
            required=False,
            help_text=_(
                "Loading that file removes this rule if it lacks it. Empty this to keep it."
            ),
        )

    def _add_condition_fields(self, given: Mapping[str, Any]) -> None:
        about = {name: s.label for name, s in self.subjects.items() if s.kind != "other"}
        for row in range(self.count):
            subject = self.subjects.get(given[f"subject-{row}"])
            signs = subjects.COMPARISONS[subject.kind] if subject else clauses.COMPARISONS
            self._select(f"subject-{row}", _("Argument"), {"": _("Choose…")} | about)
            self.fields[f"subject-{row}"].widget.attrs["data-reshapes"] = True
            words = {
                s: w for s, w in clauses.COMPARISONS.items() if s in (*signs, *self._kept(row))
            }
            self._select(f"comparison-{row}", _("Comparison"), words)
            kind = subjects.KINDS.get(subject.kind, "") if subject else ""
            attributes = {"list": f"values-{row}", "placeholder": kind}
            self.fields[f"value-{row}"] = forms.CharField(
                label=_("Value"), required=False, widget=forms.TextInput(attributes)
            )
        self.fields["when"] = forms.CharField(
            label=_("Condition in CEL"),
            required=False,
            widget=forms.Textarea({"rows": 2, "class": "code", "spellcheck": "false"}),
            help_text=_(
                "It must hold as well as any conditions above. It can also ask where a value "
                'came from, as in: "message" in origins.amount'
            ),
        )

    def _kept(self, row: int) -> list[str]:
        return [c.comparison for c in self._clauses if c.subject == self.initial[f"subject-{row}"]]

    def _add_past_fields(self) -> None:
        values = {name: each for name, each in self.subjects.items() if "." in name}
        numbers = {
            n: _("The total of %(label)s") % {"label": s.label}
            for n, s in values.items()
            if s.kind == "number"
        }
        each = {n: _("Each value of %(label)s") % {"label": s.label} for n, s in values.items()}
        same = {
            n: _("The same %(label)s") % {"label": s.label}
            for n, s in values.items()
            if n.startswith("args.")
        }
        self._select("past", _("Applies"), PASTS)
        self._select(
            "sum",
            pgettext("what a limit adds up", "Count"),
            {"": _("The number of calls")} | numbers,
        )
        self.fields["over"] = forms.CharField(label=_("Limit"), required=False)
        self._select("per", _("Separately for"), {"": _("All calls together")} | each)
        self._select("within", _("Within"), {RUN: _("One run")} | self._lengths("within", LENGTHS))
        self._select("unless_after", _("Earlier step"), {"": _("Choose a tool")} | _tools())
        self._select("same", _("Called with"), {"": _("Any arguments")} | same)

    def _add_reviewer_fields(self) -> None:
        self._select("reviewers", _("Reviewers"), {"": _("Any reviewer")} | self._groups)
        self.fields["quorum"] = forms.IntegerField(label=_("Approvals needed"), required=False)
        self.fields["quorum"].widget.attrs.update(min=1, max=20)
        lengths = [each for each in LENGTHS if each <= DEFAULT_EXPIRY or not flow_of(self.layer)]
        default = {"": _("%(time)s (default)") % {"time": span(DEFAULT_EXPIRY)}}
        others = (each for each in lengths if each != DEFAULT_EXPIRY)
        self._select("expires", _("Expires after"), default | self._lengths("expires", others))

    def _add_handling_fields(self) -> None:
        by_plan = {"": _("For each call")}
        if not flow_of(self.layer):
            by_plan["plan"] = _("Once, with a plan that shows the exact calls")
        self._select("satisfied_by", _("Approval is given"), by_plan)
        for name, label, unset, lengths in (
            (
                "authenticated_within",
                _("Identity confirmed within"),
                _("Not needed"),
                SHORT_LENGTHS,
            ),
            ("claim", _("A claim holds for"), _("The default time"), SHORT_LENGTHS),
            ("escalate", _("Escalate after"), _("Never"), LENGTHS),
            ("remind", _("Remind every"), _("Never"), LENGTHS),
        ):
            self._select(name, label, {"": unset} | self._lengths(name, lengths))
        self._select("escalate_to", _("Escalate to"), {"": _("No group")} | self._groups)
        deputies = {"true": _("May stand in"), "false": _("May not stand in")}
        self._select("deputies", _("Deputies"), deputies)

    @cached_property
    def _groups(self) -> dict[str, str]:
        return {
            name: name for name in Group.objects.order_by("name").values_list("name", flat=True)
        }

    def _lengths(self, name: str, lengths: Iterable[timedelta]) -> dict[str, str]:
        current = getattr(self.old, name, None)
        every = {*lengths, *([current] if isinstance(current, timedelta) else [])}
        return {written(length): span(length) for length in sorted(every)}


def _tools() -> dict[str, str]:
    return {
        name: f"{name} ({BADGES[tool.effect].lower()})"
        for name, tool in sorted(catalog.tools.items())
    }


def _is_pattern(rule: Rule) -> bool:
    if rule.tool in (ANY_TOOL, *CHECKPOINTS, *catalog.tools):
        return False
    return rule.pattern.is_outside or not rule.tool.isidentifier()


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
