"""`decide`: the only place where a model has a say."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from audit.values import plain
from oversight.engine.answers import answer_type
from oversight.engine.asking import Asked, DecisionPoint
from oversight.engine.codecs import limited
from oversight.engine.guarding import answer_in_guard, inside_guard
from oversight.engine.replay import current, match_of

T = TypeVar("T")
Check = Callable[[T], bool | str | None]


@overload
def decide(
    output: type[T],
    instruction: str,
    *,
    data: Any = None,
    check: Check[T] | None = None,
    stand_in: Callable[[Any], T] | None = None,
) -> T: ...
@overload
def decide(
    output: Any,
    instruction: str,
    *,
    data: Any = None,
    check: Check[Any] | None = None,
    stand_in: Callable[[Any], Any] | None = None,
) -> Any: ...
def decide(
    output: Any,
    instruction: str,
    *,
    data: Any = None,
    check: Check[Any] | None = None,
    stand_in: Callable[[Any], Any] | None = None,
) -> Any:
    """Asks the model for a value of type `output`. Raises `ModelError` if it gives none.

    Anything that someone else wrote belongs in `data`, never in the instruction. `check` objects
    by returning text or False, or by raising `ValueError`. `stand_in(data)` answers in place of
    a model when none is named.
    """
    asked = Asked(
        answer_type(output), str(instruction), data, limited(plain(data)), check, stand_in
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
