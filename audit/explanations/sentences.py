"""Plain words for a run's events. They use entries and yes-or-no facts, and quote no body."""

from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop, pgettext, pgettext_lazy

from audit.events import Event

MODEL, STAND_IN, CODE, PERSON = (
    gettext_noop("AI model"),
    gettext_noop("Stand-in for a model"),
    gettext_noop("Fixed rules"),
    gettext_noop("A person"),
)
TONES = {MODEL: "warn", STAND_IN: "warn", CODE: "plain", PERSON: "info"}
# Each of these follows "because".
_GROUNDS = {
    "plan": pgettext_lazy(
        "after because", "plans, and anything outside an approved plan, need a person's approval"
    ),
    "plan_first": pgettext_lazy(
        "after because", "nothing may be changed before a person has approved a plan"
    ),
    "reach": pgettext_lazy("after because", "this process is not allowed to use it"),
    "dial": pgettext_lazy(
        "after because", "the organisation had limited what this process may do by itself"
    ),
    "freeze": pgettext_lazy(
        "after because", "the organisation had suspended all changes for a time"
    ),
    "definition": pgettext_lazy("after because", "the description of the tool had changed"),
    "once": pgettext_lazy("after because", "it looked like a repeat of an earlier action"),
    "providers": pgettext_lazy(
        "after because", "the organisation does not let this data go to that model's provider"
    ),
    "ceiling": pgettext_lazy(
        "after because", "the process had reached a limit on its size or cost"
    ),
    "approval": pgettext_lazy("after because", "an earlier approval no longer fitted"),
    "in_doubt": pgettext_lazy(
        "after because", "it was unclear whether an attempt had taken effect"
    ),
}
_BY_DEFAULT = {
    "read": pgettext_lazy("after because", "it only looks up information"),
    "reversible": pgettext_lazy("after because", "it can be undone"),
}
# By type, or by type and verdict.
_FIXED = {
    "checkpoint.voted": (
        PERSON,
        gettext_noop("A person approved, and a further approval was needed."),
    ),
    "checkpoint.expired": (CODE, gettext_noop("Nobody decided in time, so it was not approved.")),
    "checkpoint.withdrawn": (
        CODE,
        gettext_noop("The question was withdrawn before it was settled."),
    ),
    "branches.opened": (CODE, gettext_noop("Several lines of work were started at the same time.")),
    "agent.started": (
        CODE,
        gettext_noop(
            "An AI model was left to choose the next steps from a fixed list. "
            "The rules applied to each of them."
        ),
    ),
    "procedure.loaded": (CODE, gettext_noop("The model was given written instructions.")),
    "wait.started": (CODE, gettext_noop("The process waited for a set time or for a message.")),
    "wait.skipped": (CODE, gettext_noop("A message came that could not be used.")),
    "wait.ended": (CODE, gettext_noop("The wait ended.")),
    "wait.ended expired": (CODE, gettext_noop("No message came in time.")),
    "model.failed": (CODE, gettext_noop("No usable answer came back.")),
    "tool.result": (CODE, gettext_noop("It was carried out.")),
    "tool.error": (CODE, gettext_noop("An attempt ended without a clear result.")),
    "tool.failed": (CODE, gettext_noop("It failed.")),
    "step.late": (
        CODE,
        gettext_noop("An answer arrived after the process had moved on, and was not used."),
    ),
}
_HEADINGS = {
    "branches.opened": gettext_noop("Work side by side"),
    "agent.started": gettext_noop("Steps chosen by a model"),
    "procedure.loaded": gettext_noop("Instructions"),
    "wait.started": gettext_noop("A wait"),
}
_DECISIONS = {
    "approve": gettext_noop("A person approved it."),
    "reject": gettext_noop("A person rejected it."),
    "send_back": gettext_noop("A person sent it back to be done again."),
    "happened": gettext_noop("A person found that it had taken effect."),
    "not_happened": gettext_noop("A person found that it had not taken effect."),
}
_ENDINGS = {
    "run.completed": gettext_noop("The process ran to its end."),
    "run.rejected": gettext_noop("The process ended because a person rejected a step."),
    "run.denied": gettext_noop("The process ended because a rule refused a step."),
    "run.expired": gettext_noop(
        "The process ended because a step was not approved and begun in time."
    ),
    "run.stopped": gettext_noop("The process was stopped before it had finished."),
    "run.failed": gettext_noop("The process ended with a technical fault."),
}
ENDING_TYPES = tuple(_ENDINGS)

INTRODUCTION = gettext_noop(
    "An automated process handled a matter that concerns you. This explanation was made from the "
    "record that it kept as it went. The process is ordinary software that follows fixed rules. "
    "At some points it may ask an AI model for a judgement, or wait for a person to decide."
)
GAP = gettext_noop(
    "Some steps have been erased. Nobody can tell whom they were about, so they are left out."
)
LIMITS = [
    gettext_noop(
        "The record shows what an AI model was asked and what it answered. It cannot show the "
        "model's actual reasoning. Any reason that a model gives is only a claim, and models make "
        "mistakes."
    ),
    gettext_noop("It shows that a person decided. It cannot show how carefully they looked."),
    gettext_noop("It does not show anything that was done outside this process."),
    gettext_noop(
        "To protect other people, this explanation leaves out who our staff are, their internal "
        "notes, any step recorded as being about someone else, and texts that were not checked "
        "for release."
    ),
]
CONTEST = [
    gettext_noop(
        "You can ask for more detail, give your point of view, and ask for a person to look at "
        "the matter again. Quote the reference at the top."
    ),
    gettext_noop(
        "If a decision with a significant effect on you was made by automated means alone, data "
        "protection law gives you the right to contest it (GDPR, Article 22)."
    ),
    gettext_noop(
        "You can also complain to your data protection authority, or to the market surveillance "
        "authority for AI in your country."
    ),
]


