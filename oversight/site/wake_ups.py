"""Tells workers to look for work, from a thread of its own so that a dead broker delays nobody."""

import logging
import threading
import time
from typing import Any

from django.db import transaction

from audit import database

logger = logging.getLogger(__name__)

# Wake-ups within this time become one message: a busy worker finds the work without them.
SPACING = 0.02

_wanted = threading.Event()
_started = threading.Lock()


def wake(**_: Any) -> None:
    if database.private.get():
        return
    if database.in_transaction():
        transaction.on_commit(wake)
        return
    _wanted.set()
    if _started.acquire(blocking=False):
        threading.Thread(target=_send, daemon=True, name="wake-ups").start()


def _send() -> None:
    from oversight.site.celery import drain  # Most commands never need Celery.

    while _wanted.wait():
        _wanted.clear()
        try:
            drain.apply_async()
        except Exception as error:
            logger.warning("Workers cannot be woken, and will be later: %s", error)
            time.sleep(1)
        time.sleep(SPACING)
