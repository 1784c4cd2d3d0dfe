"""`refine`: attempts and objections, for a bounded number of rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from oversight.decisions import MAX_RETRIES, Check
from oversight.engine.asking import objection_of
from oversight.errors import DefinitionError, OverBudget

T = TypeVar("T")


@dataclass(frozen=True)
class Feedback(Generic[T]):
    attempt: T
    objection: str


def refine(
    make: Callable[[list[Feedback[T]]], T],
    *,
    judge: Check[T],
    check: Check[T] | None = None,
    rounds: int = 3,
    unfinished: Callable[[Feedback[T]], T] | None = None,
) -> T:
    """The first attempt of `make(feedback so far)` to which neither `check` nor `judge` objects.

    The judge, which may ask a model, sees only what has passed the check. After the last round,
    `unfinished` gets the last feedback. Without it, `OverBudget` is raised.
    """
    if not 1 <= rounds <= MAX_RETRIES:
        raise DefinitionError(f"refine() takes 1 to {MAX_RETRIES} rounds.")
    feedback: list[Feedback[T]] = []
    for _ in range(rounds):
        attempt = make([*feedback])
        objection = (check and objection_of(check(attempt))) or objection_of(judge(attempt))
        if not objection:
            return attempt
        feedback.append(Feedback(attempt, objection))
    if unfinished:
        return unfinished(feedback[-1])
    raise OverBudget(f"No attempt passed in {rounds} rounds. The last: {feedback[-1].objection}")
