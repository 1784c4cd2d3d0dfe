"""Threads that can be abandoned. A standard pool would wait for a hung call when it exits."""

import logging
import threading
from collections.abc import Callable
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from django.db import close_old_connections

logger = logging.getLogger(__name__)

IDLE_SECONDS = 60
Job = Callable[[], None]
_idle: list[SimpleQueue[Job]] = []


class Ended(NamedTuple):
    value: Any = None
    error: BaseException | None = None


class Abandoned(TimeoutError):
    """The call overran its time, and may still be running."""


def spawn(job: Job) -> None:
    try:
        _idle.pop().put(job)
    except IndexError:
        threading.Thread(target=_serve, args=[job], daemon=True, name="oversight").start()


def _serve(job: Job) -> None:
    jobs: SimpleQueue[Job] = SimpleQueue()
    while True:
        try:
            Context().run(job)
        except Exception:
            logger.exception("A background job failed")
        _idle.append(jobs)
        try:
            job = jobs.get(timeout=IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(jobs)
            except ValueError:  # Taken at the last moment: a job is on its way.
                job = jobs.get()
            else:
                return


def attempt(
    function: Callable[[], Any], timeout: float, late: Callable[[Ended], None] | None = None
) -> Ended:
    """Runs the user's code outside any run. `late` hears how an abandoned call ended."""
    reply: SimpleQueue[Ended] = SimpleQueue()
    first = threading.Lock()  # Taken by whichever comes first: the end, or the timeout.

    def job() -> None:
        try:
            ended = Ended(function())
        except BaseException as error:
            ended = Ended(error=error)
        try:
            close_old_connections()  # A connection that the call borrowed goes back to the pool.
        finally:
            if first.acquire(blocking=False):
                reply.put(ended)
            elif late:
                late(ended)

    spawn(job)
    try:
        return reply.get(timeout=timeout)
    except Empty:
        if first.acquire(blocking=False):
            return Ended(error=Abandoned(f"No answer within {timeout:g} s."))
        return reply.get()
