"""The Celery app. A message only says "look in the database", so none can be lost or doubled."""

import threading
from datetime import timedelta
from functools import partial
from typing import Any

from celery import Celery, signals
from django.conf import settings

from approvals.trials import replay
from audit import jobs
from audit.exports import background, files
from audit.reports import output
from oversight.candidates import shadow
from oversight.engine.replay import Surroundings
from oversight.engine.worker import Worker
from oversight.evals import evaluating
from oversight.guidance import guidance_from
from oversight.operating import health
from oversight.site import bell, collector
from oversight.site.wake_ups import ring, wake

SHUTDOWN_SECONDS = 60
ON_REDIS = not settings.CELERY_BROKER_URL.startswith("filesystem:")

app = Celery("oversight")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.update(
    task_default_queue="oversight",
    task_ignore_result=True,
    task_publish_retry=False,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    worker_pool="threads",
    worker_concurrency=2,  # One task drains; the other takes further wake-ups and nudges it.
)
worker = Worker(
    settings.OVERSIGHT_THREADS,
    timedelta(seconds=settings.OVERSIGHT_LEASE_SECONDS),
    Surroundings(settings.OVERSIGHT_MODEL, guidance=guidance_from(settings.OVERSIGHT_GUIDANCE, "")),
    call_others=ring,
)
job_runner = jobs.Runner(
    {
        replay.KIND: replay.job,
        files.KIND: background.job,
        shadow.KIND: partial(shadow.job, worker.surroundings),
        evaluating.KIND: evaluating.job,
        **output.JOBS,
    },
    worker.lease,
)
pulse = health.Pulse()


@app.task(name="oversight.drain")
def drain() -> None:
    worker.drain(call_again=wake)
    pulse.note()


@app.task(name="oversight.take_jobs")
def take_jobs() -> None:
    if not worker.surroundings.closing.is_set():
        job_runner.nudge()


def send(message: str) -> None:
    """For `wake_ups`. A folder has no bell."""
    if message == "bell" and ON_REDIS:
        bell.ring(app)
    else:
        (take_jobs if message == "jobs" else drain).apply_async()


@signals.setup_logging.connect
def _keep_our_logging(**_: Any) -> None:
    """With a receiver here, Celery adds no handlers of its own, which would write plain text."""


@signals.worker_ready.connect
def _look_at_once(**_: Any) -> None:
    collector.settle()
    if ON_REDIS:
        listening = (app, partial(worker.nudge, call_again=wake), worker.surroundings.closing)
        threading.Thread(target=bell.listen, args=listening, daemon=True, name="bell").start()
    wake()


@signals.worker_shutting_down.connect
def _stop_claiming(**_: Any) -> None:
    worker.close()


@signals.worker_shutdown.connect
def _let_steps_finish(**_: Any) -> None:
    worker.close()
    worker.wait(SHUTDOWN_SECONDS)
