"""A plan's steps as they are stored and shown, and whether a call stays inside one."""

import itertools
from collections.abc import Iterator
from typing import Literal, NotRequired, TypedDict

from approvals.catalog import Arguments
from audit.values import Json, canonical

Limit = Literal["exactly", "at_most", "one_of", "anything"]


class Bound(TypedDict):
    limit: Limit
    shown: list[Json]  # In stored form.
    values: list[Json]  # With decimals as numbers.


class PlanStep(TypedDict):
    tool: str
    effect: str
    times: int
    arguments: dict[str, Bound]
    via: NotRequired[list[str]]  # The nested flows that lead to the tool.
    replaced: NotRequired[bool]  # By a departure that was approved.
    struck: NotRequired[bool]  # By a reviewer.
    # Set if a rule lets the plan's approval stand for this exact call, with the preview shown.
    covered: NotRequired[bool]
    preview: NotRequired[Json]
    origins: NotRequired[dict[str, list[str]]]  # Where each argument's value will come from.
    # In a plan that a model drafted: the result's name, the earlier steps whose results it reads,
    name: NotRequired[str]
    needs: NotRequired[list[int]]
    fills: NotRequired[dict[str, Json]]  # and what each open argument is filled from.


class Plan(TypedDict):
    title: str
    ordered: bool
    steps: list[PlanStep]
    prose: NotRequired[bool]  # An outside agent's. It gates the start, and binds no step.


def exact_step(tool: str, effect: str, arguments: Arguments) -> PlanStep:
    bounds = {
        name: Bound(limit="exactly", shown=[shown], values=[arguments.values[name]])
        for name, shown in arguments.stored.items()
    }
    return PlanStep(tool=tool, effect=effect, times=1, arguments=bounds)


def is_exact(step: PlanStep) -> bool:
    return all(bound["limit"] == "exactly" for bound in step["arguments"].values())


def is_number(value: Json) -> bool:
    return type(value) in (int, float)


def admits(bound: Bound, value: Json) -> bool:
    if bound["limit"] == "anything":
        return True
    if bound["limit"] == "at_most":
        return is_number(value) and bool(0 <= value <= bound["values"][0])
    # Python's quick comparison is not enough, because it holds that True equals 1.
    return value in bound["values"] and canonical(value) in map(canonical, bound["values"])


def beyond(step: PlanStep, values: dict[str, Json]) -> list[str]:
    """The arguments that the step does not cover."""
    bounds = step["arguments"]
    return [name for name in values if name not in bounds or not admits(bounds[name], values[name])]


def fits(step: PlanStep, tool: str, values: dict[str, Json]) -> bool:
    """Each call asks this of every step in the plan, so it stops at the first misfit."""
    bounds = step["arguments"]
    for name, value in values.items():
        if name not in bounds or not admits(bounds[name], value):
            return False
    return step["tool"] == tool


def corners(step: PlanStep, thresholds: set[float], most: int = 256) -> Iterator[dict[str, Json]]:
    """Calls at the edges of a step and around the thresholds, to find the rules that it may meet.

    An argument that could be anything is left out, so a rule that reads it counts as a match.
    So are all arguments with a choice, if there are too many combinations to try.
    """
    choices = {
        name: _probes(bound["values"][0], thresholds)
        if bound["limit"] == "at_most"
        else bound["values"]
        for name, bound in step["arguments"].items()
        if bound["limit"] != "anything"
    }
    combinations = list(itertools.islice(itertools.product(*choices.values()), most + 1))
    if len(combinations) > most:
        yield {name: values[0] for name, values in choices.items() if len(values) == 1}
    else:
        yield from (dict(zip(choices, values, strict=True)) for values in combinations)


def _probes(limit: float, thresholds: set[float]) -> list[float]:
    edges = sorted({0, limit, *(each for each in thresholds if each < limit)})
    between = [(low + high) / 2 for low, high in itertools.pairwise(edges)]
    return [type(limit)(each) for each in (*reversed(edges), *between)]
