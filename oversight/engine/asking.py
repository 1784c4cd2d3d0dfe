"""A decision point's step: through the gate, to the model, and back until the answer is valid."""

import time
from collections.abc import Callable
from contextvars import Context
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from approvals.catalog import Arguments
from approvals.gate import gate
from approvals.gate.steps import Call, Step
from approvals.words import Effect
from audit.events import Event
from audit.values import Json, plain
from oversight.engine.answers import AnswerType
from oversight.engine.codecs import limited
from oversight.engine.guarding import ALL, CODE, GuardFailed, Guarding
from oversight.engine.replay import Frame, error_text, raise_if_refused
from oversight.engine.threads import Abandoned, attempt
from oversight.errors import ModelError
from oversight.guards import DECIDE, Point
from oversight.previews import stored_preview
from oversight.providers import model_named
from oversight.providers.base import Correction, Model, ProviderError, Question, Reply
from oversight.providers.stand_in import StandIn

MAX_ATTEMPTS = 5
MAX_OUTAGES = 8
MAX_RETRY_AFTER = 3600
FIRST_TOKENS, MAX_TOKENS = 4096, 32_768
TIMEOUT = 620  # Just above the providers' own limit, whose error says more.
NO_MODEL = "No model is named. Set OVERSIGHT_MODEL, or give the flow a model=."


class Asked(NamedTuple):
    answer: AnswerType
    instruction: str
    data: Any
    stored: Json  # The data as it is logged and sent.
    check: Callable[[Any], bool | str | None] | None
    stand_in: Callable[[Any], Any] | None


