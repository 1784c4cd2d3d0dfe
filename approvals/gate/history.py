"""What a run's events add up to. The same fold serves a replay and a live run."""

from collections.abc import Iterable
from typing import Any

from approvals.checkpoints.requests import is_attempt
from approvals.gate.contract import Contract
from approvals.words import Kind
from audit.events import Event

# Millionths of a dollar for any token. Dear, so that a ceiling errs on the side of stopping.
UNKNOWN_PRICE = 25
_CLOSINGS = {f"checkpoint.{how}" for how in ("decided", "answered", "expired", "withdrawn")}


def spend_of(body: dict[str, Any]) -> int:
    if "tokens" not in body:
        return 0
    estimate: int = sum(body["tokens"].values()) * UNKNOWN_PRICE
    return estimate if body["cost"] is None else int(body["cost"])


class History:
    def __init__(self, events: Iterable[Event]) -> None:
        self.steps: dict[str, list[Event]] = {}
        self.requests: dict[str, Event] = {}  # `checkpoint.opened` by checkpoint.
        self.pending: dict[str, Event] = {}  # Those of them that nothing has closed.
        self.signals: dict[str, list[Event]] = {}  # Those that no wait has taken, by name.
        self.guidance: set[str] = set()  # The versions whose text is on record.
        self.contract = Contract()
        self.named: Event | None = None
        self.returned: dict[str, list[Event]] = {}  # The intents that took effect, by tool.
        self.retries = 0
        self.void: set[str] = set()  # The checkpoints from before a restore.
        # After a restore: the steps that have since been found not to have happened.
        self.cleared: set[str] | None = None
        self.cost = 0
        self.spend = 0  # The cost, with an estimate wherever the price is unknown.
        self.whole = True  # False if a body is missing, so that the run cannot be replayed.
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        entry = event.entry
        if "cost" in entry:
            self.cost += entry["cost"]
        if event.erased or not self.whole:
            self.whole = False
            return
        if "tokens" in event.body:
            self.spend += spend_of(event.body)
        if not (key := entry.get("step")):
            self._follow_run(event)
        elif event.type != "step.late":  # That is evidence for people; the run never acts on it.
            self.steps.setdefault(key, []).append(event)
            self._follow_step(key, event)
            self._follow_waits(event)

    def _follow_run(self, event: Event) -> None:
        if event.type == "run.retried":
            self.retries += 1
        elif event.type == "run.named":
            self.named = event
        elif event.type == "run.restored":
            self.void, self.cleared = {*self.requests}, set()
        elif event.type == "signal.sent":
            self.signals.setdefault(event.body["name"], []).append(event)

    def _follow_waits(self, event: Event) -> None:
        if event.type == "checkpoint.opened":
            self.pending[event.entry["checkpoint"]] = event
        elif event.type in _CLOSINGS:
            self.pending.pop(event.entry["checkpoint"], None)
        elif event.type == "model.intent":
            self.guidance.update(g["version"] for g in event.body.get("guidance", ()) if g["text"])
        elif "sent" in event.body:
            name, seq = event.body["signal"], event.body["sent"]
            self.signals[name] = [e for e in self.signals.get(name, ()) if e.entry["seq"] != seq]

    def _follow_step(self, key: str, event: Event) -> None:
        if event.type == "checkpoint.opened":
            self.requests[event.entry["checkpoint"]] = event
            if event.body.get("plan_step") is not None:
                self.contract.asked_under[key] = event.body["plan_step"]
        elif event.type == "tool.intent" and event.body.get("plan_step") is not None:
            self.contract.draw(key, event.body["plan_step"])
        elif event.type == "tool.result" or event.verdict == "happened":
            intent = next(filter(is_attempt, reversed(self.steps[key])))
            if intent.type != "tool.intent" and intent.body["plan_step"] is not None:
                self.contract.draw(key, intent.body["plan_step"])
            self.contract.finish(key)
            self.returned.setdefault(intent.entry["tool"].casefold(), []).append(intent)
        elif event.verdict == "not_happened" and self.cleared is not None:
            self.cleared.add(key)
        elif event.type in ("checkpoint.decided", "checkpoint.expired"):
            opened = self.requests[event.entry["checkpoint"]]
            if opened.entry["kind"] == Kind.PLAN:
                self.contract.close_plan(opened, event)
            elif event.verdict == "reject" and opened.body.get("plan_step") is not None:
                clause = self.contract.draw(key, opened.body["plan_step"])
                values = opened.body["arguments"] | opened.body["numbers"]
                clause.rejections.append((values, event.body["reason"]))
                self.contract.finish(key)
