"""A deploy's changes in an admin's words."""

from typing import NamedTuple

from approvals.inbox.changes import Changed, between
from audit.values import Json
from oversight.deploys.changes import Declared
from oversight.guards import DECIDE, EVERY_TOOL

_POINTS = {
    "before": "before a call",
    "after": "after a call",
    "before_finish": "before a flow ends",
}
_TARGETS = {EVERY_TOOL: "every tool", DECIDE: "model calls"}


class Described(NamedTuple):
    kind: str
    name: str
    what: str  # Added, removed or changed.
    weaker: bool
    probabilistic: bool
    declared: dict[str, str]  # As it is now, or was until it was removed.
    rows: list[Changed]


def describe(change: dict[str, Json]) -> Described:
    kind, old, new = change["kind"], change["before"], change["after"]
    words = _guard if kind == "guard" else _tool
    return Described(
        kind,
        change["name"],
        "changed" if old and new else "added" if new else "removed",
        change["weaker"],
        (new or old).get("probabilistic", False),
        words(new or old),
        between(words(old), words(new)) if old and new else [],
    )


def _guard(declared: Declared) -> dict[str, str]:
    return {
        "Runs": _POINTS[declared["point"]],
        "Watches": ", ".join(_TARGETS.get(name, name) for name in declared["targets"]),
        "Within": ", ".join(declared["flows"]) or "every flow",
        "Asks a model": "yes" if declared["probabilistic"] else "no",
        "Version of its code": declared["version"],
    }


def _tool(declared: Declared) -> dict[str, str]:
    return {
        "Effect": declared["effect"],
        "Retried without asking": "yes" if declared["repeatable"] else "no",
        "Repeats recognised by": ", ".join(declared["once"]) or "nothing",
    }
