"""The grounds of a verdict, and what guards did, in a reviewer's words."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from approvals.visibility import runs_for
from audit.access import Actor
from audit.events import Event
from audit.values import Json

_SOURCES = {
    "dial": "The dial that an admin set for the flow",
    "freeze": "A freeze that an admin set",
    "once": "The tool's own check for repeats",
    "providers": "The policy's list of model providers",
    "ceiling": "The policy's ceiling for one run",
}
_DEEDS = {
    "pass": "had no objection",
    "ask": "asked for a person",
    "rewrite": "rewrote the arguments",
    "redact": "redacted the result",
    "deny": "objected",
}


class Source(NamedTuple):
    words: str
    name: str = ""
    layer: str = ""  # Of the policy, if it is a rule in one.


def source(rule: str) -> Source:
    if rule in _SOURCES:
        return Source(_SOURCES[rule])
    if rule.startswith("guard:"):
        return Source("Guard", rule.removeprefix("guard:"))
    return Source("Rule", rule, rule.rpartition(":")[0])


def deed(note: Mapping[str, Json], event: Event) -> str:
    if note["did"] == "rewrite" and "tool" not in event.entry:
        return "rewrote the data before it went to the model"
    return _DEEDS.get(note["did"], str(note["did"]))


def probabilistic(event: Event) -> bool:
    """Whether a guard that asks a model had a say in it."""
    notes = (note for note in event.body.get("guards", ()) if note["did"] != "pass")
    return any(each.get("probabilistic") for each in (*event.body.get("why", ()), *notes))


def visible_runs(actor: Actor, events: Iterable[Event]) -> set[str]:
    """Of the earlier runs that these events' grounds name, those that the viewer may open."""
    named = {ground.get("earlier_run") for event in events for ground in event.body.get("why", ())}
    return set(runs_for(actor).filter(id__in=named - {None}).values_list("id", flat=True))
