"""One turn of an agent: a decision point that may answer with calls."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

from approvals.gate.history import spend_of
from approvals.gate.steps import Step
from audit.errors import Invalid
from audit.values import Json, plain
from oversight.engine.answers import scripted_reply
from oversight.engine.asking import Asked, DecisionPoint
from oversight.engine.codecs import Codec, limited
from oversight.engine.frames import Frame
from oversight.engine.replay import error_text
from oversight.errors import DefinitionError
from oversight.providers.base import Offered, Outcome, Question, Reply, ToolCall, Turn

MAX_CALLS = 50  # In one turn.
_PROPOSAL = Codec(dict[str, Any], "A turn")


@dataclass(frozen=True)
class Budget:
    steps: int = 50  # Turns and calls.
    tokens: int = 2_000_000  # In and out, cached or not.
    dollars: Decimal | float = 5
    time: timedelta = timedelta(minutes=30)  # In models and tools. Waiting for people is free.

    def __post_init__(self) -> None:
        if min(self.steps, self.tokens, self.dollars, self.time.total_seconds()) <= 0:
            raise DefinitionError("Every part of a budget must be above zero.")


@dataclass
class Spent:
    """Added up from recorded events, so that a replay comes to the same."""

    steps: int = 0
    tokens: int = 0
    spend: int = 0
    ms: int = 0

    def after(self, step: Step, steps: int = 1) -> "Spent":
        bodies = [event.body for event in step.events]
        return Spent(
            self.steps + steps,
            self.tokens + sum(sum(body.get("tokens", {}).values()) for body in bodies),
            self.spend + sum(map(spend_of, bodies)),
            self.ms + sum(body.get("ms", 0) for body in bodies),
        )

    def exhausts(self, budget: Budget) -> str:
        reached = {
            f"{budget.steps:,} steps": self.steps >= budget.steps,
            f"{budget.tokens:,} tokens": self.tokens >= budget.tokens,
            f"${budget.dollars}": self.spend >= budget.dollars * 10**6,
            f"{budget.time.total_seconds():g} s": self.ms >= budget.time.total_seconds() * 1000,
        }
        return next((name for name, over in reached.items() if over), "")


class Conversation:
    """Rebuilt from the steps on each replay, so that no turn stores the ones before it."""

    def __init__(self, brief: dict[str, Json], budget: Budget) -> None:
        self.brief, self.budget, self.spent = brief, budget, Spent()
        self.data: Json = None
        self.turns: list[Turn] = []
        self.model, self.since = "", 0  # The last to reply, and the turn at which it took over.
        self.tools = tuple(Offered(**each) for each in brief["tools"])


class AgentTurn(DecisionPoint):
    """Its data is the agent's at first, and then what came of the turn before."""

    def __init__(
        self, frame: Frame, step: Step, asked: Asked, talk: Conversation, earlier: Turn | None
    ) -> None:
        super().__init__(frame, step, asked)
        self.talk, self.earlier = talk, earlier

    def _result(self, body: dict[str, Json]) -> tuple[Turn, Any]:
        """The turn, and the answer if it is one."""
        talk, value = self.talk, body["value"]
        talk.data, talk.turns = self._so_far(), talk.turns + self._completed()
        if (model := self._intents()[-1].entry["versions"]["model"]) != talk.model:
            talk.model, talk.since = model, len(talk.turns)
        talk.spent = talk.spent.after(self.step)
        # A guard that changed the reply has emptied these.
        turn = Turn(body["reply"], body.get("objection", ""), body["blocks"])
        if body["final"]:
            turn = replace(turn, reply=turn.reply or str(value))
            return turn, super()._result(body)
        calls = tuple(ToolCall(**call) for call in value["calls"])
        return replace(turn, reply=value["text"], calls=calls), None

    def _so_far(self) -> Json:
        return self.talk.data if self.earlier else self._sent()

    def _completed(self) -> list[Turn]:
        """The turn before, with what came of it as the guards let it through."""
        if self.earlier is None:
            return []
        sent, proposed = self._sent(), self.asked.stored
        if not (isinstance(sent, list) and len(sent) == len(proposed)):
            self.replay.block("A guard must keep one item for each item of an agent's results.")
        if not self.earlier.calls:
            return [replace(self.earlier, error=str(sent[0]))]
        outcomes = (
            Outcome(item, "error" in own, "procedure" in own)
            for item, own in zip(sent, proposed, strict=True)
        )
        return [replace(self.earlier, outcomes=tuple(outcomes))]

    def _exhausted(self) -> str:
        return self.talk.spent.after(self.step, 0).exhausts(self.talk.budget)

    def _allowance(self, tokens: int, seconds: float) -> tuple[int, float]:
        spent, budget = self.talk.spent.after(self.step, 0), self.talk.budget
        left = budget.time.total_seconds() - spent.ms / 1000
        return min(tokens, budget.tokens - spent.tokens), min(seconds, left)

    def _request(self) -> dict[str, Json]:
        versions = [{**each, "text": None} for each in self.talk.brief["guidance"]]
        turn, spent = len(self.talk.turns) + 1 + bool(self.earlier), self.talk.spent
        return {"turn": turn, "guidance": versions, "spent": asdict(spent.after(self.step, 0))}

    def _question(self, room: int, model: str) -> Question:
        brief, turns = self.talk.brief, (*self.talk.turns, *self._completed())
        # Blocks are signed for one model and for the history as that model saw it.
        since = self.talk.since if model == self.talk.model else len(turns)
        turns = (*(replace(turn, blocks=[]) for turn in turns[:since]), *turns[since:])
        guidance = tuple(each["text"] for each in brief["guidance"])
        said = (brief["goal"], self._so_far(), brief["schema"], room, turns)
        return Question(*said, guidance, self.talk.tools)

    def _stand_in(self, rules: Callable[..., Any], question: Question) -> Reply:
        turns = question.turns
        heard = [[each.content for each in t.outcomes] or [{"error": t.error}] for t in turns]
        answer = rules(question.data, [item for items in heard for item in items])
        return scripted_reply(question, answer)

    def _complete(self, reply: Reply, body: dict[str, Json]) -> tuple[str, str] | None:
        """An answer that is not accepted is a turn like any other: history only ever grows."""
        body |= {"blocks": reply.blocks, "final": False}
        if len(reply.calls) > MAX_CALLS:
            return "unusable", f"The reply has more than {MAX_CALLS} calls."
        if not reply.calls:
            try:
                value = self._checked(reply.text, as_text=self.talk.brief["schema"] is None)
            except ValueError as objection:
                body["objection"] = str(objection)
            except Exception as crash:
                return "check", f"The check failed. {error_text(crash)}"
            else:
                self._answered(value, body | {"final": True}, self.answer.codec)
                return None
        calls = [
            call._replace(id=call.id or f"call_{len(self.talk.turns)}_{bool(self.earlier):d}_{n}")
            for n, call in enumerate(reply.calls)
        ]
        proposal = {"text": reply.text, "calls": [call._asdict() for call in calls]}
        try:
            limited(plain(proposal))
        except Invalid as error:
            return "unusable", f"The reply's calls cannot be recorded. {error}"
        self._answered(proposal, body, _PROPOSAL)
        return None
