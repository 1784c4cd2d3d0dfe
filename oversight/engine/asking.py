"""A decision point's step: through the gate, to the model, and back until the answer is valid."""

import time
from collections.abc import Callable
from contextvars import Context
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from approvals import control
from approvals.catalog import Arguments
from approvals.gate import gate
from approvals.gate.steps import Call, Step
from approvals.words import Effect
from audit.events import Event
from audit.values import Json, plain
from oversight.engine.answers import AnswerType, scripted_reply
from oversight.engine.codecs import Codec, limited
from oversight.engine.frames import Frame
from oversight.engine.guarding import ALL, CODE, GuardFailed, Guarding
from oversight.engine.in_place import call_in_place
from oversight.engine.replay import error_text, raise_if_refused
from oversight.engine.threads import Abandoned, Ended, attempt
from oversight.errors import ModelError, OverBudget
from oversight.guards import DECIDE, Point
from oversight.guidance import Guidance, version_of
from oversight.previews import stored_preview
from oversight.providers import models_named
from oversight.providers.base import Model, ProviderError, Question, Reply, Turn
from oversight.providers.prompts import RULES_VERSION
from oversight.providers.stand_in import StandIn

RETRIES = 4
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
    stand_in: Callable[..., Any] | None
    guidance: tuple[Guidance, ...] = ()
    model: str | None = None
    retries: int = RETRIES


