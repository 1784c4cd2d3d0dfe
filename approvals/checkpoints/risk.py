"""How much rests on a checkpoint. It orders the inbox, and has no say in any verdict."""

from enum import IntEnum

from approvals.words import Effect, Kind
from audit.events import Event


class Risk(IntEnum):
    LOW = 0
    MEDIUM = 1
    HIGH = 2
    HIGHEST = 3


_OF_EFFECT = {Effect.READ: Risk.LOW, Effect.REVERSIBLE: Risk.MEDIUM}


def risk_of(opened: Event) -> Risk:
    """That of the gravest effect, and one more if anything about it is out of the ordinary."""
    return Risk(_of_effects(opened) + _unusual(opened))


def _of_effects(opened: Event) -> Risk:
    entry = opened.entry
    if "tool" in entry:
        return _OF_EFFECT.get(entry.get("effect", ""), Risk.HIGH)
    if steps := opened.body.get("plan", {}).get("steps"):
        return max(_OF_EFFECT.get(step["effect"], Risk.HIGH) for step in steps)
    # What is left lets something out, to a model or to the requester, or only asks.
    return Risk.LOW if entry["kind"] == Kind.QUESTION else Risk.MEDIUM


def _unusual(opened: Event) -> bool:
    body = opened.body
    return bool(
        opened.entry["kind"] == Kind.IN_DOUBT
        or body.get("departure")
        or body.get("reopened")
        or (body.get("preview") or {}).get("warnings")
        or max(body.get("needs", {}).values(), default=1) > 1
        or any(
            ground["rule"].startswith("guard:") or ground.get("earlier_run")
            for ground in body.get("why", ())
        )
    )
