"""Unit-tests a flow on the real engine and gate, with no server, model or shared database."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from approvals import control
from approvals.checkpoints.decisions import Decision
from approvals.checkpoints.narrowing import StepChanges
from approvals.private import private_database
from audit.events import Event
from audit.values import Json, plain
from oversight import playing
from oversight.engine.answers import scripted_reply
from oversight.engine.replay import Surroundings
from oversight.flows import Flow
from oversight.providers.base import ProviderError, Question, Reply
from oversight.tools import Tool

__all__ = [
    "Simulation",
    "answer",
    "approve",
    "edit_plan",
    "edit_result",
    "expire",
    "happened",
    "not_happened",
    "reject",
    "send_back",
    "simulate",
]


def approve(**edits: Any) -> Decision:
    return Decision("approve", "", arguments=edits)


def reject(reason: str) -> Decision:
    return Decision("reject", "", reason)


def edit_plan(steps: StepChanges) -> Decision:
    return Decision("approve", "", steps=steps)


def edit_result(value: Any) -> Decision:
    return Decision("approve", "", result=plain(value))


def send_back(reason: str) -> Decision:
    return Decision("send_back", "", reason)


def answer(value: Any) -> Decision:
    return Decision("answer", "", result=plain(value))


def happened(result: Any = None) -> Decision:
    return Decision("happened", "", result=result)


def not_happened() -> Decision:
    return Decision("not_happened", "")


def expire() -> Decision:
    return Decision("expire", "")


class Ran(NamedTuple):
    tool: str
    arguments: dict[str, Json]


@dataclass(frozen=True)
class Simulation:
    status: str
    result: Any
    error: str | None
    calls: list[Ran]  # Each attempt at a tool, with its arguments as logged.
    checkpoints: list[dict[str, Json]]  # What each reviewer was shown, and its `kind`.
    events: list[Event] = field(repr=False)


def simulate(
    flow: Flow[..., Any],
    input: Mapping[str, Any] | None = None,
    *,
    answers: Iterable[Any] | None = None,
    reviews: Iterable[Decision] = (),
    tools: Mapping[Tool[..., Any], Callable[..., Any]] | None = None,
    policy: str = "rules: []",
    signals: Iterable[tuple[str, Any]] = (),
) -> Simulation:
    """Runs the flow until it ends, or waits at a checkpoint for which no review is left.

    `answers` are the model's, in order; without them, only stand-ins answer. Tools really run
    unless `tools` replaces them. Waits take no time. A script that is too short or too long
    fails the test.
    """
    model = _Script(answers)
    fakes = {tool.name: fake for tool, fake in (tools or {}).items()}
    surroundings = Surroundings(model=model, tools=fakes, prefer_stand_ins=answers is None)
    script = deque(reviews)

    def settle(opened: Event) -> bool:
        if not script:
            return False
        playing.review(opened, script.popleft())
        return True

    with private_database():
        control.store({"version": 1, "layers": {"organisation": policy}})
        events = playing.play(
            flow.name, flow.stored_input(input or {}), surroundings, settle, signals
        )
        outcome = _outcome(flow, events)
    if model.ran_out:
        raise AssertionError(f"No answer is scripted for: {model.ran_out}")
    if model.answers or script:
        left = f"{len(model.answers)} answers and {len(script)} reviews were not used"
        raise AssertionError(f"{left}. The run is {outcome.status}: {outcome.error}")
    return outcome


class _Script:
    provider, name = "scripted", "test"

    def __init__(self, answers: Iterable[Any] | None) -> None:
        self.answers = deque(answers or ())
        self.ran_out = ""

    def answer(self, question: Question) -> Reply:
        if not self.answers:
            self.ran_out = " ".join([question.instruction, *(c.error for c in question.turns)])
            raise ProviderError("No scripted answer is left.")
        return scripted_reply(question, self.answers.popleft())


def _outcome(flow: Flow[..., Any], events: list[Event]) -> Simulation:
    last, status = events[-1], playing.status_of(events)
    result = flow.signature.result.decode(last.body["result"]) if status == "completed" else None
    intents = (event for event in events if event.type == "tool.intent")
    opened = (event for event in events if event.type == "checkpoint.opened")
    calls = [Ran(intent.entry["tool"], intent.body["arguments"]) for intent in intents]
    checkpoints = [{"kind": event.entry["kind"], **event.body} for event in opened]
    return Simulation(status, result, last.body.get("error"), calls, checkpoints, events)