class DecisionPoint:
    def __init__(self, frame: Frame, step: Step, asked: Asked, for_guard: bool = False) -> None:
        self.frame, self.replay, self.step = frame, frame.replay, step
        self.asked, self.answer, self.for_guard = asked, asked.answer, for_guard

    def outcome(self) -> Any:
        while True:
            last = self.step.last
            if last and last.type == "model.answered":
                return self._result(last.body)
            if last and last.type == "model.failed":
                raise (OverBudget if last.body.get("budget") else ModelError)(last.body["error"])
            if last:
                raise_if_refused(last)
            try:
                if self.frame.may_advance(self.step):
                    self._ask()
            except GuardFailed as failure:
                self.replay.block(str(failure))

    def _result(self, body: dict[str, Json]) -> Any:
        return self.replay.decode(self.step, self.answer.codec, body["value"])

    def _models(self) -> list[Model]:
        around, rules = self.replay.surroundings, self.asked.stand_in
        candidate = "" if self.for_guard else self.replay.model  # A guard is not on trial.
        names = self.asked.model or candidate or self.frame.model or around.default_model
        if rules and (around.prefer_stand_ins or not (around.model or names)):
            return [StandIn(getattr(rules, "__name__", "rules"), partial(self._stand_in, rules))]
        return [around.model] if around.model else models_named(names) if names else []

    def _usable(self, models: list[Model]) -> list[Model]:
        """A fallback that policy bars is passed over. If it bars them all, the gate says so."""
        if len(models) == 1:
            return models
        # Not as remembered: under a newer policy the gate would deny a run that can go on.
        allowed = gate.read(self.step, control.current).policy.bounds(self.frame.flows).providers
        return [each for each in models if allowed is None or each.provider in allowed] or models

    def _stand_in(self, rules: Callable[..., Any], question: Question) -> Reply:
        return scripted_reply(question, rules(self._given()))

    def _fail(self, error: str, **more: Json) -> None:
        self.step.add("model.failed", {"error": error, **more})

    def _guarding(self, point: Point) -> Guarding:
        # A guard's own question passes the guards that are plain code, such as a redaction.
        return Guarding(self.frame, self.step.key, point, DECIDE, CODE if self.for_guard else ALL)

    def _ask(self) -> None:
        """One attempt, recorded before and after."""
        if used_up := self._exhausted():
            self._fail(f"The agent has used up its budget of {used_up}.", budget=True)
        elif models := self._models():
            usable = self._usable(models)
            model = usable[len(self._errors("provider")) % len(usable)]
            instead = {} if model is models[0] else {"fallback_for": _name(models[0])}
            self._attempt(self.replay.surroundings.double(model), instead, len(usable))
        else:
            self._fail(NO_MODEL)

    def _attempt(self, model: Model, instead: dict[str, Json], models: int) -> None:
        tokens = min(FIRST_TOKENS * 2 ** len(self._errors("truncated")), MAX_TOKENS)
        room, seconds = self._allowance(tokens, TIMEOUT)
        name = _name(model)
        request: dict[str, Json] = self._request() | instead | {"max_tokens": room}
        call = _as_call(self.asked, name, request.get("guidance", []))
        guards = cache(lambda: self._guarding("before").before(call, dict, _rewritten))
        if gate.admit_model(self.step, call, request, name, guards).type != "model.intent":
            return
        question, began = self._question(room, name), time.perf_counter()

        def record(ended: Ended) -> None:
            took = round((time.perf_counter() - began) * 1000)
            body = {"ms": took, "attempt": len(self._intents())}
            if ended.error:
                self._no_reply(ended.error, body, models)
            else:
                self._replied(ended.value, body)

        if seconds < TIMEOUT:  # A budget is meant to run out, and the flow then goes on at once.
            record(attempt(partial(model.answer, question), seconds))
        else:
            call_in_place(self.replay, partial(model.answer, question), seconds, record)

    def _exhausted(self) -> str:
        """The part of a budget that is used up. A lone decision point has none."""
        return ""

    def _allowance(self, tokens: int, seconds: float) -> tuple[int, float]:
        return tokens, seconds

    def _guidance(self) -> list[Guidance]:
        # A guard's question is not the flow's, and the flow's guidance must not sway it.
        return [*dict.fromkeys((*self.frame.guidance * (not self.for_guard), *self.asked.guidance))]

    def _request(self) -> dict[str, Json]:
        request: dict[str, Json] = {"instruction": self.asked.instruction}
        if not self._intents():
            request |= {"output": self.answer.name, "schema": self.answer.schema}
        if guidance := self._guidance():
            known = self.step.journal.history.guidance  # A run stores each text once.
            request["guidance"] = [
                each._asdict() | ({"text": None} if each.version in known else {})
                for each in guidance
            ]
        return request

    def _question(self, room: int, model: str) -> Question:
        said = (self.asked.instruction, self._sent(), self.answer.schema, room, self._corrections())
        return Question(*said, tuple(each.text for each in self._guidance()))

    def _sent(self) -> Json:
        return next(e.body["data"] for e in reversed(self._intents()) if "data" in e.body)

    def _given(self) -> Any:
        """The flow's own object, unless a guard has rewritten it."""
        return self.asked.data if self._sent() == self.asked.stored else self._sent()

    def _intents(self) -> list[Event]:
        return self.step.all("model.intent")

    def _errors(self, *causes: str) -> list[Event]:
        return [error for error in self.step.all("model.error") if error.body["cause"] in causes]

    def _corrections(self) -> tuple[Turn, ...]:
        # Thinking blocks are signed for one prompt and model, and a deploy may have changed either.
        prompts = {
            (e.body["instruction"], *map(e.entry["versions"].get, ("model", "guidance")))
            for e in self._intents()
        }
        same = len(prompts) == sum("data" in intent.body for intent in self._intents()) == 1
        wrong = [each.body for each in self._errors("invalid")]
        same = same and all(body.get("rules") == RULES_VERSION for body in wrong)
        return tuple(Turn(w["reply"], w["error"], w["blocks"] if same else []) for w in wrong)

    def _no_reply(self, error: BaseException, body: dict[str, Json], models: int) -> None:
        if isinstance(error, Abandoned):
            error = ProviderError(str(error), transient=True)
        if not isinstance(error, ProviderError):
            error = ProviderError(error_text(error))
        body |= {"error": str(error), "cause": "provider", "request_id": error.request_id}
        body["transient"] = error.transient
        self.step.add("model.error", body)
        outages, untried = divmod(len(self._errors("provider")), models)
        # A fallback that cannot serve at all does not end the wait for a model that is only down.
        waiting = any(
            each.body.get("transient") for each in self._errors("provider")[-(untried or models) :]
        )
        if not waiting or outages >= MAX_OUTAGES:
            self._fail(str(error))
        elif not untried and not self._exhausted():
            self.frame.back_off(outages + 1, min(error.retry_after or 0, MAX_RETRY_AFTER))

    def _replied(self, reply: Reply, body: dict[str, Json]) -> None:
        body |= {"reply": reply.text, "model": reply.model, "request_id": reply.request_id}
        body |= {"tokens": reply.tokens, "cost": reply.cost}
        if reply.ending != "complete":
            fault = (str(reply.ending), reply.detail or f"The reply was {reply.ending}.")
        elif (found := self._complete(reply, body.copy())) is None:
            return
        else:
            fault = found
        (cause, error), attempts = fault, self.asked.retries + 1
        body |= {"cause": cause, "error": error, "blocks": reply.blocks, "rules": RULES_VERSION}
        self.step.add("model.error", body, cost=reply.cost or None)
        if cause in ("refused", "check"):
            self._fail(error)
        elif len(self._errors("invalid", "truncated", "unusable")) >= attempts:
            self._fail(f"No valid answer in {attempts} attempts. The last: {error}")

    def _complete(self, reply: Reply, body: dict[str, Json]) -> tuple[str, str] | None:
        """Records the answer, or returns the cause and the words of what is wrong with it."""
        try:
            value = self._checked(reply.text)
        except ValueError as objection:
            return "invalid", str(objection)
        except Exception as crash:
            return "check", f"The check failed. {error_text(crash)}"
        self._answered(value, body, self.answer.codec)
        return None

    def _answered(self, stored: Json, body: dict[str, Json], codec: Codec) -> None:
        cost, guarding = body["cost"] or None, self._guarding("after")
        if guarding.guards:
            blank = {"reply": "", "blocks": []}  # The reply holds what a guard took out.
            unseen = body | blank | {"cause": "guard"}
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
            body = body | {"guards": checked.notes} | ({} if value == stored else blank)
            stored = value
        self.step.add("model.answered", body | {"value": stored}, cost=cost)

    def _checked(self, text: str, as_text: bool = False) -> Json:
        stored = text if as_text else self.answer.parse(text)
        value = self.answer.codec.decode(stored)
        # Outside the run: a replay skips the check, so it must not take steps of its own.
        verdict = Context().run(check, value) if (check := self.asked.check) else None
        if objection := objection_of(verdict):
            raise ValueError(objection)
        return stored


def objection_of(verdict: bool | str | None) -> str:
    """What a check's answer holds against a value. Empty if it passes."""
    if verdict is False:
        return "The answer did not pass its check."
    return verdict if isinstance(verdict, str) else ""


def _name(model: Model) -> str:
    return f"{model.provider}:{model.name}"


def _as_call(asked: Asked, model: str, guidance: list[dict[str, Json]]) -> Call:
    """A request to a model, in the form in which guards and reviewers see a call."""
    arguments = {"instruction": asked.instruction, "data": asked.stored}
    versions = {"guidance": version_of(each["version"] for each in guidance)} if guidance else {}
    final = Arguments(arguments, arguments)
    return Call(DECIDE, Effect.READ, final, "", True, preview=_sending(model), notes=versions)


@lru_cache
def _sending(model: str) -> dict[str, Json]:
    return stored_preview(f"Sends this data to the model {model}")


def _rewritten(call: Call, changes: dict[str, Any]) -> Call:
    if changes.keys() != {"data"}:
        raise ValueError("before a model call, only data= can be rewritten")
    arguments = call.arguments.stored | limited(plain(changes))
    return replace(call, arguments=Arguments(arguments, arguments))
