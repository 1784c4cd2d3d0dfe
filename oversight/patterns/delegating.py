"""`delegate`: the model names the subtasks, and code bounds them."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from types import GenericAlias
from typing import Any, TypeVar

from oversight.branching import MAX_BRANCHES, parallel
from oversight.decisions import decide
from oversight.errors import DefinitionError, OverBudget

T = TypeVar("T")
R = TypeVar("R")

_levels_left: ContextVar[int] = ContextVar("levels_left")


def delegate(
    task: type[T],
    instruction: str,
    worker: Callable[[T], R],
    *,
    data: Any = None,
    most: int = 5,
    depth: int = 1,
    limit: int = 10,
    model: str | None = None,
    stand_in: Callable[[Any], Sequence[T]] | None = None,
) -> list[R]:
    """Asks for up to `most` subtasks, gives each to `worker` in a branch, and returns the results.

    Workers may delegate in turn, to `depth` levels in all. Below that it raises `OverBudget`.
    """
    if not 1 <= most <= MAX_BRANCHES or depth < 1:
        raise DefinitionError(f"delegate() takes 1 to {MAX_BRANCHES:,} subtasks, 1 or more deep.")
    levels = min(depth, _levels_left.get(depth))
    if not levels:
        raise OverBudget("This worker may not delegate any deeper.")
    bound = f"Name at most {most} subtasks."
    tasks = decide(
        GenericAlias(list, task),
        f"{instruction}\n\n{bound} Each is done by someone who sees nothing but that subtask.",
        data=data,
        check=lambda named: bound if len(named) > most else None,
        model=model,
        stand_in=stand_in,
    )

    def work(subtask: T) -> R:
        _levels_left.set(levels - 1)  # Each branch has a context of its own.
        return worker(subtask)

    return parallel((partial(work, each) for each in tasks), limit=limit)
