"""`agent`: the model chooses the calls, within a budget. Each still passes the gate."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from audit.values import plain
from oversight.decisions import Check, asked_of
from oversight.engine.frames import current
from oversight.engine.looping import AgentLoop
from oversight.engine.turns import Budget
from oversight.guidance import Procedure, Sources
from oversight.providers.base import ToolCall
from oversight.tools import Tool

T = TypeVar("T")
Tools = Sequence[Tool[..., Any]]
USUAL = Budget()


@overload
def agent(
    goal: str,
    *,
    tools: Tools | None = None,
    data: Any = None,
    budget: Budget = USUAL,
    check: Check[str] | None = None,
    guidance: Sources = (),
    procedures: Sequence[Procedure] = (),
    model: str | None = None,
    stand_in: Callable[[Any, list[Any]], Any] | None = None,
    finishes: bool = True,
) -> str: ...
@overload
def agent(
    goal: str,
    *,
    output: type[T],
    tools: Tools | None = None,
    data: Any = None,
    budget: Budget = USUAL,
    check: Check[T] | None = None,
    guidance: Sources = (),
    procedures: Sequence[Procedure] = (),
    model: str | None = None,
    stand_in: Callable[[Any, list[Any]], Any] | None = None,
    finishes: bool = True,
) -> T: ...
def agent(
    goal: str,
    *,
    output: Any = str,
    tools: Tools | None = None,
    data: Any = None,
    budget: Budget = USUAL,
    check: Check[Any] | None = None,
    guidance: Sources = (),
    procedures: Sequence[Procedure] = (),
    model: str | None = None,
    stand_in: Callable[[Any, list[Any]], Any] | None = None,
    finishes: bool = True,
) -> Any:
    """Lets the model call `tools`, by default the flow's, until it gives an answer.

    Raises `OverBudget`, `ModelError`, `Expired`, or `Rejected` if it repeats a rejected call.
    With `finishes`, an answer of the flow's own type goes to the flow's finish guards first.
    """
    frame = current("agent()")
    asked = asked_of(output, goal, data, check, stand_in, guidance, model)
    offered = frame.flow.tools if tools is None else tools
    frame.flow.require_reasons(offered)
    guarded = finishes and frame.flow.signature.result.annotation in (output, Any)
    return AgentLoop(frame, asked, offered, procedures, budget, guarded).outcome()


agent.chooses_freely = True  # type: ignore[attr-defined]  # For the check when a flow is loaded.


def propose(tool: Tool[..., Any] | str, /, **arguments: Any) -> ToolCall:
    """A call, as an agent's stand-in or a test's scripted model answers it."""
    return ToolCall("", tool if isinstance(tool, str) else tool.name, plain(arguments))
