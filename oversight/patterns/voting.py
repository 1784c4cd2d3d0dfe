"""`vote`: several judgements of one thing, at once."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from oversight.branching import parallel
from oversight.errors import DefinitionError, ModelError

T = TypeVar("T")


def vote(
    voters: Iterable[Callable[[], T]],
    *,
    split: Callable[[list[T]], T],
    needed: int | None = None,
    limit: int = 10,
) -> T:
    """The answer that `needed` voters give, by default most of them, or else `split(answers)`.

    A voter that raises `ModelError` abstains, which makes agreement no easier.
    """
    voters = list(voters)
    majority = len(voters) // 2 + 1
    needed = majority if needed is None else needed
    if not majority <= needed <= len(voters):
        raise DefinitionError(
            f"vote() has {len(voters)} voters. `needed` must be over half of them, and at most all."
        )
    ballots = parallel((partial(_ballot, voter) for voter in voters), limit=limit)
    answers = [answer for ballot in ballots for answer in ballot]
    for answer in answers:
        if answers.count(answer) >= needed:
            return answer
    return split(answers)


def _ballot(voter: Callable[[], T]) -> list[T]:
    try:
        return [voter()]
    except ModelError:
        return []