class DecisionPoint:
    def __init__(self, frame: Frame, step: Step, asked: Asked, for_guard: bool = False) -> None:
        self.frame, self.replay, self.step = frame, frame.replay, step
        self.asked, self.answer, self.for_guard = asked, asked.answer, for_guard

    def outcome(self) -> Any:
        while True:
            last = self.step.last
            if last and last.type == "model.answered":
                return self.replay.decode(self.step, self.answer.codec, last.body["value"])
            if last and last.type == "model.failed":
                raise ModelError(last.body["error"])
            if last:
                raise_if_refused(last)
            self.replay.go_live()
            self.replay.wait_if_asked(last)
            try:
                self._ask()
            except GuardFailed as failure:
                self.replay.block(str(failure))

    def _model(self) -> Model | None:
        around, rules = self.replay.surroundings, self.asked.stand_in
        name = self.frame.model or around.default_model
        if rules and (around.prefer_stand_ins or not (around.model or name)):
            return StandIn(
                getattr(rules, "__name__", "rules"),
                lambda: self.answer.as_reply(rules(self._given())),
            )
        return around.model or (model_named(name) if name else None)

    def _fail(self, error: str) -> None:
        self.step.add("model.failed", {"error": error})

    def _guarding(self, point: Point) -> Guarding:
        # A guard's own question passes the guards that are plain code, such as a redaction.
        return Guarding(self.frame, self.step.key, point, DECIDE, CODE if self.for_guard else ALL)

    def _ask(self) -> None:
        """One attempt, recorded before and after."""
        if (model := self._model()) is None:
            self._fail(NO_MODEL)
            return
        model = self.replay.surroundings.double(model)
        name = f"{model.provider}:{model.name}"
        room = min(FIRST_TOKENS * 2 ** len(self._errors("truncated")), MAX_TOKENS)
        request = {"instruction": self.asked.instruction, "max_tokens": room}
        if not self._intents():
            request |= {"output": self.answer.name, "schema": self.answer.schema}
        call = _as_call(self.asked, name)
        guards = cache(lambda: self._guarding("before").before(call, dict, _rewritten))
        if gate.admit_model(self.step, call, request, name, guards).type != "model.intent":
            return
        question = Question(
            self.asked.instruction, self._sent(), self.answer.schema, room, self._corrections()
        )
        began = time.perf_counter()
        reply, error = attempt(lambda: model.answer(question), TIMEOUT)
        body = {"ms": round((time.perf_counter() - began) * 1000), "attempt": len(self._intents())}
        if error:
            self._no_reply(error, body)
        else:
            self._replied(reply, body)

    def _sent(self) -> Json:
        return next(e.body["data"] for e in reversed(self._intents()) if "data" in e.body)

    def _given(self) -> Any:
        """The flow's own object, unless a guard has rewritten it."""
        return self.asked.data if self._sent() == self.asked.stored else self._sent()

    def _intents(self) -> list[Event]:
        return self.step.all("model.intent")

    def _errors(self, *causes: str) -> list[Event]:
        return [error for error in self.step.all("model.error") if error.body["cause"] in causes]

    def _corrections(self) -> tuple[Correction, ...]:
        # Thinking blocks are signed for one prompt and model, and a deploy may have changed either.
        prompts = {(e.body["instruction"], e.entry["versions"]["model"]) for e in self._intents()}
        same = len(prompts) == sum("data" in intent.body for intent in self._intents()) == 1
        return tuple(
            Correction(
                wrong.body["reply"], wrong.body["error"], wrong.body["blocks"] if same else []
            )
            for wrong in self._errors("invalid")
        )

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
        self._fail(str(error))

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
                self._answered(value, body)
                return
        body |= {"cause": cause, "error": error, "blocks": reply.blocks}
        self.step.add("model.error", body, cost=cost)
        if cause in ("refused", "check"):
            self._fail(error)
        elif len(self._errors("invalid", "truncated", "unusable")) >= MAX_ATTEMPTS:
            self._fail(f"No valid answer in {MAX_ATTEMPTS} attempts. The last: {error}")

    def _answered(self, stored: Json, body: dict[str, Json]) -> None:
        codec, cost, guarding = self.answer.codec, body["cost"] or None, self._guarding("after")
        if guarding.guards:
            unseen = body | {
                "reply": "",
                "cause": "guard",
            }  # The reply holds what a guard took out.
            shown = {"instruction": self.asked.instruction, "data": self._sent()}
            try:
                checked = guarding.after(
                    shown, codec.decode(stored), lambda new: codec.validate(new, "result")
                )
            except GuardFailed as failure:
                self.step.add("model.error", unseen | {"error": str(failure)}, cost=cost)
                raise
            if checked.objection:
                self.step.add(
                    "model.error", unseen | {"error": checked.objection.reason}, cost=cost
                )
                gate.withhold(self.step, checked.objection, checked.notes)
                return
            value = codec.encode(checked.value)
            body = body | {"guards": checked.notes} | ({} if value == stored else {"reply": ""})
            stored = value
        self.step.add("model.answered", body | {"value": stored}, cost=cost)

    def _checked(self, text: str) -> Json:
        stored = self.answer.parse(text)
        value = self.answer.codec.decode(stored)
        # Outside the run: a replay skips the check, so it must not take steps of its own.
        verdict = Context().run(check, value) if (check := self.asked.check) else None
        if verdict is False or (isinstance(verdict, str) and verdict):
            raise ValueError(verdict or "The answer did not pass its check.")
        return stored


def _as_call(asked: Asked, model: str) -> Call:
    """A request to a model, in the form in which guards and reviewers see a call."""
    arguments = {"instruction": asked.instruction, "data": asked.stored}
    preview = stored_preview(f"Sends this data to the model {model}")
    return Call(DECIDE, Effect.READ, Arguments(arguments, arguments), "", True, preview=preview)


def _rewritten(call: Call, changes: dict[str, Any]) -> Call:
    if changes.keys() != {"data"}:
        raise ValueError("before a model call, only data= can be rewritten")
    arguments = call.arguments.stored | limited(plain(changes))
    return replace(call, arguments=Arguments(arguments, arguments))
