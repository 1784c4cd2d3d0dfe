"""Keeps erasures apart from exports, and from changes to what defers them."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from audit import log

RETENTION = "retention"


@contextmanager
def exporting() -> Iterator[None]:
    """No erasure lands meanwhile. Hold it until the file is in place, and in no transaction."""
    with _file().open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


@contextmanager
def erasing() -> Iterator[bool]:
    """Gives False, without waiting, while an export or another erasure is under way."""
    with _file().open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held


def take_turn() -> None:
    """Orders this transaction against every erasure, hold and change of retention.

    Call it after locking any other stream that already exists, so that no two wait for each other.
    """
    log.lock(RETENTION)


def _file() -> Path:
    return Path(settings.OVERSIGHT_HOME, "erasure.lock")
