"""`parallel`: several lines of steps at once."""

import logging
from collections.abc import Callable, Iterable
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar, cast

from django.db import connections

from approvals.words import Status
from oversight.engine import threads
from oversight.engine.baton import Baton, Waiter
from oversight.engine.branches import Branch, Fork
from oversight.engine.frames import Frame, current, frames
from oversight.engine.threads import Ended
from oversight.errors import DefinitionError

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_BRANCHES = 1000
MAX_LIMIT = 100


def parallel(branches: Iterable[Callable[[], T]], *, limit: int = 10) -> list[T]:
    """Calls each function in a branch of its own, `limit` at a time, and returns their results.

    It waits for all of them, and then raises the first one's exception, if any failed.
    """
    frame, functions = current("parallel()"), list(branches)
    width = frame.branch.width * len(functions)
    if not all(map(callable, functions)):
        raise DefinitionError("parallel() takes functions, such as partial(tool, argument).")
    if width > MAX_BRANCHES or not 1 <= limit <= MAX_LIMIT:
        raise DefinitionError(
            f"parallel() takes up to {MAX_BRANCHES:,} branches, counting those around it, "
            f"and a limit from 1 to {MAX_LIMIT}."
        )
    step = frame.step("parallel branches", len(functions))
    if step.last is None:
        frame.go_live()
        step.add("branches.opened", {"count": len(functions), "limit": limit})
    journal, outermost = frame.replay.journal, frame.replay.baton is None
    if outermost:
        journal.branches = frame.replay.baton = Baton(journal)
    try:
        endings = _run(frame, Fork(step.key, limit, frame.branch), functions, width)
    finally:
        if outermost and frame.replay.baton and journal.released:
            # The others have yet to unwind, or to log a call that was in flight.
            frame.replay.baton.pass_on()
        elif outermost:
            journal.branches = frame.replay.baton = None
    if error := next((ended.error for ended in endings if ended.error), None):
        raise error
    return [cast(T, ended.value) for ended in endings]


def _run(frame: Frame, fork: Fork, functions: list[Callable[[], T]], width: int) -> list[Ended]:
    baton, endings = frame.replay.baton, dict[int, Ended]()
    assert baton

    def play(number: int, start: Waiter) -> None:
        start.turn.get()
        branch = Branch(fork, f"{fork.key}.{number + 1}", width)
        frames.set(frame.inside(branch.key, branch))
        threads.aside.set(baton.away)
        try:
            endings[number] = Ended(functions[number]())
        except BaseException as error:
            endings[number] = Ended(error=error)
        branch.take_place(False)
        baton.pass_on()
        connections.close_all()

    def room() -> bool:
        # Every recorded step is replayed before any new one, so a replay ignores the cap.
        return bool(frame.replay.unvisited) or (fork.busy < fork.limit and not baton.draining)

    frame.branch.take_place(False)
    for number in range(len(functions)):
        frame.yield_until(Waiter(room))
        start = Waiter(lambda: True)
        try:
            threads.spawn(partial(copy_context().run, play, number, start))
        except RuntimeError:  # Out of threads: our trouble, which the flow must not fail of.
            logger.exception("Run %s: a branch cannot start yet", baton.journal.run_id)
            frame.replay.release(Status.QUEUED, datetime.now(UTC) + timedelta(seconds=5))
        baton.queue(start)
    frame.yield_until(Waiter(lambda: len(endings) == len(functions)))
    return [endings[number] for number in range(len(functions))]
