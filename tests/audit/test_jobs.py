"""Background jobs: leases, cancelling, and giving up."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connections

from audit import jobs, log
from audit.access import Actor, Role, operator
from audit.errors import Forbidden, Invalid, Stale
from audit.models import Job
from tests.support.servers import wait_for

pytestmark = pytest.mark.usefixtures("db")

LEASE = timedelta(minutes=1)
CARLA = Actor("u-carla", "carla", frozenset({Role.COMPLIANCE}))


def now(job):
    return Job.objects.get(id=job.id)


def lose_lease(job):
    Job.objects.filter(id=job.id).update(due=datetime.now(UTC))


def apart(function, *arguments):
    try:
        return function(*arguments)
    finally:
        connections.close_all()


def test_a_job_ends_with_its_result_or_its_cause():
    def divide(parameters, progress):
        progress("Dividing", 1, 1)
        if parameters == "word":
            raise Invalid("That is no number.")
        return 6 // parameters

    started = [jobs.start(CARLA, "divide", given) for given in (2, "word", 0)]
    jobs.Runner({"divide": divide}, LEASE).drain()
    done, refused, crashed = map(now, started)
    assert (done.status, done.result, done.done, done.live) == ("completed", 3, 1, False)
    assert (refused.status, refused.error) == ("failed", "That is no number.")
    assert (crashed.status, crashed.error[:17]) == ("failed", "ZeroDivisionError")
    assert [event.entry["actor"] for event in log.read("jobs")] == ["u-carla"] * 3


def test_only_one_worker_gets_a_job():
    job = jobs.start(CARLA, "any", {})
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda _: apart(jobs.claim, LEASE), range(6)))
    assert [each.id for each in claims if each] == [job.id]


def test_a_lost_job_starts_again_and_its_first_worker_is_ignored():
    job = jobs.start(CARLA, "any", {})
    first = jobs.claim(LEASE)
    lose_lease(job)
    second = jobs.claim(LEASE)
    jobs.Attempt(first, LEASE).run({"any": lambda *_: "late"})
    assert (now(job).status, now(job).result) == ("running", None)
    jobs.Attempt(second, LEASE).run({"any": lambda *_: "again"})
    assert now(job).result == "again"


def test_a_job_that_keeps_losing_its_worker_is_given_up():
    job = jobs.start(CARLA, "any", {})
    for _ in range(jobs.MAX_ATTEMPTS):
        assert jobs.claim(LEASE)
        lose_lease(job)
    assert jobs.claim(LEASE) is None
    assert (now(job).status, "stopped 3 times" in now(job).error) == ("failed", True)


def test_a_running_job_shows_progress_keeps_its_lease_and_can_be_cancelled():
    ended = threading.Event()

    def endless(parameters, progress):
        try:
            while not ended.wait(0.01):
                progress("Counting", 3, 10)
        finally:
            ended.set()

    job = jobs.start(CARLA, "endless", {})
    with ThreadPoolExecutor(1) as pool:
        pool.submit(apart, jobs.Runner({"endless": endless}, timedelta(seconds=0.4)).drain)
        try:
            wait_for(lambda: now(job).done == 3, "progress")
            lease = now(job).due
            wait_for(lambda: now(job).due > lease, "a longer lease")
            with pytest.raises(Forbidden):
                jobs.cancel(Actor("u-other", "other", CARLA.roles), job)
            jobs.cancel(CARLA, job)
            wait_for(ended.is_set, "the work to stop")
        finally:
            ended.set()
    jobs.cancel(CARLA, job)
    assert now(job).status == "cancelled"
    assert [event.type for event in log.read("jobs")] == ["job.started", "job.cancelled"]


def test_jobs_are_limited_and_old_ones_are_pruned():
    started = [jobs.start(CARLA, "any", {}) for _ in range(jobs.MAX_LIVE)]
    with pytest.raises(Stale, match="5 unfinished"):
        jobs.start(CARLA, "any", {})
    for job in started[:2]:
        jobs.cancel(operator, job)
    Job.objects.exclude(id=started[1].id).update(created=datetime.now(UTC) - jobs.KEPT)
    jobs.prune()
    assert list(Job.objects.order_by("id")) == started[1:]
