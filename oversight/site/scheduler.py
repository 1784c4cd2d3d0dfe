"""The background duties. They need no broker, so sealing goes on while it is down."""

import logging
import threading
from collections.abc import Callable

from django.conf import settings
from django.db import close_old_connections

from approvals import search
from approvals.attention import votes
from approvals.checkpoints.recheck import recheck
from approvals.drills import planting
from approvals.notifications import delivery as notifications
from approvals.policy import managed
from approvals.teams.follow_ups import FollowUps
from audit import jobs
from audit.erasure import erasing
from audit.errors import Refused
from audit.exports import files
from audit.stored_files import lifetime
from audit.witness import delivery, watch
from oversight.candidates import canary, shadow
from oversight.engine import sweeper
from oversight.gateway import conversations
from oversight.monitoring import index, proposals
from oversight.operating import health
from oversight.register import firings
from oversight.site.celery import app
from oversight.site.wake_ups import wake, wake_for_jobs

logger = logging.getLogger(__name__)

AFTER_FAILURE = 2.0


def wake_workers() -> None:
    if sweeper.work_is_due() and not _wake_ups_waiting():
        wake()


def wake_for_due_jobs() -> None:
    if jobs.due().exists() and not _wake_ups_waiting():
        wake_for_jobs()


def ask_for_pulse() -> None:
    if not _wake_ups_waiting():
        wake()


def _wake_ups_waiting() -> bool:
    """Keeps messages from piling up while no worker runs."""
    with app.connection_or_acquire() as connection:
        queue = app.conf.task_default_queue
        return bool(connection.default_channel.queue_declare(queue).message_count > 10)


# Each duty, with the seconds between its rounds.
DUTIES: list[tuple[Callable[[], object], float]] = [
    (wake_workers, 0.25),
    (wake_for_due_jobs, 1),
    (ask_for_pulse, health.PULSE_SECONDS),
    (jobs.prune, 3600),
    (files.prune, 60),
    (lifetime.prune, 3600),
    (sweeper.expire_overdue, 0.5),
    (sweeper.prune_tallies, 600),
    (conversations.end_idle, 60),
    (recheck, 0.5),
    (FollowUps().follow_up, 1),
    (search.follow_log, 1),
    (managed.follow, 1),
    (erasing.sweep, 1),
    (watch.seal, 0.5),
    (votes.follower.follow, 5),
    (firings.follower.follow, 5),
    (index.follower.follow, 2),
    (proposals.refresh, 15),
    (canary.watch, 2),
    (shadow.queue, 2),
    (planting.plant_due, 20),
    (watch.check_some, 1),
    (delivery.deliver_seals, 1),
    *((duty, 1) for duty in notifications.duties()),
    (notifications.prune, 3600),
]


def _tracing() -> list[tuple[Callable[[], object], float]]:
    if not settings.OVERSIGHT_TRACES_URL:
        return []
    try:
        from oversight.operating.traces import Sender
    except ModuleNotFoundError:
        raise Refused("OVERSIGHT_TRACES_URL needs Oversight's extra `traces`.") from None
    return [(Sender(settings.OVERSIGHT_TRACES_URL).send_traces, 1)]


def run(stopping: threading.Event) -> None:
    # A thread each, so that a slow duty delays no other.
    duties = DUTIES + _tracing()
    threads = [threading.Thread(target=_repeat, args=(*duty, stopping)) for duty in duties]
    for thread in threads:
        thread.daemon = True
        thread.start()
    stopping.wait()
    for thread in threads:
        thread.join(2)


def _repeat(duty: Callable[[], object], pause: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            duty()
            wait = pause
        except Exception as error:
            name, kind = duty.__name__, type(error).__name__
            logger.error("%s failed: %s: %s", name, kind, error, extra={"duty": name})
            wait = max(pause, AFTER_FAILURE)
        close_old_connections()
        stopping.wait(wait)
