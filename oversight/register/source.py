"""What the code of a flow or tool plainly calls. None of it is run."""

import ast
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, cast

from approvals import catalog
from approvals.control import Control
from approvals.gate import versions
from oversight.engine.determinism import calls_in
from oversight.flows import Flow

AnyFlow = Flow[..., Any]


class Call(NamedTuple):
    node: ast.Call
    meaning: Callable[[ast.AST], Any]  # Of a name at that place, or None.

    @property
    def called(self) -> Any:
        return self.meaning(self.node.func)

    def names(self, part: ast.AST) -> list[Any]:
        return [self.meaning(each) for each in ast.walk(part)]

    def has(self, keyword: str) -> bool:
        return any(word.arg == keyword for word in self.node.keywords)


@cache
def calls(function: Callable[..., Any]) -> list[Call]:
    """Its own, and those of the functions of its module that it calls."""
    found: list[Call] = []
    met = [inspect.unwrap(function)]
    for each in filter(inspect.isfunction, met):
        for call in map(Call._make, calls_in(each)):
            found.append(call)
            helper = call.called
            own = inspect.isfunction(helper) and helper.__module__ == each.__module__
            if own and helper not in met:
                met.append(helper)
    return found


def uses(flow: AnyFlow, function: Callable[..., Any]) -> list[Call]:
    """Also where it is handed on, as in `partial(decide, ...)`."""
    return [
        call
        for call in calls(flow.function)
        if any(call.meaning(part) is function for part in (call.node.func, *call.node.args))
    ]


def running(name: str, state: Control) -> list[AnyFlow]:
    """The flow and those nested in it, a promoted candidate in place of its baseline."""
    names = (each for flow in catalog.flows for each in versions.promoted(state, flow))
    promoted = {each.name: each for each in map(catalog.candidates.get, names) if each}
    found: dict[str, AnyFlow] = {}
    waiting = [*filter(None, [catalog.flows.get(name)])]
    for each in waiting:
        if each.name not in found:
            found[each.name] = cast(AnyFlow, promoted.get(each.name, each))
            waiting += found[each.name].flows
    return [*found.values()]
