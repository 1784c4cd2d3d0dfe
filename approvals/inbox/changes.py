"""What differs: between two calls, two previews, or a call and the approved plan."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from django.utils.translation import gettext as _

from approvals.gate.bounds import Bound, PlanStep
from approvals.inbox.wording import label_of
from audit.events import Event
from audit.values import Json, canonical


class Changed(NamedTuple):
    label: str
    before: Json
    after: Json


class Compared(NamedTuple):
    name: str
    bound: Bound | None
    value: Json
    beyond: bool


def between(before: Mapping[str, Json], after: Mapping[str, Json]) -> list[Changed]:
    pairs = (Changed(name, before.get(name), after.get(name)) for name in {**before, **after})
    # Compared as JSON, because Python holds that True equals 1.
    return [pair for pair in pairs if canonical(pair.before) != canonical(pair.after)]


def edits(opened: Event | None, decided: Event) -> list[Changed]:
    """What a reviewer changed in a call or a plan."""
    if "plan" in decided.body:
        steps = decided.body["plan"]["steps"]
        proposed = opened.body["plan"]["steps"] if opened and "plan" in opened.body else steps
        pairs = enumerate(zip(proposed, steps, strict=True), 1)
        return [row for number, pair in pairs for row in _narrowed(number, *pair)]
    if "arguments" not in decided.body:
        return []
    proposed = opened.body.get("arguments", {}) if opened else {}
    return _arguments(proposed, decided.body["arguments"])


def since_approval(opened: Event) -> list[Changed]:
    """For a reopened checkpoint: what is not as the earlier reviewer saw it."""
    earlier, now = opened.body["reopened"], opened.body
    return [
        *_arguments(earlier["arguments"], now["arguments"]),
        *between(_binding(earlier["preview"]), _binding(now["preview"])),
    ]


def rewritten(event: Event) -> list[Changed]:
    """What guards made of the arguments that were proposed."""
    return _arguments(event.body["proposed"], event.body["arguments"])


def against_plan(opened: Event) -> list[Compared]:
    """For a departure: each argument beside the bound of the step that it most resembles."""
    departure = opened.body["departure"]
    bounds = opened.body["plan"]["steps"][departure["nearest"]]["arguments"]
    return [
        Compared(name, bounds.get(name), value, name in departure["beyond"])
        for name, value in opened.body["arguments"].items()
    ]


def _narrowed(number: int, before: PlanStep, after: PlanStep) -> list[Changed]:
    step = _("Step %(number)s") % {"number": number}
    if after.get("struck"):
        summary = (after.get("preview") or {}).get("summary") or after["tool"]
        return [Changed(step, summary, _("Struck"))]
    rows = between(_bounds(before), _bounds(after))
    return [row._replace(label=f"{step} / {row.label}") for row in rows]


def _bounds(step: PlanStep) -> dict[str, Json]:
    bounds: dict[str, Json] = {_("Number of calls"): step["times"]}
    for name, bound in step["arguments"].items():
        label, shown = label_of(name), bound["shown"]
        if bound["limit"] == "at_most":
            label = _("%(name)s, at most") % {"name": label}
        bounds[label] = shown[0] if len(shown) == 1 else shown or _("any value")
    return bounds


def _arguments(before: Mapping[str, Json], after: Mapping[str, Json]) -> list[Changed]:
    return [row._replace(label=label_of(row.label)) for row in between(before, after)]


def _binding(preview: Mapping[str, Json] | None) -> dict[str, Json]:
    """The parts of a preview that an approval is bound to, each under a label of its own."""
    if not preview:
        return {}
    parts = {_("Summary"): preview["summary"]}
    seen: Counter[str] = Counter()
    for row in (row for row in preview["rows"] if not row["informative"]):
        seen[label := str(row["label"])] += 1
        label += f" ({seen[label]})" if seen[label] > 1 else ""
        parts |= {_("%(label)s, before the call") % {"label": label}: row["before"]}
        parts |= {_("%(label)s, after the call") % {"label": label}: row["after"]}
    parts |= {_("Fact %(name)s") % {"name": n}: value for n, value in preview["facts"].items()}
    return parts | {_("Warnings"): preview["warnings"], _("Button"): preview["button"]}
