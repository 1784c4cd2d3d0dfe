"""`decide`: the only place where a model has a say."""

import time
from collections.abc import Callable
from contextvars import Context
from typing import Any, TypeVar, overload

from approvals.gate import gate
from audit.events import Event
from audit.values import Json, plain
from oversight.engine.answers import AnswerType, answer_type
from oversight.engine.codecs import limited
from oversight.engine.replay import Frame, current, error_text
from oversight.engine.threads import Abandoned, attempt
from oversight.errors import ModelError
from oversight.providers import model_named
from oversight.providers.base import Correction, Model, ProviderError, Question, Reply
from oversight.providers.stand_in import StandIn

T = TypeVar("T")
Check = Callable[[T], bool | str | None]

MAX_ATTEMPTS = 5
MAX_OUTAGES = 8
MAX_RETRY_AFTER = 3600
FIRST_TOKENS, MAX_TOKENS = 4096, 32_768
TIMEOUT = 620  # Just above the providers' own limit, whose error says more.
NO_MODEL = "No model is named. Set OVERSIGHT_MODEL, or give the flow a model=."


@overload
def decide(
    output: type[T],
    instruction: str,
    *,
    data: Any = None,
    check: Check[T] | None = None,
    stand_in: Callable[[Any], T] | None = None,
) -> T: ...
@overload
def decide(
    output: Any,
    instruction: str,
    *,
    data: Any = None,
    check: Check[Any] | None = None,
    stand_in: Callable[[Any], Any] | None = None,
) -> Any: ...
def decide(
    output: Any,
    instruction: str,
    *,
    data: Any = None,
    check: Check[Any] | None = None,
    stand_in: Callable[[Any], Any] | None = None,
) -> Any:
    """Asks the model for a value of type `output`. Raises `ModelError` if it gives none.

    Anything that someone else wrote belongs in `data`, never in the instruction. `check` objects
    by returning text or False, or by raising `ValueError`. `stand_in(data)` answers in place of
    a model when none is named.
    """
    frame, answer = current("decide()"), answer_type(output)
    point = DecisionPoint(frame, answer, instruction, limited(plain(data)), check)
    while True:
        last = point.step.last
        if last and last.type == "model.answered":
            return frame.replay.decode(point.step, answer.codec, last.body["value"])
        if last and last.type == "model.failed":
            raise ModelError(last.body["error"])
        frame.replay.go_live()
        if model := _model(frame, _stand_in(stand_in, data, answer)):
            point.ask(model)
        else:
            point.fail(NO_MODEL)


def _model(frame: Frame, stand_in: Model | None) -> Model | None:
    around = frame.replay.surroundings
    if stand_in and around.prefer_stand_ins:
        return stand_in
    name = frame.model or around.default_model
    return around.model or (model_named(name) if name else stand_in)


def _stand_in(rules: Callable[[Any], Any] | None, data: Any, answer: AnswerType) -> Model | None:
    if rules is None:
        return None
    return StandIn(getattr(rules, "__name__", "rules"), lambda: answer.as_reply(rules(data)))


class DecisionPoint:
    def __init__(
        self,
        frame: Frame,
        answer: AnswerType,
        instruction: str,
        data: Json,
        check: Check[Any] | None,
    ) -> None:
        self.replay, self.answer, self.check = frame.replay, answer, check
        self.instruction, self.data = instruction, data
        # The instruction is left out, so that rewording it strands no run.
        self.step = frame.step(f"a decision of type {answer.name}", data)

    def fail(self, error: str) -> None:
        self.step.add("model.failed", {"error": error})

    def ask(self, model: Model) -> None:
        """One attempt, recorded before and after."""
        question = self._question(model)
        gate.admit_model(self.step, self._request(question), model.provider, model.name)
        began = time.perf_counter()
        reply, error = attempt(lambda: model.answer(question), TIMEOUT)
        body = {"ms": round((time.perf_counter() - began) * 1000), "attempt": len(self._intents())}
        if error:
            self._no_reply(error, body)
        else:
            self._replied(reply, body)

    def _intents(self) -> list[Event]:
        return self.step.all("model.intent")

    def _errors(self, *causes: str) -> list[Event]:
        return [error for error in self.step.all("model.error") if error.body["cause"] in causes]

    def _question(self, model: Model) -> Question:
        # Thinking blocks are signed for one prompt and model, and a deploy may have changed either.
        asked = (self.instruction, f"{model.provider}:{model.name}")
        same = all(
            (i.body["instruction"], i.entry["versions"]["model"]) == asked for i in self._intents()
        )
        corrections = tuple(
            Correction(
                wrong.body["reply"], wrong.body["error"], wrong.body["blocks"] if same else []
            )
            for wrong in self._errors("invalid")
        )
        room = min(FIRST_TOKENS * 2 ** len(self._errors("truncated")), MAX_TOKENS)
        return Question(self.instruction, self.data, self.answer.schema, room, corrections)

    def _request(self, question: Question) -> dict[str, Json]:
        request = {"instruction": self.instruction, "max_tokens": question.max_tokens}
        if self._intents():
            return request
        return request | {"output": self.answer.name, "schema": question.schema, "data": self.data}

    def _no_reply(self, error: BaseException, body: dict[str, Json]) -> None:
        if isinstance(error, Abandoned):
            error = ProviderError(str(error), transient=True)
        if not isinstance(error, ProviderError):
            error = ProviderError(error_text(error))
        body |= {"error": str(error), "cause": "provider", "request_id": error.request_id}
        self.step.add("model.error", body)
        outages = len(self._errors("provider"))
        if error.transient and outages < MAX_OUTAGES:
            self.replay.back_off(outages + 1, min(error.retry_after or 0, MAX_RETRY_AFTER))
        self.fail(str(error))

    def _replied(self, reply: Reply, body: dict[str, Json]) -> None:
        body |= {"reply": reply.text, "model": reply.model, "request_id": reply.request_id}
        body |= {"tokens": reply.tokens, "cost": reply.cost}
        cost = reply.cost or None
        cause, error = str(reply.ending), reply.detail or f"The reply was {reply.ending}."
        if reply.ending == "complete":
            try:
                value = self._checked(reply.text)
            except ValueError as objection:
                cause, error = "invalid", str(objection)
            except Exception as crash:
                cause, error = "check", f"The check failed. {error_text(crash)}"
            else:
                self.step.add("model.answered", body | {"value": value}, cost=cost)
                return
        body |= {"cause": cause, "error": error, "blocks": reply.blocks}
        self.step.add("model.error", body, cost=cost)
        if cause in ("refused", "check"):
            self.fail(error)
        elif len(self._errors("invalid", "truncated", "unusable")) >= MAX_ATTEMPTS:
            self.fail(f"No valid answer in {MAX_ATTEMPTS} attempts. The last: {error}")

    def _checked(self, text: str) -> Json:
        stored = self.answer.parse(text)
        value = self.answer.codec.decode(stored)
        # Outside the run: a replay skips the check, so it must not take steps of its own.
        verdict = Context().run(self.check, value) if self.check else None
        if verdict is False or (isinstance(verdict, str) and verdict):
            raise ValueError(verdict or "The answer did not pass its check.")
        return stored
