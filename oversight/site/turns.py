"""A few requests work at once, while many more wait for a reviewer.

Under WSGI a waiting request keeps its thread, so the server has hundreds. Were they all to work
at once, they would crowd one interpreter and want a database connection each. So a connection
belongs to a turn, and goes from thread to thread with it.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import LifoQueue
from typing import Any

from django.db import connections

WORKING = 8
MAX_WAITING = 600
THREADS = MAX_WAITING + 4 * WORKING

Application = Callable[[Any, Any], Any]
_turns: LifoQueue[Any] = LifoQueue()
_thread = threading.local()


def taking_turns(application: Application) -> Application:
    for _ in range(WORKING):
        database = connections.create_connection("default")
        database.inc_thread_sharing()
        _turns.put(database)

    def in_turn(environ: Any, start_response: Any) -> Any:
        _take()
        try:
            return application(environ, start_response)
        finally:
            _give()

    return in_turn


@contextmanager
def given_up() -> Iterator[None]:
    """Holds neither a turn nor a connection."""
    if not getattr(_thread, "working", False):
        connections.close_all()
        yield
        return
    _give()
    try:
        yield
    finally:
        _take()


def _take() -> None:
    connections["default"], _thread.working = _turns.get(), True


def _give() -> None:
    database = connections["default"]
    del connections["default"]
    _thread.working = False
    try:
        database.close_if_unusable_or_obsolete()  # As Django does at the end of a request.
    finally:
        _turns.put(database)
