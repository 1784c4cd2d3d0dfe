"""Where each loaded tool can be called."""

from collections.abc import Iterator

from approvals import catalog
from approvals.catalog import FlowSpec, GuardSpec, ToolSpec

Way = tuple[str, ...]  # A flow after those that enclose it, the outermost first.


def tools() -> dict[str, ToolSpec]:
    """By the name in any letter case, as rules give it."""
    return {name.casefold(): tool for name, tool in catalog.tools.items()}


def ways() -> dict[Way, dict[str, ToolSpec]]:
    """Every way into a flow, with the tools that it lists and those that undo them."""
    entries = (flow for _, flow in sorted(catalog.flows.items()) if flow.entry)
    return dict(found for flow in entries for found in _ways_from(flow, ()))


def _ways_from(flow: FlowSpec, outer: Way) -> Iterator[tuple[Way, dict[str, ToolSpec]]]:
    way = (*outer, flow.name)
    yield way, {each.name: each for tool in flow.tools for each in (tool, tool.undo) if each}
    for nested in flow.flows:
        yield from _ways_from(nested, way)


def guards_on(tool: str, way: Way) -> list[GuardSpec]:
    known = catalog.guards.values()
    return [g for point in ("before", "after") for g in known if g.watches(point, tool, way)]
