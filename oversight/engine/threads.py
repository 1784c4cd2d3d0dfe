"""Threads that can be abandoned. A standard pool would wait for a hung call when it exits."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context, ContextVar
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from django.db import connections

from audit.stored_files.store import Holder, holder

logger = logging.getLogger(__name__)

IDLE_SECONDS = 60
_starting_loop = threading.Lock()
Job = Callable[[], None]
_idle: list[SimpleQueue[Job]] = []
calling: set[int] = set()  # The threads that are in a tool, a model or other such code now.
# In a parallel branch: lets the others go on while this one waits for a call.
aside: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar("aside")


class Ended(NamedTuple):
    value: Any = None
    error: BaseException | None = None


class Abandoned(TimeoutError):
    """The call overran its time, and may still be running."""

    @classmethod
    def after(cls, seconds: float) -> Ended:
        return Ended(error=cls(f"No answer within {seconds:g} s."))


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


def isolated(function: Callable[[], Any]) -> Callable[[], Ended]:
    """The user's code, to be run outside any run, in whichever thread."""
    return partial(Context().run, _call, function, holder.get())


def _call(function: Callable[[], Any], files: Holder | None) -> Ended:
    holder.set(files)
    calling.add(thread := threading.get_ident())
    try:
        return Ended(function())
    except BaseException as error:
        return Ended(error=error)
    finally:
        calling.discard(thread)
        try:
            # A connection that the call borrowed goes back to the pool.
            connections["default"].close_if_unusable_or_obsolete()
        except Exception:
            logger.exception("A connection could not be closed")


def attempt(
    function: Callable[[], Any], timeout: float, late: Callable[[Ended], None] | None = None
) -> Ended:
    """Runs the user's code in another thread. `late` hears how an abandoned call ended."""
    reply: SimpleQueue[Ended] = SimpleQueue()
    first = threading.Lock()  # Taken by whichever comes first: the end, or the timeout.
    call = isolated(function)

    def job() -> None:
        ended = call()
        if first.acquire(blocking=False):
            reply.put(ended)
        elif late:
            late(ended)

    spawn(job)
    with aside.get(nullcontext)():
        try:
            return reply.get(timeout=timeout)
        except Empty:
            if first.acquire(blocking=False):
                return Abandoned.after(timeout)
            return reply.get()


def awaited(result: Any) -> Any:
    """Runs a coroutine on the process's one loop, so that a client can keep its connections."""
    if not inspect.iscoroutine(result):
        return result
    with _starting_loop:
        loop = _loop()
    ended = asyncio.run_coroutine_threadsafe(_caught(result), loop).result()
    if ended.error:
        raise ended.error
    return ended.value


async def _caught(coroutine: Awaitable[Any]) -> Ended:
    try:
        return Ended(await coroutine)
    except BaseException as error:  # `SystemExit` would stop the loop for every other tool.
        return Ended(error=error)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="async tools").start()
    return loop
