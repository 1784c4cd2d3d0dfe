"""An agent's loop. It is flow code: every turn and every call is a step of its own."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from approvals.words import Effect
from audit.errors import Invalid
from audit.values import Json, canonical
from oversight.engine.asking import Asked
from oversight.engine.calls import ToolStep
from oversight.engine.codecs import limited
from oversight.engine.frames import Frame
from oversight.engine.guarding import objection_to_finish
from oversight.engine.turns import AgentTurn, Budget, Conversation
from oversight.errors import DefinitionError, Denied, ModelError, Rejected, ToolError
from oversight.guidance import Procedure
from oversight.providers.base import ToolCall, Turn

if TYPE_CHECKING:
    from oversight.tools import Tool

LOAD = "load_procedure"
_REJECTED = "A reviewer rejected this call, and proposing it again ends the run. Their reason:"


class AgentLoop:
    def __init__(
        self,
        outer: Frame,
        asked: Asked,
        tools: Sequence["Tool[..., Any]"],
        procedures: Sequence[Procedure],
        budget: Budget,
        finishes: bool,
    ) -> None:
        self.asked, self.finishes = asked, finishes
        self.tools = {tool.name: tool for tool in tools}
        self.procedures = {each.guidance.name: each for each in procedures}
        self.rejected: dict[bytes, str] = {}
        if strangers := [tool.name for tool in tools if tool not in outer.flow.tools]:
            raise DefinitionError(f"{outer.flow.name} does not list {strangers[0]} in tools=.")
        if procedures and LOAD in self.tools:
            raise DefinitionError(f"Beside procedures, no tool can be called {LOAD}.")
        step = outer.step(f"an agent that answers {asked.answer.name}", asked.data)
        if step.last is None:
            outer.go_live()
            step.add("agent.started", self._brief(outer, budget))
        self.frame = outer.inside(step.key, outer.branch)
        # As recorded: thinking blocks are signed for one prompt, which a deploy may have changed.
        self.talk = Conversation(step.events[0].body, budget)

    def _brief(self, frame: Frame, budget: Budget) -> dict[str, Json]:
        tools, answer = self.tools.values(), self.asked.answer
        guidance = [*frame.guidance, *self.asked.guidance, *(g for t in tools for g in t.guidance)]
        return {
            "goal": self.asked.instruction,
            "output": answer.name,
            "schema": None if answer.codec.annotation is str else answer.schema,
            "tools": [tool.offered()._asdict() for tool in tools] + self._loader(),
            "guidance": [each._asdict() for each in dict.fromkeys(guidance)],
            "budget": budget,
        }

    def _loader(self) -> list[dict[str, Json]]:
        listed = "".join(f"\n- {name}: {p.description}" for name, p in self.procedures.items())
        names = {"name": {"type": "string", "enum": [*self.procedures]}}
        schema = {"type": "object", "properties": names, "required": ["name"]}
        description = f"Returns a procedure. Load the one that fits before you act.{listed}"
        return [{"name": LOAD, "description": description, "schema": schema}] * bool(listed)

    def outcome(self, retries: int | None = None) -> Any:
        """Without `retries`, only the budget bounds the answers that are sent back."""
        asked, earlier, objections = self.asked, None, 0
        while True:
            step = self.frame.step("a turn of an agent")
            turn: Turn
            turn, answer = AgentTurn(self.frame, step, asked, self.talk, earlier).outcome()
            if turn.calls:
                heard: list[Json] = [self._carry_out(call) for call in turn.calls]
            elif objection := turn.error or self._objection(step.key, answer):
                heard, objections = [objection], objections + 1
                if retries is not None and objections > retries:
                    raise ModelError(
                        f"No valid answer in {objections} attempts. The last: {objection}"
                    )
            else:
                return answer
            asked, earlier = asked._replace(data=heard, stored=limited(heard)), turn

    def _objection(self, key: str, answer: Any) -> str | None:
        return objection_to_finish(self.frame, key, answer) if self.finishes else None

    def _carry_out(self, call: ToolCall) -> dict[str, Json]:
        """What goes back to the model."""
        if self.talk.spent.exhausts(self.talk.budget):
            return {"error": "The budget is used up."}  # The next turn records that, and raises.
        if not isinstance(call.arguments, dict):
            return {"error": "The arguments must be a JSON object."}
        if call.name == LOAD and self.procedures:
            return self._load(str(call.arguments.get("name")))
        if call.name not in self.tools:
            return {"error": f"There is no such tool. There are: {', '.join(self.tools)}."}
        return self._call(self.tools[call.name], call.arguments)

    def _load(self, name: str) -> dict[str, Json]:
        if name not in self.procedures:
            return {"error": f"No such procedure. There are: {', '.join(self.procedures)}."}
        step = self.frame.step("a procedure", name)
        if step.last is None:
            self.frame.go_live()
            step.add("procedure.loaded", self.procedures[name].guidance._asdict())
        self.talk.spent = self.talk.spent.after(step)
        return {"procedure": step.events[0].body["text"]}

    def _call(self, tool: "Tool[..., Any]", arguments: dict[str, Json]) -> dict[str, Json]:
        identity = _identity(tool, arguments)
        if identity in self.rejected:
            raise Rejected(self.rejected[identity])
        notes = {} if tool.effect is Effect.READ else {"chosen_by": "model"}
        if reason := self.frame.flow.free_choice.get(tool.name):
            notes["free_choice"] = reason
        call = ToolStep(self.frame, tool, arguments, notes)
        try:
            heard = {"result": tool.signature.result.encode(call.outcome())}
        except Rejected as rejection:
            self.rejected[identity] = rejection.reason
            heard = {"error": f"{_REJECTED} {rejection.reason}"}
        except Denied as denial:
            heard = {"error": f"This call was denied: {denial.reason}"}
        except ToolError as error:
            heard = {"error": str(error)}
        self.talk.spent = self.talk.spent.after(call.step)
        edits = [e.body for e in call.step.all("checkpoint.decided") if "arguments" in e.body]
        if edits:
            heard["edited_by_reviewer"] = {
                name: edits[-1][name] for name in ("arguments", "reason")
            }
        return heard


def _identity(tool: "Tool[..., Any]", arguments: dict[str, Json]) -> bytes:
    """Alike for "5" and 5.0, so that another spelling does not make another call."""
    try:
        return canonical([tool.name, tool.final_arguments(arguments).values])
    except Invalid:
        return canonical([tool.name, arguments])
