"""A checkpoint in a reviewer's words. Every function accepts an event whose body is gone."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from approvals.checkpoints import requests
from approvals.checkpoints.votes import held
from approvals.gate.foresight import BY_PLAN
from approvals.inbox import sentences
from approvals.policy.sentences import reviewers
from approvals.words import REQUESTER, Effect, Kind
from audit import language
from audit.events import Event
from audit.language import gettext_noop
from audit.templatetags.ui import BADGES

_SUBJECTS = {
    "plan": gettext_noop("the plan in run %(run)s"),
    "departure": gettext_noop("the change of plan in run %(run)s"),
    "call": gettext_noop("the call of %(tool)s in run %(run)s"),
    "model": gettext_noop("the model call in run %(run)s"),
    "result": gettext_noop("the result in run %(run)s"),
    "question": gettext_noop("the question in run %(run)s"),
}
# The subject is the object of each sentence, so that a language with cases needs only one form.
_NEXT = {
    "plan": gettext_noop("You approved %(subject)s. The run goes on, and is held to it."),
    "prose": gettext_noop("You approved %(subject)s. The agent goes on, under the policy."),
    "action": gettext_noop(
        "You approved %(subject)s. It runs now, unless its preview or the policy has changed."
    ),
    "result": gettext_noop("You approved %(subject)s. It is released, and the run goes on."),
    "edited action": gettext_noop(
        "You approved %(subject)s with your changes. It runs if they pass the plan and the policy."
    ),
    "edited": gettext_noop(
        "You approved %(subject)s with your changes. The run goes on with them."
    ),
    "again": gettext_noop(
        "You approved %(subject)s with your changes. Others must now approve it as changed."
    ),
    "raised": gettext_noop(
        "You changed %(subject)s and raised a number, so it waits until someone else approves it."
    ),
    "voted": gettext_noop(
        "You approved %(subject)s. It waits until enough others have approved it too."
    ),
    "reject": gettext_noop(
        "You rejected %(subject)s. It goes no further, and the flow is told your reason."
    ),
    "send_back": gettext_noop("You sent back %(subject)s. The flow is told what to change."),
    "answer": gettext_noop("You answered %(subject)s. The run goes on with your answer."),
    "happened": gettext_noop(
        "You recorded %(subject)s as having happened. The run goes on without repeating it."
    ),
    "not_happened": gettext_noop(
        "You recorded %(subject)s as not having happened. It is tried again if the policy allows, "
        "with a new approval where one is needed."
    ),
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


def in_prose(event: Event) -> bool:
    """Whether it is about an outside agent's plan. Only a write can be a change of plan."""
    return event.entry.get("kind") == Kind.PLAN and event.entry.get("effect") == Effect.READ


def consequence(opened: Event) -> str:
    tool, body = opened.entry.get("tool"), opened.body
    if asks_model(opened):
        return sentences.local(_preview(opened, "summary")) or _("Sends data to a model")
    if opened.entry["kind"] == Kind.RESULT:
        return str(body.get("title") or _("A result to release"))
    if opened.entry["kind"] == Kind.QUESTION:
        return str(body.get("question") or _("A question"))
    if not tool:
        return str(body.get("plan", {}).get("title") or _("A plan"))
    return _preview(opened, "summary") or _("Calls %(tool)s") % {"tool": tool}


def kind(opened: Event) -> str:
    word = str(opened.entry["kind"])
    if asks_model(opened):
        return _("Model call")
    departs = word == Kind.PLAN and "tool" in opened.entry and not in_prose(opened)
    return _("Change of plan") if departs else str(BADGES[word])


def effect(opened: Event) -> str | None:
    """For a plan, that of its gravest step."""
    if asks_model(opened) or in_prose(opened):
        return None  # "Read" would play down that data leaves, or what a plan goes on to do.
    steps = opened.body.get("plan", {}).get("steps", [])
    planned = {step["effect"] for step in steps if not step.get("struck")}
    gravest = (word for word in ("irreversible", "reversible", "read") if word in planned)
    return opened.entry.get("effect") or next(gravest, None)


def button(opened: Event) -> str:
    if asks_model(opened):
        return _("Approve sending this to the model")
    if opened.entry["kind"] == Kind.RESULT:
        return _("Release this result")
    if opened.entry["kind"] != Kind.PLAN:
        return _preview(opened, "button") or _("Approve this call of %(tool)s") % opened.entry
    if in_prose(opened):
        return _("Approve this plan")
    if "tool" in opened.entry:
        return _("Approve this change of plan")
    steps = zip(opened.body["plan"]["steps"], opened.body["then"], strict=True)
    kept = [(step["times"], then) for step, then in steps if not step.get("struck")]
    if calls := sum(times for times, then in kept if then == BY_PLAN):
        words = ngettext(
            "Approve the plan and run %(count)s call",
            "Approve the plan and run %(count)s calls",
            calls,
        )
        return words % {"count": language.number(calls)}
    words = ngettext(
        "Approve this %(count)s-step plan", "Approve this %(count)s-step plan", len(kept)
    )
    return words % {"count": language.number(len(kept))}


def needed(opened: Event, votes: Sequence[Event] = ()) -> list[Need]:
    needs: Mapping[str, int] = opened.body.get("needs", {})
    handling = requests.handling_of(opened)
    # An approval ends with its own vote. Any other answer has only the groups.
    given = [
        held((vote.body.get("votes") or [{"groups": (), **vote.body}])[-1], handling)
        for vote in votes
    ]
    return [
        Need(_who(group, needs[group]), needs[group], sum(group in each for each in given))
        for group in requests.deciding_groups(needs) or sorted(needs)
    ]


def what_happens_next(decided: Event, run: str) -> str:
    """Holds nothing from a body: it travels in a cookie, where erasure cannot reach."""
    tool, subject = decided.entry.get("tool"), decided.entry["kind"]
    if tool and not in_prose(decided):
        subject = "departure" if subject == Kind.PLAN else "call"
    elif asks_model(decided):
        subject = "model"
    named = _(_SUBJECTS[subject]) % {"tool": tool, "run": run}
    return _(_NEXT[_outcome(decided)]) % {"subject": named}


def _outcome(decided: Event) -> str:
    if decided.verdict != "approve":
        return decided.verdict or "voted"
    if decided.body.get("raised"):
        return "raised"
    if decided.body.get("again"):
        return "again"
    if decided.entry.get("edited"):
        return "edited action" if "arguments" in decided.body else "edited"
    return "prose" if in_prose(decided) else str(decided.entry["kind"])


def _who(group: str, quorum: int) -> str:
    return _("the requester") if group == REQUESTER else reviewers(quorum, group)


def _preview(opened: Event, part: str) -> str:
    return str((opened.body.get("preview") or {}).get(part, "")).strip()
