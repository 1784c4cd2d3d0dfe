"""Plain words for a run's events. They use entries and yes-or-no facts, and quote no body."""

from typing import NamedTuple

from audit.events import Event

MODEL, STAND_IN, CODE, PERSON = "AI model", "Stand-in for a model", "Fixed rules", "A person"
TONES = {MODEL: "warn", STAND_IN: "warn", CODE: "plain", PERSON: "info"}
_GROUNDS = {
    "plan": "plans, and anything outside an approved plan, need a person's approval",
    "plan_first": "nothing may be changed before a person has approved a plan",
    "reach": "this process is not allowed to use it",
    "dial": "the organisation had limited what this process may do by itself",
    "freeze": "the organisation had suspended all changes for a time",
    "once": "it looked like a repeat of an earlier action",
    "providers": "the organisation does not let this data go to that model's provider",
    "ceiling": "the process had reached a limit on its size or cost",
    "approval": "an earlier approval no longer fitted",
    "in_doubt": "it was unclear whether an attempt had taken effect",
}
_BY_DEFAULT = {
    "read": "it only looks up information",
    "reversible": "it can be undone",
}
_FIXED = {
    "checkpoint.voted": (PERSON, "A person approved, and a further approval was needed."),
    "checkpoint.expired": (CODE, "Nobody decided in time, so it was not approved."),
    "checkpoint.withdrawn": (CODE, "The question was withdrawn before it was settled."),
    "model.failed": (CODE, "No usable answer came back."),
    "tool.result": (CODE, "It was carried out."),
    "tool.error": (CODE, "An attempt ended without a clear result."),
    "tool.failed": (CODE, "It failed."),
    "step.late": (CODE, "An answer arrived after the process had moved on, and was not used."),
}
_DECISIONS = {
    "approve": "A person approved it.",
    "reject": "A person rejected it.",
    "happened": "A person found that it had taken effect.",
    "not_happened": "A person found that it had not taken effect.",
}
_ENDINGS = {
    "run.completed": "The process ran to its end.",
    "run.rejected": "The process ended because a person rejected a step.",
    "run.denied": "The process ended because a rule refused a step.",
    "run.expired": "The process ended because a step was not approved and begun in time.",
    "run.stopped": "The process was stopped before it had finished.",
    "run.failed": "The process ended with a technical fault.",
}
ENDING_TYPES = tuple(_ENDINGS)

INTRODUCTION = (
    "An automated process handled a matter that concerns you. This explanation was made from the "
    "record that it kept as it went. The process is ordinary software that follows fixed rules. At "
    "some points it may ask an AI model for a judgement, or wait for a person to decide."
)
GAP = "Some steps have been erased. Nobody can tell whom they were about, so they are left out."
LIMITS = [
    "The record shows what an AI model was asked and what it answered. It cannot show the model's "
    "actual reasoning. Any reason that a model gives is only a claim, and models make mistakes.",
    "It shows that a person decided. It cannot show how carefully they looked.",
    "It does not show anything that was done outside this process.",
    "To protect other people, this explanation leaves out who our staff are, their internal notes, "
    "any step recorded as being about someone else, and texts that were not checked for release.",
]
CONTEST = [
    "You can ask for more detail, give your point of view, and ask for a person to look at the "
    "matter again. Quote the reference at the top.",
    "If a decision with a significant effect on you was made by automated means alone, data "
    "protection law gives you the right to contest it (GDPR, Article 22).",
    "You can also complain to your data protection authority, or to the market surveillance "
    "authority for AI in your country.",
]


class Said(NamedTuple):
    by: str
    words: str


def plainly(name: str) -> str:
    return name.replace("_", " ").strip()


