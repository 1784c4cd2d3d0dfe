"""`@flow`: a function that owns the control flow of a run."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, overload

from approvals import catalog
from approvals.gate import gate
from approvals.words import Effect
from audit.events import event
from audit.values import Json, plain
from oversight.engine.codecs import Signature
from oversight.engine.determinism import offered_to_agents, require_steady, source_version
from oversight.engine.frames import Frame, current, frames
from oversight.engine.guarding import objection_to_finish
from oversight.engine.registry import register
from oversight.engine.replay import raise_if_refused
from oversight.errors import DefinitionError, Denied
from oversight.guidance import Sources, guidance_from
from oversight.providers import models_named
from oversight.tools import Tool

P = ParamSpec("P")
R = TypeVar("R")
Reasons = Mapping[Tool[..., Any], str]

MAX_TITLE = 500
MAX_REFERENCES = 50


class Flow(Generic[P, R]):
    def __init__(
        self,
        function: Callable[P, R],
        tools: Sequence[Tool[..., Any]],
        flows: Sequence["Flow[..., Any]"],
        plan_first: bool,
        entry: bool | None,
        model: str | None,
        guidance: Sources,
        free_choice: Reasons,
        baseline: "Flow[..., Any] | None" = None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name, self.signature = function, function.__name__, Signature(function)
        self.tools, self.flows = tuple(tools), tuple(flows)
        self.plan_first, self.model = plan_first, model
        require_steady(function)
        self.version = source_version(function)
        self._entry, self._nested = entry, False
        self.candidate = ""  # Its own name, if it is another version of the flow `name`.
        for option, listed, kind in (("tool", self.tools, Tool), ("flow", self.flows, Flow)):
            if not all(isinstance(each, kind) for each in listed):
                raise DefinitionError(f"{option}s= of {self.name} may list only @{option}s.")
        if model:
            models_named(model)
        self.guidance = guidance_from(guidance, f"flow:{self.name}")
        self.free_choice = {tool.name: reason.strip() for tool, reason in free_choice.items()}
        for offered in offered_to_agents(function, self.tools):
            self.require_reasons(offered)
        if baseline is None:
            register(catalog.flows, self)
        else:
            self._stand_for(baseline)
        for nested in self.flows:
            nested._nested = True

    def _stand_for(self, baseline: "Flow[..., Any]") -> None:
        if not isinstance(baseline, Flow) or baseline.candidate:
            raise DefinitionError(
                f"candidate_for= of {self.name} must be a @flow, and no candidate."
            )
        if [*self.signature.codecs] != [*baseline.signature.codecs]:
            raise DefinitionError(f"{self.name} must take the parameters of {baseline.name}.")
        if self.reaches(baseline.name):
            raise DefinitionError(f"{self.name} replaces {baseline.name}, so it cannot call it.")
        register(catalog.candidates, self)
        # Rules, dials, halts and guards go by name, so they hold for it unchanged.
        self.candidate, self.name = self.name, baseline.name
        self.plan_first = self.plan_first or baseline.plan_first

    def reaches(self, name: str) -> bool:
        return any(inner.name == name or inner.reaches(name) for inner in self.flows)

    @property
    def entry(self) -> bool:
        return not self._nested if self._entry is None else self._entry

    def require_reasons(self, offered: Iterable[Tool[..., Any]]) -> None:
        for tool in offered:
            if tool.effect is Effect.IRREVERSIBLE and not self.free_choice.get(tool.name):
                raise DefinitionError(
                    f"{self.name} lets an agent choose {tool.name}, which is irreversible. "
                    "Call it from code, use plan_and_execute(), or say why the model may: "
                    f'@flow(free_choice={{{tool.name}: "the reason"}}).'
                )

    def routes(self) -> dict[Tool[..., Any], list[str]]:
        """Each tool that it can reach, with the nested flows on the way there."""
        nested = {
            tool: [inner.name, *via] for inner in self.flows for tool, via in inner.routes().items()
        }
        return nested | {tool: [] for tool in self.tools}

    def stored_input(self, given: Mapping[str, Any]) -> dict[str, Json]:
        return self.signature.final(given).stored

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        parent = current(f"The flow {self.name}")
        step = parent.step(f"the flow {self.name}")
        if step.last is None:
            parent.go_live()
            if self in parent.flow.flows:
                step.add("flow.entered", {"flow": self.name}, nested=self.name)
            else:
                gate.deny_out_of_reach(step, {"flow": self.name})
        raise_if_refused(step.events[0])
        chosen: Flow[..., R] = parent.replay.versions.get(self.name, self)
        arguments = chosen.signature.complete(chosen.signature.bind(args, kwargs))
        return chosen.play(Frame(parent.replay, chosen, parent, step.key), arguments)

    def play(self, frame: Frame, arguments: dict[str, Any]) -> R:
        function: Callable[..., R] = self.function
        frame.arguments, token = arguments, frames.set(frame)
        try:
            result = function(**arguments)
        finally:
            frames.reset(token)
        frame.replay.require_held()
        objection = objection_to_finish(frame, f"{frame.key}.end".lstrip("."), result)
        if objection is not None:
            raise Denied(objection)
        return result


@overload
def flow(function: Callable[P, R], /) -> Flow[P, R]: ...
@overload
def flow(
    *,
    tools: Sequence[Tool[..., Any]] = (),
    flows: Sequence[Flow[..., Any]] = (),
    plan_first: bool = False,
    entry: bool | None = None,
    model: str | None = None,
    guidance: Sources = (),
    free_choice: Reasons | None = None,
    candidate_for: Flow[..., Any] | None = None,
) -> Callable[[Callable[P, R]], Flow[P, R]]: ...
def flow(
    function: Callable[P, R] | None = None,
    /,
    *,
    tools: Sequence[Tool[..., Any]] = (),
    flows: Sequence[Flow[..., Any]] = (),
    plan_first: bool = False,
    entry: bool | None = None,
    model: str | None = None,
    guidance: Sources = (),
    free_choice: Reasons | None = None,
    candidate_for: Flow[..., Any] | None = None,
) -> Any:
    """Declares a flow. It reaches only the tools and flows that it lists."""

    def declare(function: Callable[P, R]) -> Flow[P, R]:
        options = (plan_first, entry, model, guidance, free_choice or {}, candidate_for)
        return Flow(function, tools, flows, *options)

    return declare(function) if function else declare


def name_run(title: str, references: Sequence[str] = ()) -> None:
    """Says what the run is about. It is not a step, so a deploy may add or reword it freely."""
    frame = current("name_run()")
    if isinstance(references, str) or len(references) > MAX_REFERENCES:
        raise DefinitionError(f"references is a list of at most {MAX_REFERENCES} texts.")
    # A title is often a customer's words, whose length must not fail the run.
    texts = [
        text if len(text) <= MAX_TITLE else f"{text[:MAX_TITLE]}…"
        for text in map(str, (title, *references))
    ]
    body = plain({"title": texts[0], "references": texts[1:]})
    replay, named = frame.replay, frame.replay.journal.history.named
    replay.require_held()
    if not frame.retracing and (named is None or named.body != body):
        replay.journal.add(event("run.named", body, root=frame.flows[0], flow=frame.flows[-1]))
