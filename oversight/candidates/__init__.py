"""Another model, or another version of a flow, tried in shadow and canary (docs/candidates.md)."""

from datetime import datetime
from typing import Any, NamedTuple, cast

from approvals import catalog
from audit import log
from oversight.flows import Flow

STREAM = "candidates"


class Tried(NamedTuple):
    time: datetime
    flow: str
    candidate: str  # A function's name, or `model:` and a model's.
    type: str  # Of the event, such as `canary.pulled`.
    actor: str
    body: dict[str, Any]


def loaded(flow: str) -> dict[str, Flow[..., Any]]:
    """By their own names, the versions of this flow and of the flows nested in it."""
    if flow not in catalog.flows:
        return {}
    root = cast(Flow[..., Any], catalog.flows[flow])
    every = cast(dict[str, Flow[..., Any]], catalog.candidates)
    return {name: it for name, it in every.items() if it.name == flow or root.reaches(it.name)}


def tried() -> list[Tried]:
    """Every start and end of a shadow or canary, and every promotion, oldest first."""
    return [
        Tried(e.time, e.entry["flow"], e.entry["candidate"], e.type, e.entry["actor"], e.body)
        for e in log.read(STREAM)
    ]
