"""A checkpoint in a reviewer's words. Every function accepts an event whose body is gone."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.utils.text import capfirst

from approvals.checkpoints import requests
from approvals.words import Kind
from audit.events import Event

_NEXT = {
    "plan": "You approved {}. The run goes on, and is held to it.",
    "action": "You approved {}. It runs now, unless its preview or the policy has changed.",
    "edited": "You approved {} with your changes. It runs if they pass the plan and the policy.",
    "raised": "You raised a number in {}, so it cannot run until someone else approves it.",
    "voted": "You approved {}. It waits until enough others have approved it too.",
    "reject": "You rejected {}. It does not run, and the flow is told your reason.",
    "happened": "You recorded that {} happened. The run goes on without repeating it.",
    "not_happened": "You recorded that {} did not happen. It is tried again if the policy "
    "allows, with a new approval where one is needed.",
}


class Need(NamedTuple):
    who: str
    quorum: int
    given: int


def label_of(name: str) -> str:
    return capfirst(name.replace("_", " "))


def asks_model(event: Event) -> bool:
    """Whether it is about a guard's checkpoint before a model call, whose entry names no tool."""
    return event.entry.get("kind") == Kind.ACTION and "tool" not in event.entry


def consequence(opened: Event) -> str:
    tool = opened.entry.get("tool")
    if asks_model(opened):
        return _preview(opened, "summary") or "Sends data to a model"
    if not tool:
        return str(opened.body.get("plan", {}).get("title") or "A plan")
    return str(_preview(opened, "summary") or f"Calls {tool}")


def kind(opened: Event) -> str:
    word = str(opened.entry["kind"])
    departs = word == Kind.PLAN and "tool" in opened.entry
    if asks_model(opened):
        return "Model call"
    return "Change of plan" if departs else label_of(word)


def effect(opened: Event) -> str | None:
    """For a plan, that of its gravest step."""
    if asks_model(opened):
        return None  # "Read" would play down that data leaves.
    steps = opened.body.get("plan", {}).get("steps", [])
    planned = {step["effect"] for step in steps}
    gravest = (word for word in ("irreversible", "reversible", "read") if word in planned)
    return opened.entry.get("effect") or next(gravest, None)


def button(opened: Event) -> str:
    if asks_model(opened):
        return "Approve sending this to the model"
    if opened.entry["kind"] != Kind.PLAN:
        return _preview(opened, "button") or f"Approve this call of {opened.entry['tool']}"
    if "tool" in opened.entry:
        return "Approve this change of plan"
    return f"Approve this {len(opened.body['plan']['steps']):,}-step plan"


def needed(opened: Event, votes: Sequence[Event] = ()) -> list[Need]:
    needs: Mapping[str, int] = opened.body.get("needs", {})
    return [
        Need(
            f"{quorum} reviewer{'s' * (quorum > 1)}{f' from {group}' if group else ''}",
            quorum,
            sum(group in ("", *vote.body.get("groups", ())) for vote in votes),
        )
        for group in requests.deciding_groups(needs) or sorted(needs)
        for quorum in [needs[group]]
    ]


def what_happens_next(decided: Event, run: str) -> str:
    """Holds nothing from a body: it travels in a cookie, where erasure cannot reach."""
    tool, plan = decided.entry.get("tool"), decided.entry["kind"] == Kind.PLAN
    subject = ("the change of plan" if tool else "the plan") if plan else f"the call of {tool}"
    if asks_model(decided):
        subject = "the model call"
    outcome = decided.verdict or "voted"
    if decided.body.get("raised"):
        outcome = "raised"
    elif outcome == "approve":
        outcome = "edited" if "arguments" in decided.body else decided.entry["kind"]
    return _NEXT[outcome].format(f"{subject} in run {run}")


def _preview(opened: Event, part: str) -> str:
    return str((opened.body.get("preview") or {}).get(part, "")).strip()
