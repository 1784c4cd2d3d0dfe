"""The built-in flow that undoes another run's calls."""

from typing import Any, cast

from approvals import catalog
from audit.templatetags.ui import short
from oversight.engine.frames import current
from oversight.flows import flow, name_run
from oversight.tools import Tool

# No function has a dot in its name, so no user's flow can take this one.
UNDO = "oversight.undo"


def loaded_tool(name: str) -> Tool[..., Any] | None:
    return cast(Tool[..., Any] | None, catalog.tools.get(name))


def _undo_confirmed_calls(reason: str) -> str:
    replay = current("An undo").replay
    # The calls are beside the input and not in it, where no caller can put any.
    started = replay.journal.started
    name_run(f"Undo of run {short(started.entry['undoes'])}")
    calls = started.body["calls"]
    for call in calls:
        tool = loaded_tool(call["tool"])
        if tool is None:
            replay.block(f"The worker has no tool {call['tool']}. Check its OVERSIGHT_FLOWS.")
        tool(**call["arguments"])
    return f"Undid {len(calls):,} call{'s' * (len(calls) > 1)}."


def install() -> None:
    """Call it once the user's tools are loaded: it reaches their undos and nothing else."""
    undos = {tool.undo: None for tool in map(loaded_tool, catalog.tools) if tool and tool.undo}
    built_in = flow(tools=list(undos), entry=False)(_undo_confirmed_calls)
    catalog.flows[UNDO] = catalog.flows.pop(built_in.name)
    built_in.name = UNDO
