"""Notices when a call in the run's own thread overruns its time."""

import threading
import time
from contextvars import copy_context
from functools import partial
from math import inf

from oversight.engine.threads import Job, spawn

LONGEST_SLEEP = 1.0  # So only a shorter timeout than this has to wake the watcher.

_watched: dict["Watch", float] = {}  # With their deadlines.
_next_look = inf
_sooner = threading.Event()
_started = threading.Lock()


class Watch:
    """Unless it is stopped in time, `overrun` runs in another thread, in the caller's context."""

    def __init__(self, seconds: float, overrun: Job) -> None:
        self._overrun: Job = partial(copy_context().run, overrun)
        self._handling = threading.Lock()
        self._handling.acquire()
        _watched[self] = deadline = time.monotonic() + seconds
        if deadline < _next_look:
            _sooner.set()
            if _started.acquire(blocking=False):
                threading.Thread(target=_look, daemon=True, name="overruns").start()

    def stop(self) -> bool:
        """False if it is too late, and then only once `overrun` has ended."""
        if _watched.pop(self, None) is not None:
            return True
        self._handling.acquire()
        return False

    def _handle(self) -> None:
        try:
            self._overrun()
        finally:
            self._handling.release()


def _look() -> None:
    global _next_look
    while True:
        _next_look = inf  # A watch that begins during this look asks for another.
        _sooner.clear()
        now, watched = time.monotonic(), _watched.copy()
        for watch, deadline in watched.items():
            if deadline <= now and _watched.pop(watch, None) is not None:
                spawn(watch._handle)
        _next_look = min([now + LONGEST_SLEEP, *(each for each in watched.values() if each > now)])
        _sooner.wait(_next_look - now)