class Said(NamedTuple):
    by: str
    words: str


def plainly(name: str) -> str:
    return name.replace("_", " ").strip()


def heading(events: list[Event]) -> str:
    entry = events[0].entry
    if events[0].type in _HEADINGS:
        return _(_HEADINGS[events[0].type])
    if events[0].type == "guard.ruled":
        return _("A check of the result")
    if "~" in entry["step"]:
        return _("A judgement for a safety check")
    if asks_model(events) or not ("tool" in entry or "kind" in entry or "rule" in entry):
        return _("A judgement")
    if "tool" not in entry:
        return _("A plan") if entry.get("kind") == "plan" else _("A further step")
    looks_up = entry.get("effect") == "read"
    words = _("Look-up: %(tool)s") if looks_up else _("Action: %(tool)s")
    return words % {"tool": plainly(entry["tool"])}


def asks_model(events: list[Event]) -> bool:
    return any("model" in each.entry.get("versions", {}) for each in events)


def say(event: Event, model: str) -> Said | None:
    """`model` is the one that this step asked last."""
    entry, verdict = event.entry, event.verdict
    match event.type:
        case "model.answered":
            return _judgement(model)
        case "checkpoint.opened":
            ground = _ground(event)
            return Said(
                CODE, _("The process waited for a person, because %(ground)s.") % {"ground": ground}
            )
        case "checkpoint.decided":
            return Said(PERSON, _decision(event))
        case "tool.intent" if "checkpoint" in entry:
            return Said(CODE, _("It was started on that approval."))
        case "tool.intent":
            ground = _ground(event)
            return Said(
                CODE,
                _("It was allowed without asking a person, because %(ground)s.")
                % {"ground": ground},
            )
        case "tool.reconciled" if verdict == "happened":
            return Said(CODE, _("An automatic check found that it had taken effect."))
        case "tool.reconciled":
            return Said(CODE, _("An automatic check found that it had not taken effect."))
        case "step.refused":
            return Said(CODE, _refusal(event))
        case "guard.ruled":
            passed = verdict == "allow"
            return Said(
                CODE,
                _("An automatic check had no objection.")
                if passed
                else _("An automatic check objected."),
            )
    by, words = _FIXED.get(f"{event.type} {verdict}") or _FIXED.get(event.type, ("", ""))
    return Said(by, _(words)) if words else None


def fate(events: list[Event]) -> str:
    """What became of an action."""
    last = [each for each in events if each.type != "step.late"][-1:] or events
    type, verdict = last[0].type, last[0].verdict
    late = any(each.body.get("type") == "tool.result" for each in events)
    if type in ("tool.result", "step.unallowed") or verdict == "happened" or late:
        return pgettext("of an action", "carried out")
    if type == "tool.failed":
        return pgettext("of an action", "failed")
    in_doubt = last[0].entry.get("kind") == "in_doubt" and verdict != "not_happened"
    if type in ("tool.intent", "tool.error", "step.late") or in_doubt:
        return pgettext(
            "of an action", "started, and the record does not show whether it took effect"
        )
    if verdict == "reject":
        return pgettext("of an action", "rejected by a person")
    return (
        pgettext("of an action", "refused by a rule")
        if verdict == "deny"
        else pgettext("of an action", "not carried out")
    )


def ending(last: Event | None, others_left_out: bool) -> str:
    if last is None:
        return _("The process had not finished when this explanation was made.")
    # Why it ended may be what became of somebody else.
    return _("The process has ended.") if others_left_out else _(_ENDINGS[last.type])


def _judgement(model: str) -> Said:
    if model.startswith("stand-in:"):
        return Said(STAND_IN, _("Simple rules stood in for an AI model and gave the answer."))
    return Said(
        MODEL, _("An AI model (%(model)s) judged the information it was given.") % {"model": model}
    )


def _decision(event: Event) -> str:
    if event.entry.get("edited"):
        return _("A person changed its details, and approved it as changed.")
    return _(_DECISIONS.get(event.verdict or "", gettext_noop("A person answered.")))


def _refusal(event: Event) -> str:
    if event.verdict == "expired":
        return _("It was refused, because its approval had run out.")
    if event.verdict == "reject":
        return _("It was refused, because a person had not approved it in the plan.")
    ground = _ground(event)
    if event.body.get("withheld"):
        return _("What it found was not used, because %(ground)s.") % {"ground": ground}
    return _("It was refused, because %(ground)s.") % {"ground": ground}


def _ground(event: Event) -> str:
    rule = event.entry.get("rule", "")
    if rule == "default":
        return str(
            _BY_DEFAULT.get(
                event.entry.get("effect", ""), pgettext("after because", "it cannot be undone")
            )
        )
    if rule.startswith("guard:"):
        if any(each.get("probabilistic") for each in event.body.get("why", ())):
            return pgettext(
                "after because", "an automatic check that itself asks an AI model objected"
            )
        return pgettext("after because", "an automatic check objected")
    by_verdict = {
        "allow": pgettext("after because", "one of the organisation's rules permits it"),
        "ask": pgettext("after because", "one of the organisation's rules requires it"),
    }
    forbids = pgettext("after because", "one of the organisation's rules forbids it")
    return str(_GROUNDS.get(rule, by_verdict.get(event.verdict or "", forbids)))
