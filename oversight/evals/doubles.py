"""What a trial meets in place of the world. Whatever the case lacks is a gap, which fails it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NoReturn, cast

from approvals import catalog
from approvals.gate.steps import Step
from approvals.words import STAND_IN, Effect
from audit.values import Json
from oversight.engine.replay import Replay, error_text
from oversight.engine.threads import awaited
from oversight.errors import NotDone
from oversight.evals.cases import OUTCOMES, Case, Recorded, function_named
from oversight.evals.grading import Failure, detail
from oversight.evals.matching import matches
from oversight.providers.base import ProviderError, Question, Reply
from oversight.tools import Tool


class ForEveryTool(Mapping[str, Callable[..., Any]]):
    """It has every name, even of a tool defined later, so the engine never falls back."""

    def __init__(self, double: Callable[..., Any]) -> None:
        self._double = double

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return partial(self._double, name)

    def __iter__(self) -> Iterator[str]:
        return iter(catalog.tools)

    def __len__(self) -> int:
        return len(catalog.tools)


class Doubles:
    """For one trial. It is also the model when none is named and there is no stand-in."""

    provider, name = STAND_IN, "none"

    def __init__(self, case: Case, real_reads: bool) -> None:
        self.case, self.real_reads = case, real_reads
        self.gaps: list[Failure] = []
        self._given: Counter[Any] = Counter()

    def call(self, name: str, /, **arguments: Any) -> Any:
        tool = _tool(name)
        recorded = self._find(name, arguments, OUTCOMES)
        if recorded is None and self.real_reads and tool.effect is Effect.READ:
            return tool.function(**arguments)
        if recorded is None:
            self._gap("no_result", name, _stored(name, arguments))
        if recorded.says("error"):
            raise NotDone(recorded.error)
        if recorded.says("crash"):
            raise RuntimeError(recorded.crash)
        if not recorded.fake:
            return recorded.result
        try:
            return awaited(function_named(recorded.fake)(**arguments))
        except NotDone:
            raise
        except Exception as error:
            self._gap("fake", name, error_text(error))

    def preview(self, name: str, /, **arguments: Any) -> Any:
        recorded = self._find(name, arguments, ("preview",))
        if recorded and recorded.preview:
            return recorded.preview.preview()
        # A call that is bound to be refused needs no preview.
        if (refused := self._find(name, arguments, ("error",))) is not None:
            raise NotDone(refused.error)
        if not (self.real_reads and (real := _tool(name).preview)):
            self._gap("no_preview", name, _stored(name, arguments))
        return real(**arguments)

    def reconcile(self, name: str, /, **arguments: Any) -> NoReturn:
        raise LookupError("An eval looks nothing up. The case's review says what happened.")

    def recall(self, replay: Replay, step: Step, what: str, asked: Any) -> None:
        for kind, values in self.case.values.items():
            if what == f"{kind}()" and self._given[kind] < len(values):
                step.add("value.recorded", {"kind": kind, "value": values[self._given[kind]]})
                self._given[kind] += 1

    def answer(self, question: Question) -> Reply:
        self.gaps.append(Failure("no_model", detail=detail(question.instruction)))
        raise ProviderError("No model was named.")

    def _find(
        self, name: str, arguments: dict[str, Any], gives: tuple[str, ...]
    ) -> Recorded | None:
        """Of those that fit, the ones that name the most arguments: in turn, the last for good."""
        stored = _stored(name, arguments)
        giving = (each for each in self.case.tools.get(name, ()) if any(map(each.says, gives)))
        fitting = [each for each in giving if matches(each.arguments, stored)]
        if not fitting:
            return None
        most = max(len(each.arguments) for each in fitting)
        closest = [each for each in fitting if len(each.arguments) == most]
        turn = (gives, id(closest[0]))
        self._given[turn] += 1
        return closest[min(self._given[turn], len(closest)) - 1]

    def _gap(self, kind: str, name: str, about: Any) -> NoReturn:
        """It is noted apart from the run, so a flow that catches the error still fails."""
        self.gaps.append(Failure(kind, name, detail=detail(about)))
        raise NotDone(f"The case has nothing for this call of {name}.")


def _tool(name: str) -> Tool[..., Any]:
    return cast(Tool[..., Any], catalog.tools[name])


def _stored(name: str, arguments: dict[str, Any]) -> dict[str, Json]:
    codecs = _tool(name).signature.codecs
    return {key: codecs[key].encode(value) for key, value in arguments.items()}
