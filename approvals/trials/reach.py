"""Where each loaded tool can be called."""

from collections.abc import Iterator, Sequence
from typing import Protocol, cast

from approvals import catalog

Way = tuple[str, ...]  # A flow after those that enclose it, the outermost first.


class Tool(catalog.ToolSpec, Protocol):
    preview: object
    undo: "Tool | None"


class Flow(catalog.FlowSpec, Protocol):
    tools: Sequence[Tool]
    flows: Sequence["Flow"]


class Guard(catalog.GuardSpec, Protocol):
    def watches(self, point: str, name: str, flows: Sequence[str]) -> bool: ...


def tools() -> dict[str, Tool]:
    """By the name in any letter case, as rules give it."""
    return {name.casefold(): cast(Tool, tool) for name, tool in catalog.tools.items()}


def ways() -> dict[Way, dict[str, Tool]]:
    """Every way into a flow, with the tools that it lists and those that undo them."""
    entries = (cast(Flow, flow) for _, flow in sorted(catalog.flows.items()) if flow.entry)
    return dict(found for flow in entries for found in _ways_from(flow, ()))


def _ways_from(flow: Flow, outer: Way) -> Iterator[tuple[Way, dict[str, Tool]]]:
    way = (*outer, flow.name)
    yield way, {each.name: each for tool in flow.tools for each in (tool, tool.undo) if each}
    for nested in flow.flows:
        yield from _ways_from(nested, way)


def guards_on(tool: str, way: Way) -> list[Guard]:
    known = [cast(Guard, guard) for guard in catalog.guards.values()]
    return [g for point in ("before", "after") for g in known if g.watches(point, tool, way)]
