"""Lets a held call sleep without a database connection. One watcher looks for them all."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connections

from approvals import control
from audit import database
from audit.errors import Refused
from audit.events import Head
from audit.statements import marks
from oversight.site import turns

logger = logging.getLogger(__name__)

PAUSE = 0.1
_HEADS = "SELECT name, seq FROM audit_stream WHERE name IN "

# What each sleeper has seen: the head of its stream, and the control row's revision.
_sleepers: dict[threading.Event, tuple[Head, str]] = {}
_lock = threading.Lock()
_watching = False


class TooManyHeld(Refused):
    status = 429
    code = "too_many_held"


def sleep(head: Head, revision: str, seconds: float) -> bool:
    """True if the stream or the control row has changed, and False if the time ran out."""
    with _watched(head, revision) as woken, turns.given_up():
        return woken.wait(seconds)


@contextmanager
def _watched(head: Head, revision: str) -> Iterator[threading.Event]:
    global _watching
    woken = threading.Event()
    with _lock:
        if len(_sleepers) >= turns.MAX_WAITING:
            raise TooManyHeld(f"{turns.MAX_WAITING} calls are waiting already. Try again shortly.")
        if not _watching:
            threading.Thread(target=_watch, daemon=True, name="held calls").start()
        _sleepers[woken], _watching = (head, revision), True
    try:
        yield woken
    finally:
        with _lock:
            del _sleepers[woken]


def _watch() -> None:
    global _watching
    while True:
        time.sleep(PAUSE)
        with _lock:
            sleepers = dict(_sleepers)
            _watching = bool(sleepers)
        if not sleepers:
            connections.close_all()
            return
        try:
            _wake(sleepers)
        except Exception as error:  # The sleepers stay held, until their own time runs out.
            logger.error("Held calls cannot be looked at: %s", error)
            connections.close_all()
            time.sleep(1)


def _wake(sleepers: dict[threading.Event, tuple[Head, str]]) -> None:
    streams = list({head.stream for head, _ in sleepers.values()})
    seqs: dict[str, int] = dict(database.rows(_HEADS + marks(len(streams)), *streams))
    current = control.current().revision
    for woken, (head, revision) in sleepers.items():
        if seqs[head.stream] != head.seq or revision != current:
            woken.set()
