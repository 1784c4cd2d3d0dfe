"""What a worker's code declares about its guards and tools, and how two such states differ."""

from collections.abc import Callable
from typing import Any

from approvals import catalog
from approvals.words import Effect
from audit.values import Json
from oversight.guards import DECIDE, EVERY_TOOL

Declared = dict[str, Json]
State = dict[str, dict[str, Declared]]  # By kind, "guard" or "tool", and then by name.

_GRAVITY = [effect.value for effect in (Effect.READ, Effect.REVERSIBLE, Effect.IRREVERSIBLE)]
# Whether a field's change, from before to after, may let through what used to be held.
_WEAKER: dict[str, Callable[[Any, Any], bool]] = {
    "point": lambda before, after: True,
    "targets": lambda before, after: not all(_covers(after, name) for name in before),
    "flows": lambda before, after: bool(after) and not (before and {*before} <= {*after}),
    "probabilistic": lambda before, after: after,
    "effect": lambda before, after: _GRAVITY.index(after) < _GRAVITY.index(before),
    "repeatable": lambda before, after: after,
    # With a further argument in it, fewer calls count as repeats.
    "once": lambda before, after: bool(before) and not (after and {*after} <= {*before}),
}


def loaded() -> State:
    guards = {
        guard.name: {
            "point": guard.point,
            "targets": sorted(guard.targets),
            "flows": sorted(guard.flows),
            "version": guard.version,
            "probabilistic": guard.probabilistic,
        }
        for guard in catalog.guards.values()
    }
    tools: dict[str, Declared] = {
        tool.name: {
            "effect": tool.effect.value,
            "repeatable": tool.repeatable,
            "once": sorted(tool.once),
        }
        for tool in catalog.tools.values()
    }
    for flow in catalog.flows.values():
        for name in flow.free_choice.keys() & tools.keys():
            tools[name].setdefault("free_choice", {})[flow.name] = flow.free_choice[name]
    return {"guard": guards, "tool": tools}


def between(before: State, after: State) -> list[dict[str, Json]]:
    """Those that weaken oversight come first."""
    changes = [
        {"kind": kind, "name": name, "before": old, "after": new, "weaker": _weaker(kind, old, new)}
        for kind in after
        for name in sorted({*before[kind], *after[kind]})
        if (old := before[kind].get(name)) != (new := after[kind].get(name))
    ]
    return sorted(changes, key=lambda change: not change["weaker"])


def _weaker(kind: str, old: Declared | None, new: Declared | None) -> bool:
    if {*(new or {}).get("free_choice", ())} - {*(old or {}).get("free_choice", ())}:
        return True
    if old is None or new is None:
        return kind == "guard" and new is None
    changed = (name for name in _WEAKER if old.get(name) != new.get(name))
    return any(_WEAKER[name](old[name], new[name]) for name in changed)


def _covers(targets: list[str], name: str) -> bool:
    return name in targets or (EVERY_TOOL in targets and name != DECIDE)
