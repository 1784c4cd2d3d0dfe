"""A tool's step: through the gate, into the tool, and out of whatever went wrong."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from approvals.catalog import Arguments
from approvals.gate import gate
from approvals.gate.steps import Call, Preview
from approvals.words import Effect, Status
from audit.errors import Invalid
from audit.events import Event
from audit.values import Json, canonical
from oversight.engine.replay import Frame, error_text, raise_if_refused
from oversight.engine.threads import Abandoned, Ended, attempt
from oversight.errors import NotDone, ToolError
from oversight.previews import stored_preview

if TYPE_CHECKING:
    from oversight.tools import Tool

running_key: ContextVar[str] = ContextVar("idempotency_key")


class ToolStep:
    """Looks at the step's last event and adds the next, until one of them ends the step."""

    def __init__(self, frame: Frame, tool: "Tool[..., Any]", proposed: dict[str, Any]) -> None:
        self.frame, self.replay, self.tool, self.proposed = frame, frame.replay, tool, proposed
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
            self.replay.go_live()
            self._advance(last)

    def _result(self, last: Event) -> Any:
        if "result" not in last.body:
            self.replay.block(
                f"{self.tool.name} ran, but its result cannot be stored: {last.body['error']}"
            )
        ran = self.step.all("tool.intent")[-1].body["arguments"]
        self.replay.last_call = lambda: self.tool.signature.decode(ran)
        return self.replay.decode(self.step, self.tool.signature.result, last.body["result"])

    def _advance(self, last: Event | None) -> None:
        if last is None:
            self._enter()
        elif last.type in ("checkpoint.opened", "checkpoint.voted"):
            self.replay.pause(Status.WAITING)
        elif last.type == "tool.intent":
            error = "The worker stopped before it recorded an outcome."
            self.step.add("tool.error", {"error": error, "cause": "crash"})
        elif last.type == "tool.error" and last.body["cause"] != "preview":
            self._after_error(last)
        else:
            self._enter()

    def _enter(self) -> None:
        if self.tool not in self.frame.flow.tools:
            gate.deny_out_of_reach(self.step, {"tool": self.tool.name, "arguments": self.proposed})
        elif call := self._call():
            admitted = gate.admit_tool(self.step, call)
            if admitted.type == "tool.intent":
                self._run(call)

    def _call(self) -> Call | None:
        # Once arguments are on record, those count: a default may differ each time, and a
        # reviewer may have edited them.
        recorded = (
            e.body["arguments"] for e in reversed(self.step.events) if "arguments" in e.body
        )
        given = next(recorded, None)
        try:
            arguments = self.tool.final_arguments(self.proposed if given is None else given)
        except Invalid as error:
            if given is not None:
                self.replay.block(
                    f"The recorded arguments of {self.tool.name} no longer fit: {error}"
                )
            self._fail(f"Invalid arguments for {self.tool.name}: {error}")
            return None
        earlier = self.step.open_intent()
        if earlier and earlier.body["arguments"] != arguments.stored:
            self.replay.block(f"The parameters of {self.tool.name} changed between two attempts.")
        # A first attempt may have changed what a fresh preview would say.
        previews = Ended((earlier.body["preview"], None)) if earlier else self._previews(arguments)
        if previews.error:
            self._preview_failed(previews.error)
            return None
        place = [self.step.journal.run_id, self.step.key, arguments.stored]
        return Call(
            self.tool.name,
            self.tool.effect,
            arguments,
            sha256(canonical(place)).hexdigest()[:32],
            self.tool.repeatable,
            self.tool.editable,
            self.frame.plan_first,
            *previews.value,
        )

    def _previews(self, arguments: Arguments) -> Ended:
        describe = self.tool.preview
        if describe is None:
            return Ended((None, None))
        approval = self.step.approval()
        unedited = (
            approval[0].body["arguments"] if approval and "arguments" in approval[1].body else None
        )

        def preview(stored: dict[str, Json]) -> Preview:
            return stored_preview(describe(**self.tool.signature.decode(stored)))

        return attempt(
            lambda: (preview(arguments.stored), unedited and preview(unedited)), self.tool.timeout
        )

    def _preview_failed(self, error: BaseException) -> None:
        if isinstance(error, NotDone):
            self._fail(str(error), not_done=True)
            return
        text = f"The preview failed. {error_text(error)}"
        self.step.add("tool.error", {"error": text, "cause": "preview"})
        self._retry_or(lambda: self._fail(text))

    def _run(self, call: Call) -> None:
        function = self.replay.surroundings.tools.get(self.tool.name, self.tool.function)
        began = time.perf_counter()
        ended = self._attempt(
            function,
            call.arguments.stored,
            call.key,
            lambda ended: self.step.journal.keep_late(self._ending(ended, began)),
        )
        ending = self._ending(ended, began)
        self.step.journal.add(ending)
        if ending.type == "tool.error" and self.tool.repeatable:
            self._retry_or(lambda: None)

    def _attempt(
        self,
        function: Callable[..., Any],
        arguments: dict[str, Json],
        key: str,
        late: Callable[[Ended], None] | None = None,
    ) -> Ended:
        def call() -> Any:
            running_key.set(key)
            return function(**self.tool.signature.decode(arguments))

        return attempt(call, self.tool.timeout, late)

    def _ending(self, ended: Ended, began: float) -> Event:
        took = {"ms": round((time.perf_counter() - began) * 1000)}
        if isinstance(ended.error, NotDone):
            return self.step.event(
                "tool.failed", {"error": str(ended.error), "not_done": True} | took
            )
        if ended.error:
            cause = "timeout" if isinstance(ended.error, Abandoned) else "exception"
            return self.step.event(
                "tool.error", {"error": error_text(ended.error), "cause": cause} | took
            )
        try:
            body = {"result": self.tool.signature.result.encode(ended.value)}
        except Exception as error:
            body = {"error": error_text(error)}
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
        ended = self._attempt(self.tool.reconcile, intent.body["arguments"], intent.body["key"])
        if isinstance(ended.error, NotDone):
            if error.body["cause"] != "exception":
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
        self.step.add("tool.reconciled", {"result": result}, verdict="happened")
        return None

    def _failures(self) -> int:
        """A crash is not the tool's fault; the limit on lost leases bounds those."""
        return sum(error.body["cause"] != "crash" for error in self.step.all("tool.error"))

    def _may_retry(self) -> bool:
        return self._failures() <= self.tool.retries

    def _retry_or(self, give_up: Callable[[], None]) -> None:
        if self._may_retry():
            self.replay.back_off(self._failures())
        give_up()

    def _fail(self, error: str, not_done: bool = False) -> None:
        self.step.add("tool.failed", {"error": error, "not_done": not_done})
