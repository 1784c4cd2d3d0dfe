"""Tells workers to look for work, from a thread of its own so that a dead broker delays nobody."""

import logging
import threading
import time
from functools import partial
from typing import Any

from django.db import transaction
from django.dispatch import receiver

from audit import database
from audit.connections import private
from audit.signals import job_ready

logger = logging.getLogger(__name__)

# Once wake-ups follow a message within BURST seconds, those of the next SPACING become one message.
# A busy worker finds the work without it.
BURST, SPACING = 0.002, 0.02

_wanted = threading.Event()
_messages: set[str] = set()
_started = threading.Lock()


def ring(**_: Any) -> None:
    """For a run that has just become ready."""
    _want("bell")


def wake() -> None:
    _want("runs")


@receiver(job_ready)
def wake_for_jobs(**_: Any) -> None:
    _want("jobs")


def _want(message: str) -> None:
    if private.get():
        return
    if database.in_transaction():
        transaction.on_commit(partial(_want, message))
        return
    _messages.add(message)
    _wanted.set()
    if _started.acquire(blocking=False):
        threading.Thread(target=_send, daemon=True, name="wake-ups").start()


def _send() -> None:
    from oversight.site.celery import send  # Most commands never need Celery.

    while _wanted.wait():
        _wanted.clear()
        try:
            for _ in range(len(_messages)):
                send(_messages.pop())
        except Exception as error:
            logger.warning("Workers cannot be woken, and will be later: %s", error)
            time.sleep(1)
        time.sleep(BURST)
        if _wanted.is_set():
            time.sleep(SPACING)