def heading(events: list[Event]) -> str:
    entry = events[0].entry
    if events[0].type == "guard.ruled":
        return "A check of the result"
    if "~" in entry["step"]:
        return "A judgement for a safety check"
    if asks_model(events) or not ("tool" in entry or "kind" in entry or "rule" in entry):
        return "A judgement"
    if "tool" not in entry:
        return "A plan" if entry.get("kind") == "plan" else "A further step"
    looks_up = entry.get("effect") == "read"
    return f"{'Look-up' if looks_up else 'Action'}: {plainly(entry['tool'])}"


def asks_model(events: list[Event]) -> bool:
    return any("model" in each.entry.get("versions", {}) for each in events)


def say(event: Event, model: str) -> Said | None:
    """`model` is the one that this step asked last."""
    entry, verdict = event.entry, event.verdict
    match event.type:
        case "model.answered":
            return _judgement(model)
        case "checkpoint.opened":
            return Said(CODE, f"The process waited for a person, because {_ground(event)}.")
        case "checkpoint.decided":
            return Said(PERSON, _decision(event))
        case "tool.intent" if "checkpoint" in entry:
            return Said(CODE, "It was started on that approval.")
        case "tool.intent":
            return Said(CODE, f"It was allowed without asking a person, because {_ground(event)}.")
        case "tool.reconciled":
            did = "had" if verdict == "happened" else "had not"
            return Said(CODE, f"An automatic check found that it {did} taken effect.")
        case "step.refused":
            return Said(CODE, _refusal(event))
        case "guard.ruled":
            found = "had no objection" if verdict == "allow" else "objected"
            return Said(CODE, f"An automatic check {found}.")
    return Said(*_FIXED[event.type]) if event.type in _FIXED else None


def fate(events: list[Event]) -> str:
    """What became of an action."""
    last = [each for each in events if each.type != "step.late"][-1:] or events
    type, verdict = last[0].type, last[0].verdict
    late = any(each.body.get("type") == "tool.result" for each in events)
    if type == "tool.result" or verdict == "happened" or late:
        return "carried out"
    if type == "tool.failed":
        return "failed"
    in_doubt = last[0].entry.get("kind") == "in_doubt" and verdict != "not_happened"
    if type in ("tool.intent", "tool.error", "step.late") or in_doubt:
        return "started, and the record does not show whether it took effect"
    if verdict == "reject":
        return "rejected by a person"
    return "refused by a rule" if verdict == "deny" else "not carried out"


def ending(last: Event | None, others_left_out: bool) -> str:
    if last is None:
        return "The process had not finished when this explanation was made."
    # Why it ended may be what became of somebody else.
    return "The process has ended." if others_left_out else _ENDINGS[last.type]


def _judgement(model: str) -> Said:
    if model.startswith("stand-in:"):
        return Said(STAND_IN, "Simple rules stood in for an AI model and gave the answer.")
    return Said(MODEL, f"An AI model ({model}) judged the information it was given.")


def _decision(event: Event) -> str:
    if event.entry.get("edited"):
        return "A person changed its details, and approved it as changed."
    return _DECISIONS.get(event.verdict or "", "A person answered.")


def _refusal(event: Event) -> str:
    if event.verdict == "expired":
        return "It was refused, because its approval had run out."
    if event.verdict == "reject":
        return "It was refused, because a person had not approved it in the plan."
    what = "What it found was not used" if event.body.get("withheld") else "It was refused"
    return f"{what}, because {_ground(event)}."


def _ground(event: Event) -> str:
    rule = event.entry.get("rule", "")
    if rule == "default":
        return _BY_DEFAULT.get(event.entry.get("effect", ""), "it cannot be undone")
    if rule.startswith("guard:"):
        judged = any(each.get("probabilistic") for each in event.body.get("why", ()))
        check = (
            "an automatic check that itself asks an AI model" if judged else "an automatic check"
        )
        return f"{check} objected"
    does = {"allow": "permits it", "ask": "requires it"}.get(event.verdict or "", "forbids it")
    return _GROUNDS.get(rule, f"one of the organisation's rules {does}")
