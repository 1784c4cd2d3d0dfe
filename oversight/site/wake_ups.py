"""Tells workers to look for work, from a thread of its own so that a dead broker delays nobody."""

import logging
import threading
import time
from typing import Any

from django.db import transaction
from django.dispatch import receiver

from audit import database
from audit.signals import job_ready

logger = logging.getLogger(__name__)

# Wake-ups within this time become one message: a busy worker finds the work without them,
# and one that has just run out of work goes on looking for this long.
SPACING = 0.05

_wanted = threading.Event()
_jobs_wanted = threading.Event()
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


@receiver(job_ready)
def wake_for_jobs(**_: Any) -> None:
    _jobs_wanted.set()
    wake()


def _send() -> None:
    from oversight.site.celery import drain, take_jobs  # Most commands never need Celery.

    while _wanted.wait():
        _wanted.clear()
        try:
            drain.apply_async()
            if _jobs_wanted.is_set():
                _jobs_wanted.clear()
                take_jobs.apply_async()
        except Exception as error:
            logger.warning("Workers cannot be woken, and will be later: %s", error)
            time.sleep(1)
        time.sleep(SPACING)
