"""A plan as a model drafts it, and the checks that it must pass before a person sees it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from approvals.trials.shapes import UNKNOWN, Shape, shape_from, shape_of
from audit.values import Json, canonical, plain
from oversight.errors import DefinitionError
from oversight.plans import PlannedStep, anything
from oversight.tools import Tool

# The origins beside the names of data and tools.
GOAL, DEFAULT, MODEL, REVIEWER = RESERVED = ("goal", "default", "model", "reviewer")
MAX_FAULTS = 20
Tools = Mapping[str, Tool[..., Any]]
Origins = dict[str, list[str]]


class Argument(BaseModel):
    name: str
    kind: Literal["literal", "reference", "slot"]
    value: str = Field(
        description="A literal's JSON, a reference such as order.total, or what belongs in a slot."
    )
    sources: list[str] = Field(description="The references that a slot is filled from. Else empty.")

    @property
    def references(self) -> list[str]:
        return {"literal": [], "reference": [self.value], "slot": self.sources}[self.kind]

    def origins(self, known: Origins) -> list[str]:
        """`known` holds those of the data and of the earlier results."""
        own = {"literal": [GOAL], "reference": [], "slot": [MODEL]}[self.kind]
        return sorted({*own, *(o for each in self.references for o in known[parts(each)[0]])})


class DraftStep(BaseModel):
    name: str = Field(description="One word, by which later steps refer to the result.")
    tool: str
    arguments: list[Argument]


class DraftPlan(BaseModel):
    steps: list[DraftStep]


def literal(name: str, value: Any) -> Argument:
    return Argument(name=name, kind="literal", value=canonical(plain(value)).decode(), sources=[])


def reference(name: str, to: str) -> Argument:
    return Argument(name=name, kind="reference", value=to, sources=[])


def slot(name: str, wanted: str, *sources: str) -> Argument:
    return Argument(name=name, kind="slot", value=wanted, sources=[*sources])


def parts(reference: str) -> tuple[str, list[str]]:
    name, *path = reference.split(".")
    return name, path


def origins_of(step: DraftStep, tool: Tool[..., Any], known: Origins) -> Origins:
    given = {each.name: each.origins(known) for each in step.arguments}
    return {name: given.get(name, [DEFAULT]) for name in tool.signature.codecs}


def of_result(tool: str, arguments: Origins) -> list[str]:
    """Whoever chose an argument had a say in the result."""
    return sorted({tool, *(origin for origins in arguments.values() for origin in origins)})


def faults(draft: DraftPlan, tools: Tools, data: Collection[str], max_steps: int) -> str:
    """In words for the model. Empty if there are none."""
    if len(draft.steps) > max_steps:
        return f"The plan may have at most {max_steps} steps."
    shapes, found = dict.fromkeys(data, UNKNOWN), list[str]()
    for number, step in enumerate(draft.steps, 1):
        found += [f"Step {number}: {fault}" for fault in _of_step(step, tools, shapes)]
        tool = tools.get(step.tool)
        shapes[step.name] = shape_from(tool.result_schema()) if tool else UNKNOWN
    return "\n".join(found[:MAX_FAULTS])


def _of_step(step: DraftStep, tools: Tools, shapes: dict[str, Shape]) -> Iterator[str]:
    if not step.name.isidentifier() or step.name in shapes:
        yield "Its name must be one word that no data and no other step has."
    if step.tool not in tools:
        yield f"There is no such tool. There are: {', '.join(tools)}."
        return
    if len({each.name for each in step.arguments}) < len(step.arguments):
        yield "It gives an argument twice."
    wanted = shape_of(tools[step.tool])
    for each in step.arguments:
        takes = wanted.part(each.name) or UNKNOWN
        yield from (f"{each.name}: {fault}" for fault in _of_argument(each, takes, shapes))
    try:
        _bounded(step, tools[step.tool])
    except DefinitionError as error:
        yield str(error)


def _of_argument(argument: Argument, takes: Shape, shapes: dict[str, Shape]) -> Iterator[str]:
    if (argument.kind == "slot") != bool(argument.sources):
        yield "A slot needs sources, and nothing else has any."
    for each in argument.references:
        name, path = parts(each)
        if name not in shapes:
            yield f"{name!r} is neither data nor an earlier step. There are: {', '.join(shapes)}."
        elif (shape := shapes[name].at(tuple(int(k) if _is_index(k) else k for k in path))) is None:
            yield f"The result of {name} has no {'.'.join(path)!r}."
        elif argument.kind == "reference" and _clash(shape, takes):
            yield f"It takes {takes.kind}, and {each} is {shape.kind}."


def _is_index(key: str) -> bool:
    return key.isascii() and key.isdecimal() and len(key) < 10


def _clash(given: Shape, takes: Shape) -> bool:
    """Only what no conversion could mend."""
    kinds = {given.kind, takes.kind}
    return all(kinds) and len(kinds) > 1 and bool(kinds & {"object", "array"})


def _bounded(step: DraftStep, tool: Tool[..., Any]) -> PlannedStep:
    bounds: dict[str, Any] = {}
    for each in step.arguments:
        try:
            bounds[each.name] = orjson.loads(each.value) if each.kind == "literal" else anything
        except orjson.JSONDecodeError:
            raise DefinitionError(f"{each.name}: A literal is JSON. Put text in quotes.") from None
    return tool.step(bounds)


def for_approval(draft: DraftPlan, tools: Tools, data: Collection[str]) -> list[PlannedStep]:
    """The steps of a draft without faults, with all that a reviewer is told of each."""
    known: Origins = {name: [name] for name in data}
    places = {step.name: place for place, step in enumerate(draft.steps)}
    planned = []
    for step in draft.steps:
        origins = origins_of(step, tools[step.tool], known)
        known[step.name] = of_result(step.tool, origins)
        read = {parts(each)[0] for argument in step.arguments for each in argument.references}
        bounded = _bounded(step, tools[step.tool])
        stored = bounded.stored | {
            "name": step.name,
            "origins": origins,
            "needs": sorted(places[name] for name in read if name in places),
            "fills": {
                each.name: {"from": each.references, "slot": each.value * (each.kind == "slot")}
                for each in step.arguments
                if each.references
            },
        }
        planned.append(replace(bounded, stored=stored))
    return planned


def looked_up(reference: str, values: Mapping[str, Json]) -> Json:
    """Raises `LookupError`. Only plain data is walked, so a path reaches no attribute."""
    name, path = parts(reference)
    value = values[name]
    for key in path:
        if isinstance(value, list) and _is_index(key):
            value = value[int(key)]
        elif isinstance(value, dict):
            value = value[key]
        else:
            raise LookupError(key)
    return value
