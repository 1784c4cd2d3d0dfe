"""Which version of its flow a new run gets (docs/candidates.md)."""

from random import Random, SystemRandom
from typing import Any

from approvals import catalog
from approvals.control import Control

MODEL = "model:"  # Begins the name of a candidate that is another model.
dice: Random = SystemRandom()


def version_of(candidate: str) -> str | None:
    """The hash of its source. A model has none."""
    return catalog.candidates[candidate].version if candidate in catalog.candidates else None


def is_loaded(candidate: str, version: str | None = None) -> bool:
    if candidate.startswith(MODEL):
        return True
    return candidate in catalog.candidates and version in (None, version_of(candidate))


def promoted(control: Control, flow: str) -> list[str]:
    """One that the code has lost is over: a deploy has made it the flow itself, or dropped it."""
    return [*filter(is_loaded, control.state.get("promoted", {}).get(flow, ()))]


def drawn(control: Control, flow: str) -> dict[str, Any]:
    """Fields for the entry of `run.started`. The canary's test relies on this draw being blind."""
    fields: dict[str, Any] = {"promoted": promoted(control, flow) or None}
    canary = control.state.get("canary", {}).get(flow)
    if canary and dice.randrange(100) < canary["share"]:
        name, version = canary["candidate"], canary["version"]
        if is_loaded(name, version):
            fields |= {"candidate": name, "candidate_version": version}
    return fields
