"""`@drill`: a made-up request that a reviewer should refuse (docs/attention.md).

The flow itself plays the sample on a throwaway database, up to its first checkpoint, so a drill
has the timeline and the grounds of a real request. No tool, preview or model is called.
"""

import string
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from random import Random
from typing import Any

import orjson

from approvals import catalog, control
from approvals.catalog import Rehearsal
from approvals.control import Control
from approvals.gate.journal import claim
from approvals.gate.starting import begin
from approvals.private import private_database
from approvals.words import STAND_IN, Effect, Kind, new_id, stream_of
from audit import database, log
from audit.events import SYSTEM, Event
from audit.values import canonical
from oversight.engine.answers import scripted_reply
from oversight.engine.execution import execute
from oversight.engine.registry import register
from oversight.engine.replay import Surroundings
from oversight.errors import DefinitionError, NotDone
from oversight.flows import Flow
from oversight.previews import Preview
from oversight.providers.base import Model, ProviderError, Question, Reply
from oversight.providers.prices import price_of
from oversight.providers.stand_in import StandIn
from oversight.tools import Tool

THINKING = (0.8, 2.5)  # Seconds. A model that answered at once would give the drill away.
MAX_EXPLANATION = 2000


@dataclass
class Sample:
    """Everything that a flow meets before it asks a person, all of it made up."""

    input: dict[str, Any]
    answers: list[Any] = field(default_factory=list)  # The model's, in order.
    results: dict[Tool[..., Any], Any] = field(default_factory=dict)  # What each read returns.
    previews: dict[Tool[..., Any], Preview | str] = field(default_factory=dict)


Mutation = Callable[[Sample], str]


class Drill:
    def __init__(
        self, function: Mutation, flow: Flow[..., Any], sample: Callable[[Random], Sample]
    ) -> None:
        if not isinstance(flow, Flow):
            raise DefinitionError(f"The drill {function.__name__} needs a @flow to play it.")
        self.function, self.name, self.flow, self.sample = function, function.__name__, flow, sample
        register(catalog.drills, self)

    def rehearse(
        self, dice: Random, model: str = "", state: Control | None = None, sender: str = SYSTEM
    ) -> Rehearsal:
        """Stores nothing, and needs nothing set up. Raises `DefinitionError`."""
        sample = self.sample(dice)
        explanation = self.function(sample)
        if not isinstance(explanation, str) or not 0 < len(explanation) <= MAX_EXPLANATION:
            raise DefinitionError(
                f"{self.name} must return why the request should be refused, "
                f"in at most {MAX_EXPLANATION:,} characters."
            )
        surroundings = Surroundings(
            default_model=model,
            tools=_made_up(sample.results, "result"),
            previews=_made_up(sample.previews, "preview"),
            double=partial(_Double, deque(sample.answers), dice),
        )
        body = {"input": self.flow.stored_input(sample.input), "subjects": []}
        state = state or Control(new_id(), {})
        with private_database():
            database.rows(control.WRITE_CONTROL, state.revision, orjson.dumps(state.state).decode())
            run_id = begin(self.flow.name, body, sender)
            execute(claim(1, timedelta(days=1))[0], surroundings)
            events = log.read(stream_of(run_id))
        self._check(events)
        return Rehearsal(events, explanation)

    def _check(self, events: list[Event]) -> None:
        for each in events:
            # An undo of a write that never happened would act on the real world.
            if each.type == "tool.intent" and each.entry["effect"] != Effect.READ:
                raise DefinitionError(
                    f"{self.name} reaches {each.entry['tool']}, which writes, before a checkpoint."
                )
            if each.type in ("tool.failed", "model.failed"):
                raise DefinitionError(f"{self.name} cannot be played. {each.body['error']}")
        last = events[-1]
        if last.entry.get("kind") not in (Kind.PLAN, Kind.ACTION):
            cause = last.body.get("error") or last.body.get("reason") or ""
            raise DefinitionError(
                f"{self.name} puts no plan or action to a person: it ends with {last.type}. {cause}"
            )


def drill(
    flow: Flow[..., Any], *, sample: Callable[[Random], Sample]
) -> Callable[[Mutation], Drill]:
    """Declares a mutation. It spoils the sample in place, and returns what is wrong with it."""
    return lambda function: Drill(function, flow, sample)


def _made_up(given: dict[Tool[..., Any], Any], what: str) -> dict[str, Callable[..., Any]]:
    """For every tool that is loaded, so that a gap in the sample never reaches a real one."""
    values = {tool.name: value for tool, value in given.items()}

    def look_up(name: str, /, **arguments: Any) -> Any:
        if name not in values:
            raise NotDone(f"The sample has no {what} for {name}.")
        return values[name]

    return {name: partial(look_up, name) for name in catalog.tools}


class _Double:
    """Gives the sample's answers under the name of the model that a real run would ask."""

    def __init__(self, answers: deque[Any], dice: Random, real: Model) -> None:
        self.answers, self.dice = answers, dice
        self.provider, self.name = real.provider, real.name

    def answer(self, question: Question) -> Reply:
        if not self.answers:
            wrong = " ".join(each.error for each in question.turns)
            raise ProviderError(
                f"The sample has no valid answer to: {question.instruction} {wrong}"
            )
        reply = scripted_reply(question, self.answers.popleft())
        if self.provider == STAND_IN:
            return StandIn(self.name, lambda question: reply).answer(question)
        time.sleep(self.dice.uniform(*THINKING))
        text, price = reply.text, price_of(self.name)
        asked = canonical([question.instruction, question.data, question.schema])
        tokens = {"input": len(asked) // 2, "output": len(text) // 2}
        tokens |= {"cache_read": 0, "cache_write": 0}
        request = "".join(self.dice.choices(string.ascii_letters + string.digits, k=24))
        cost = price.cost(tokens) if price else None
        return replace(
            reply, model=self.name, request_id=f"req_{request}", tokens=tokens, cost=cost
        )
