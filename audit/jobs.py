"""Long work in the background. A job's row is the truth, and its work may start more than once."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import DatabaseError, connections, transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from audit import log
from audit.access import Actor, Role
from audit.errors import Refused, Stale
from audit.events import event
from audit.models import Job
from audit.signals import job_ready
from audit.values import Json

logger = logging.getLogger(__name__)

STREAM = "jobs"
MAX_ATTEMPTS = 3  # An error names it.
MAX_LIVE = 5  # For each owner.
KEPT = timedelta(days=7)
BEAT_SECONDS = 0.5

# Takes what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]
Work = Callable[[Json, Progress], Json]


class Interrupted(Exception):
    """Raised by `Progress` once the job was cancelled or another worker has taken it."""


def start(by: Actor, kind: str, parameters: Json, about: str = "") -> Job:
    """The caller checks the role that this kind needs."""
    with transaction.atomic():
        log.lock(STREAM)
        if Job.objects.filter(owner=by.id, due__isnull=False).count() >= MAX_LIVE:
            raise Stale(
                _("You have %(most)s unfinished jobs. Wait for one, or cancel one.")
                % {"most": MAX_LIVE}
            )
        job = Job.objects.create(
            kind=kind, about=about, owner=by.id, parameters=parameters, due=datetime.now(UTC)
        )
        _note(by, job, "job.started")
        transaction.on_commit(lambda: job_ready.send(None))
    return job


def cancel(by: Actor, job: Job) -> None:
    """Does nothing to a job that has ended."""
    if by.id != job.owner:
        by.require(Role.ADMIN)
    with transaction.atomic():
        log.lock(STREAM)
        live = Job.objects.filter(id=job.id, due__isnull=False)
        if live.update(status=Job.Status.CANCELLED, due=None):
            _note(by, job, "job.cancelled")


def _note(by: Actor, job: Job, type: str) -> None:
    log.record(STREAM, event(type, {"job": job.id, "kind": job.kind, "about": job.about}, by.id))


def latest(kind: str, about: str) -> Job | None:
    return Job.objects.filter(kind=kind, about=about).order_by("-id").first()


def due() -> QuerySet[Job]:
    return Job.objects.filter(due__lte=datetime.now(UTC))


def prune() -> None:
    Job.objects.filter(due=None, created__lt=datetime.now(UTC) - KEPT).delete()


def claim(lease: timedelta) -> Job | None:
    while job := due().order_by("due").first():
        unclaimed = due().filter(id=job.id, attempts=job.attempts)
        job.attempts += 1
        if job.attempts > MAX_ATTEMPTS:
            error = gettext_noop("Its worker stopped 3 times, so it was given up.")
            unclaimed.update(status=Job.Status.FAILED, due=None, error=error)
        elif unclaimed.update(
            status=Job.Status.RUNNING, attempts=job.attempts, due=datetime.now(UTC) + lease, done=0
        ):
            return job
    return None


class Attempt:
    """One worker's go at a claimed job."""

    def __init__(self, job: Job, lease: timedelta) -> None:
        self.job, self.lease = job, lease
        # Every write goes through this, so none lands after a cancel or another worker's claim.
        self._held = Job.objects.filter(id=job.id, attempts=job.attempts, status=Job.Status.RUNNING)
        self._progress: dict[str, Any] = {}
        self._over = threading.Event()

    def run(self, kinds: Mapping[str, Work]) -> None:
        heart = threading.Thread(target=self._beat, daemon=True, name="job-heartbeat")
        heart.start()
        try:
            outcome = self._outcome(kinds)
            self._held.update(due=None, **outcome, **self._progress)
        except Interrupted:
            pass
        finally:
            self._over.set()
            heart.join()

    def _outcome(self, kinds: Mapping[str, Work]) -> dict[str, Any]:
        try:
            result = kinds[self.job.kind](self.job.parameters, self._report)
        except (Interrupted, DatabaseError):  # After an outage it starts again with its next lease.
            raise
        except Refused as refusal:
            return {"status": Job.Status.FAILED, "error": str(refusal)}
        except Exception as error:
            logger.exception("Job %s failed", self.job.id)
            cause = f"{type(error).__name__}. The worker's output has the details."
            return {"status": Job.Status.FAILED, "error": cause}
        return {"status": Job.Status.COMPLETED, "result": result}

    def _report(self, doing: str, done: int, total: int) -> None:
        if self._over.is_set():
            raise Interrupted
        self._progress = {"doing": doing, "done": done, "total": total}

    def _beat(self) -> None:
        while not self._over.wait(min(BEAT_SECONDS, self.lease.total_seconds() / 4)):
            with suppress(DatabaseError):
                if not self._held.update(due=datetime.now(UTC) + self.lease, **self._progress):
                    self._over.set()
            connections.close_all()


class Runner:
    """Does one job at a time on a thread of its own, so that no job holds up Celery's threads."""

    def __init__(self, kinds: Mapping[str, Work], lease: timedelta) -> None:
        self.kinds, self.lease = kinds, lease
        self._wanted = threading.Event()
        self._started = threading.Lock()

    def nudge(self) -> None:
        self._wanted.set()
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True, name="jobs").start()

    def drain(self) -> None:
        while job := claim(self.lease):
            Attempt(job, self.lease).run(self.kinds)

    def _serve(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            try:
                self.drain()
            except Exception:
                logger.exception("Jobs cannot be done now, and will be later")
            connections.close_all()
