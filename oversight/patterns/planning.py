"""`plan_and_execute`: a model plans from the goal alone, a person approves, and code executes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from textwrap import shorten
from typing import Any, NamedTuple

from audit.values import Json, canonical, plain
from oversight.decisions import decide
from oversight.engine.calls import ToolStep
from oversight.engine.frames import Frame, current
from oversight.errors import DefinitionError, SentBack, ToolError
from oversight.flows import MAX_TITLE
from oversight.patterns import planning_drafts as drafts
from oversight.patterns.planning_drafts import (
    Argument,
    DraftPlan,
    DraftStep,
    literal,
    reference,
    slot,
)
from oversight.plans import MAX_STEPS, PlannedStep, Within, approve_plan
from oversight.tools import Tool, last_call

__all__ = [
    "Done",
    "DraftPlan",
    "DraftStep",
    "StandIns",
    "literal",
    "plan_and_execute",
    "reference",
    "slot",
]

MAX_DRAFTS = 5
_PLAN = """Write a plan for the goal below. A person approves it. Code then calls each step's tool \
once, in order, with no branch or loop. You will see neither the data nor any result.

Each argument is one of:
- literal: a value that you know now, as JSON, such as "A-7" with its quotes, or 12.5.
- reference: the name of data or of an earlier step, with dots for a part: orders.0.total.
- slot: another model reads the references in `sources` and gives the value. It has no tools and \
does not know the goal, so say in `value` all that it needs. Prefer a literal or a reference.

Goal: {goal}

Names of the data: {data}

Tools: {tools}"""
_AGAIN = "\n\nA reviewer sent this plan back: {plan}\nThey want: {reason}"


class Done(NamedTuple):
    """A step that ran."""

    tool: Tool[..., Any]
    arguments: dict[str, Any]  # After a reviewer's edits.
    result: Any


class StandIns(NamedTuple):
    """What answers when no model is named."""

    plan: DraftPlan
    slot: Callable[[str, dict[str, Json]], Any]  # Takes the argument's name and its sources.


def plan_and_execute(
    goal: str,
    *,
    tools: Sequence[Tool[..., Any]] | None = None,
    data: Mapping[str, Any] | None = None,
    max_steps: int = 20,
    model: str | None = None,
    stand_ins: StandIns | None = None,
) -> list[Done]:
    """Returns the steps that ran. Anything that someone else wrote belongs in `data`.

    A step that is refused or fails raises as a call of its tool would, and ends the plan there.
    """
    frame = current("plan_and_execute()")
    offered = {tool.name: tool for tool in (frame.flow.tools if tools is None else tools)}
    _require_fit(frame, offered, data or {}, max_steps)
    values = {name: plain(value) for name, value in (data or {}).items()}
    work = _Work(frame, offered, values, {name: [name] for name in values}, model, stand_ins)
    draft, approved = work.approved_plan(goal, max_steps)
    steps = {step.name: step for step in draft.steps}
    return [work.execute(steps[each.stored["name"]], each) for each in approved]


def _require_fit(frame: Frame, tools: drafts.Tools, data: Mapping[str, Any], most: int) -> None:
    if not 1 <= most <= MAX_STEPS:
        raise DefinitionError(f"max_steps is a number from 1 to {MAX_STEPS:,}.")
    if strangers := [name for name, tool in tools.items() if tool not in frame.flow.tools]:
        raise DefinitionError(f"{frame.flow.name} does not list {strangers[0]} in tools=.")
    named = isinstance(data, Mapping) and all(str(n).isidentifier() and n == str(n) for n in data)
    if not named:
        raise DefinitionError('data= names each value with one word: {"message": message}.')
    origins = [*drafts.RESERVED, *tools, *data]
    if twice := [name for name in origins if origins.count(name) > 1]:
        raise DefinitionError(f"A rule could not tell two origins called {twice[0]} apart.")


@dataclass
class _Work:
    frame: Frame
    tools: drafts.Tools
    values: dict[str, Json]  # The data, and then each result under its step's name.
    origins: drafts.Origins  # Of each of those.
    model: str | None
    stand_ins: StandIns | None

    def approved_plan(self, goal: str, max_steps: int) -> tuple[DraftPlan, list[PlannedStep]]:
        names, scripted = [*self.values], self.stand_ins
        described = [
            tool.offered()._asdict() | {"effect": tool.effect, "result": tool.result_schema()}
            for tool in self.tools.values()
        ]
        instruction = _PLAN.format(goal=goal, data=_json(names), tools=_json(described))

        def fixed_plan(_: Json) -> Any:
            return scripted and scripted.plan

        left = MAX_DRAFTS
        while True:
            draft = decide(
                DraftPlan,
                instruction,
                # A replay skips the check, so it must notice if what was checked against changes.
                data={"tools": sorted(self.tools), "data": sorted(names)},
                check=partial(drafts.faults, tools=self.tools, data=names, max_steps=max_steps),
                stand_in=fixed_plan if scripted else None,
                model=self.model,
                guidance=[each.text for tool in self.tools.values() for each in tool.guidance],
            )
            try:
                steps = drafts.for_approval(draft, self.tools, names)
                return draft, approve_plan(shorten(goal, MAX_TITLE, placeholder="…"), steps)
            except SentBack as sent:
                if not (left := left - 1):
                    raise
                instruction += _AGAIN.format(plan=_json(draft), reason=sent.reason)

    def execute(self, step: DraftStep, approved: PlannedStep) -> Done:
        tool, arguments = approved.tool, dict(approved.arguments)
        origins = drafts.origins_of(step, tool, self.origins)
        for each in step.arguments:
            if isinstance(arguments[each.name], Within):
                arguments[each.name] = self._value(each, tool)
            elif each.references:  # Narrowed to one value.
                origins[each.name] = [drafts.REVIEWER]
        result = ToolStep(self.frame, tool, arguments, {"origins": origins}).outcome()
        self.values[step.name] = tool.signature.result.encode(result)
        self.origins[step.name] = drafts.of_result(tool.name, origins)
        return Done(tool, last_call(), result)

    def _value(self, argument: Argument, tool: Tool[..., Any]) -> Any:
        sources = {each: self._read(each) for each in argument.references}
        if argument.kind == "reference":
            return sources[argument.value]
        scripted = self.stand_ins

        def fill_slot(given: dict[str, Json]) -> Any:
            return scripted and scripted.slot(argument.name, given)

        return decide(
            tool.signature.codecs[argument.name].annotation,
            f"Give the value of {argument.name}: {argument.value}",
            data=sources,
            stand_in=fill_slot if scripted else None,
            model=self.model,
        )

    def _read(self, reference: str) -> Json:
        try:
            return drafts.looked_up(reference, self.values)
        except LookupError:
            raise ToolError(f"The plan refers to {reference}, which is not there.") from None


def _json(value: Any) -> str:
    return canonical(plain(value)).decode()
