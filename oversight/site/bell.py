"""The wake-up that a person waits for: an empty item in a Redis list, which one worker takes.

Making, routing and acknowledging a Celery message was a quarter of the time from an approval to the
next step. The scheduler makes up for a lost ring as for a lost message.
"""

import logging
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from celery import Celery

logger = logging.getLogger(__name__)

KEY = "oversight-bell"
LISTEN_SECONDS = 2
AFTER_FAILURE = 1


def ring(app: Celery) -> None:
    client(app).lpush(KEY, "")


def listen(app: Celery, answer: Callable[[], None], closing: threading.Event) -> None:
    while not closing.is_set():
        try:
            if client(app).brpop([KEY], LISTEN_SECONDS):
                answer()
        except Exception as error:  # Celery reports an outage of the broker.
            logger.info("The bell cannot be heard: %s", error)
            closing.wait(AFTER_FAILURE)


@cache
def client(app: Celery) -> Any:
    """Celery's own, so that the address and the options mean the same. It reconnects by itself."""
    channel: Any = app.connection_for_write().channel()
    with channel.conn_or_acquire() as redis:
        return redis
