"""`decide`: the only place where a model has a say."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from approvals.words import Effect
from audit.values import plain
from oversight.engine.answers import answer_type
from oversight.engine.asking import RETRIES, Asked, DecisionPoint
from oversight.engine.codecs import limited
from oversight.engine.frames import current, match_of
from oversight.engine.guarding import answer_in_guard, inside_guard
from oversight.engine.looping import AgentLoop
from oversight.engine.turns import Budget
from oversight.errors import DefinitionError
from oversight.guidance import Procedure, Sources, guidance_from

if TYPE_CHECKING:
    from oversight.tools import Tool

MAX_RETRIES = 20
LOOKING_UP = Budget(steps=20)
T = TypeVar("T")
Check = Callable[[T], bool | str | None]


@overload
def decide(
    output: type[T],
    instruction: str,
    *,
    data: Any = None,
    check: Check[T] | None = None,
    stand_in: Callable[..., T] | None = None,
    retries: int = RETRIES,
    model: str | None = None,
    guidance: Sources = (),
    tools: Sequence["Tool[..., Any]"] = (),
    procedures: Sequence[Procedure] = (),
) -> T: ...
@overload
def decide(
    output: Any,
    instruction: str,
    *,
    data: Any = None,
    check: Check[Any] | None = None,
    stand_in: Callable[..., Any] | None = None,
    retries: int = RETRIES,
    model: str | None = None,
    guidance: Sources = (),
    tools: Sequence["Tool[..., Any]"] = (),
    procedures: Sequence[Procedure] = (),
) -> Any: ...
def decide(
    output: Any,
    instruction: str,
    *,
    data: Any = None,
    check: Check[Any] | None = None,
    stand_in: Callable[..., Any] | None = None,
    retries: int = RETRIES,
    model: str | None = None,
    guidance: Sources = (),
    tools: Sequence["Tool[..., Any]"] = (),
    procedures: Sequence[Procedure] = (),
) -> Any:
    """Asks the model for a value of type `output`. Raises `ModelError` if it gives none.

    Anything that someone else wrote belongs in `data`, never in the instruction. `check` objects
    by returning text or False, or by raising `ValueError`. `stand_in(data)` answers in place of
    a model when none is named. The model may look things up with `tools`, which must be reads.
    """
    if not 0 <= retries <= MAX_RETRIES:
        raise DefinitionError(f"A decision point takes 0 to {MAX_RETRIES} retries.")
    asked = asked_of(output, instruction, data, check, stand_in, guidance, model)
    asked = asked._replace(retries=retries)
    if writes := [tool.name for tool in tools if tool.effect is not Effect.READ]:
        raise DefinitionError(f"decide() takes only reads, and {writes[0]} writes. See agent().")
    if tools or procedures:
        frame = current("decide() with tools")
        return AgentLoop(frame, asked, tools, procedures, LOOKING_UP, finishes=False).outcome(
            retries
        )
    what = f"a decision of type {asked.answer.name}"
    if inside_guard():
        question = match_of(what, [asked.instruction, asked.stored])
        return answer_in_guard(
            question,
            lambda frame, step: DecisionPoint(frame, step, asked, for_guard=True).outcome(),
        )
    frame = current("decide()")
    # The instruction is left out, so that rewording it strands no run.
    return DecisionPoint(frame, frame.step(what, data), asked).outcome()


def asked_of(
    output: Any,
    instruction: str,
    data: Any,
    check: Check[Any] | None,
    stand_in: Callable[..., Any] | None,
    guidance: Sources,
    model: str | None,
) -> Asked:
    said = (answer_type(output), str(instruction), data, limited(plain(data)))
    return Asked(*said, check, stand_in, guidance_from(guidance, "decision point"), model)
