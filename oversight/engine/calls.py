"""A tool's step: through the gate, into the tool, and out of whatever went wrong."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from approvals.gate import gate
from approvals.gate.journal import Journal
from approvals.words import Effect
from audit.errors import Invalid
from audit.events import Event
from audit.values import Json
from oversight.engine.frames import Frame
from oversight.engine.guarding import ALL, CODE, MODELS, GuardFailed, Guarding
from oversight.engine.in_place import call_in_place
from oversight.engine.preparing import Preparation, PreviewFailed
from oversight.engine.replay import error_text, raise_if_refused
from oversight.engine.threads import Abandoned, Ended, attempt, awaited
from oversight.errors import NotDone, ToolError

if TYPE_CHECKING:
    from oversight.tools import Tool

UNSEEN = "(Left out, because no guard has seen it.)"
running_key: ContextVar[str] = ContextVar("idempotency_key")
running_in: ContextVar[Journal] = ContextVar("journal")  # For our own tools, to read.


class ToolStep:
    """Looks at the step's last event and adds the next, until one of them ends the step."""

    def __init__(
        self,
        frame: Frame,
        tool: "Tool[..., Any]",
        proposed: dict[str, Any],
        notes: dict[str, Json] | None = None,
    ) -> None:
        """`notes` say where the call came from, to reviewers and to rules."""
        self.frame, self.replay, self.tool, self.proposed = frame, frame.replay, tool, proposed
        self.notes = notes or {}
        self.step = frame.step(f"a call of {tool.name}", proposed, tool.name)

    def outcome(self) -> Any:
        while True:
            last = self.step.last
            if last and (last.type == "tool.result" or last.verdict == "happened"):
                return self._result(last)
            if last and last.type == "tool.failed":
                raise (NotDone if last.body["not_done"] else ToolError)(last.body["error"])
            if last:
                raise_if_refused(last)
            if self.frame.may_advance(self.step):
                self._advance(last)

    def _result(self, last: Event) -> Any:
        if "result" not in last.body:
            self.replay.block(f"{self.tool.name} ran, but {last.body['error']}")
        ran = self.step.last_attempt().body["arguments"]
        self.frame.branch.last_call = partial(self.tool.signature.decode, ran)
        value = self.replay.decode(self.step, self.tool.signature.result, last.body["result"])
        return self._checked_late(value, last) if self.replay.guarded else value

    def _checked_late(self, value: Any, last: Event) -> Any:
        """A guard that asks a model may have to wait, so it runs once the result is on record.
        So does every guard, for a result that a person has entered."""
        kinds = ALL if last.type == "checkpoint.decided" else MODELS
        guarding = Guarding(self.frame, self.step.key, "after", self.tool.name, kinds)
        codec = self.tool.signature.result
        ruled = guarding.on_record(self.frame.branch.last_call or dict, value, codec)
        if ruled and ruled.verdict == "deny" and self.tool.effect is not Effect.READ:
            self.replay.block(
                f"{self.tool.name} ran, but its result is withheld. {ruled.body['reason']}"
            )
        if ruled:
            raise_if_refused(ruled)
        redacted = ruled and "result" in ruled.body
        return (
            self.replay.decode(self.step, codec, ruled.body["result"])
            if ruled and redacted
            else value
        )

    def _advance(self, last: Event | None) -> None:
        if last and last.type == "tool.intent":
            error = "The worker stopped before it recorded an outcome."
            self.step.add("tool.error", {"error": error, "cause": "crash"})
        elif last and last.type == "tool.error" and last.body["cause"] != "preview":
            self._after_error(last)
        else:
            self._enter()

    def _enter(self) -> None:
        if self.tool not in self.frame.flow.tools:
            gate.deny_out_of_reach(self.step, {"tool": self.tool.name, "arguments": self.proposed})
            return
        gate.hold_if_halted(self.step)  # Before the preview, which may need what is down.
        self.replay.require_held()
        try:
            call, guards = Preparation(self.frame, self.step, self.tool, self.notes).call(
                self.proposed
            )
            admitted = gate.admit_tool(self.step, call, guards)
        except Invalid as error:
            if self.step.open_intent():
                self.replay.block(str(error))
            self._fail(f"Invalid arguments for {self.tool.name}: {error}")
        except PreviewFailed as failure:
            self._preview_failed(failure.error)
        except GuardFailed as failure:
            self.replay.block(str(failure))
        else:
            if admitted.type == "tool.intent":
                self._run(admitted)

    def _preview_failed(self, error: BaseException) -> None:
        if isinstance(error, NotDone):
            self._fail(str(error), not_done=True)
            return
        text = f"The preview failed. {error_text(error)}"
        self.step.add("tool.error", {"error": text, "cause": "preview"})
        self._retry_or(lambda: self._fail(text))

    def _run(self, intent: Event) -> None:
        function = self.replay.surroundings.tools.get(self.tool.name, self.tool.function)
        guarding = Guarding(self.frame, self.step.key, "after", self.tool.name, CODE)
        call, began = self._bound(function, intent), time.perf_counter()

        def record(ended: Ended) -> None:
            ending = self._ending(ended, began)
            if "result" in ending.body:
                self._record_result(ending, intent, guarding)
                return
            self.step.journal.add(ending)
            if ending.type == "tool.error" and self.tool.repeatable:
                self._retry_or(lambda: None)

        def keep_late(ended: Ended) -> None:
            late = self._ending(ended, began)
            if guarding.guards and "result" in late.body:
                late.body["result"] = UNSEEN
            self.step.journal.keep_late(late)

        call_in_place(self.replay, call, self.tool.timeout, record, keep_late)

    def _record_result(self, ending: Event, intent: Event, guarding: Guarding) -> None:
        """Only what the guards let through reaches the flow or the log."""
        if not guarding.guards:
            self.step.journal.add(ending)
            return
        signature, reads = self.tool.signature, self.tool.effect is Effect.READ
        stored = ending.body.pop("result")
        try:
            arguments = signature.decode(intent.body["arguments"])
            validate = partial(signature.result.validate, name="result")
            value, notes, objection = guarding.after(arguments, validate(stored), validate)
        except (GuardFailed, Invalid) as error:
            # A validator's message may quote what was to be redacted.
            failure = error if isinstance(error, GuardFailed) else "It does not fit its type."
            if reads:  # It can be read again when the run is retried.
                self.step.add("tool.error", {"error": str(failure), "cause": "crash"})
                self.replay.block(str(failure))
            ending.body["error"] = f"its result is withheld for good. {failure}"
        else:
            if objection and reads:
                gate.withhold(self.step, objection, notes)
                return
            # After a write, a denial that the flow could catch would pass for "it did not run".
            withheld = objection and {"error": f"its result is withheld. {objection.reason}"}
            ending.body |= {"guards": notes} | (
                withheld or {"result": signature.result.encode(value)}
            )
        self.step.journal.add(ending)

    def _bound(self, function: Callable[..., Any], intent: Event) -> Callable[[], Any]:
        def call() -> Any:
            running_key.set(intent.body["key"])
            running_in.set(self.step.journal)
            return awaited(function(**self.tool.signature.decode(intent.body["arguments"])))

        return call

    def _ending(self, ended: Ended, began: float) -> Event:
        took = {"ms": round((time.perf_counter() - began) * 1000)}
        if isinstance(ended.error, NotDone):
            body = {"error": str(ended.error)} | took
            attempts = sum(event.type == "tool.intent" for event in self.step.since_settled())
            # It speaks for this attempt, and not for an earlier one whose outcome is unknown.
            if attempts > 1 and self.tool.effect is not Effect.READ:
                return self.step.event("tool.error", body | {"cause": "not_done"})
            return self.step.event("tool.failed", body | {"not_done": True})
        if ended.error:
            cause = "timeout" if isinstance(ended.error, Abandoned) else "exception"
            return self.step.event(
                "tool.error", {"error": error_text(ended.error), "cause": cause} | took
            )
        try:
            body = {"result": self.tool.signature.result.encode_result(ended.value)}
        except Exception as error:
            body = {"error": f"its result cannot be stored: {error_text(error)}"}
        return self.step.event("tool.result", body | took)

    def _after_error(self, last: Event) -> None:
        intent = self.step.all("tool.intent")[-1]
        # Both must say so: a deploy may have changed the declaration since the attempt.
        if intent.body["repeatable"] and self.tool.repeatable and self._may_retry():
            self._enter()
        elif intent.entry["effect"] == self.tool.effect == Effect.READ:
            self._fail(last.body["error"])
        elif doubt := self._reconcile(intent, last):
            gate.raise_doubt(self.step, intent, doubt)

    def _reconcile(self, intent: Event, error: Event) -> str | None:
        """Records what the tool's `reconcile` finds, or returns what to tell a person."""
        cause: str = error.body["error"]
        if self.tool.reconcile is None:
            return cause
        look_up = self.replay.surroundings.reconciles.get(self.tool.name, self.tool.reconcile)
        ended = attempt(self._bound(look_up, intent), self.tool.timeout)
        if isinstance(ended.error, NotDone):
            if any(e.body.get("cause") in ("timeout", "crash") for e in self.step.since_settled()):
                return f"{cause} A lookup found no effect, but the call may still be on its way."
            self.step.add("tool.reconciled", {"reason": str(ended.error)}, verdict="not_happened")
            self._retry_or(lambda: self._fail(cause))
            return None
        if ended.error:
            return f"{cause} The lookup failed too. {error_text(ended.error)}"
        try:
            result = self.tool.stored_result(ended.value)
        except ValueError as misfit:
            return f"{cause} The lookup gave no usable answer: {misfit}"
        found = self.step.event("tool.reconciled", {"result": result}, verdict="happened")
        self._record_result(
            found, intent, Guarding(self.frame, self.step.key, "after", self.tool.name, CODE)
        )
        return None

    def _failures(self) -> int:
        """A crash is not the tool's fault; the limit on lost leases bounds those."""
        return sum(error.body["cause"] != "crash" for error in self.step.all("tool.error"))

    def _may_retry(self) -> bool:
        causes = [error.body["cause"] for error in self.step.all("tool.error")]
        return self._failures() <= self.tool.retries and causes[-1] != "not_done"

    def _retry_or(self, give_up: Callable[[], None]) -> None:
        if self._may_retry():
            self.frame.back_off(self._failures())
        else:
            give_up()

    def _fail(self, error: str, not_done: bool = False) -> None:
        self.step.add("tool.failed", {"error": error, "not_done": not_done})
