"""A worker under a backlog takes on only what keeps it busy, and keeps what it has taken."""

import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from approvals import runs
from approvals.gate.journal import Journal, claim, renew_overdue
from approvals.models import Run
from audit.access import operator
from oversight import Effect, flow, tool
from oversight.engine import threads, worker
from oversight.engine.replay import Surroundings
from tests.support.driving import start
from tests.support.servers import wait_for

RUNS = 12
meeting = threading.Barrier(RUNS, timeout=60)
may_end = threading.Event()
held = []


def dawdle():
    held.append(threading.get_ident())
    time.sleep(0.05)
    most = len(held)
    held.remove(threading.get_ident())
    return most


@flow
def busy() -> int:
    return dawdle()


@tool(effect=Effect.READ)
def meet() -> None:
    meeting.wait()


@flow(tools=[meet])
def slow_in_a_tool() -> None:
    meet()


@flow
def slow_itself() -> None:
    meeting.wait()


@flow
def lasting() -> None:
    may_end.wait(90)


@contextmanager
def draining(one):
    """Runs of `lasting` last as long as this."""
    may_end.clear()
    thread = threading.Thread(target=one.drain, args=[lambda: None])
    thread.start()
    try:
        yield
    finally:
        may_end.set()
        thread.join()


@pytest.fixture
def drained(db, monkeypatch):
    monkeypatch.setattr(threads, "calling", set())
    monkeypatch.setattr(worker, "CROWD", 2)
    monkeypatch.setattr(worker, "BATCH", 2)

    def drain(flow, patience):
        monkeypatch.setattr(worker, "CROWD_PATIENCE", patience)
        started = [start(flow) for _ in range(RUNS)]
        one = worker.Worker(200, timedelta(minutes=5), Surroundings())
        while any(run.status in ("queued", "running") for run in started):
            one.drain(call_again=lambda: None)
        assert {run.status for run in started} == {"completed"}
        return started

    return drain


@pytest.mark.once
def test_a_backlog_stays_in_the_database(drained):
    assert max(run.result for run in drained(busy, patience=600)) <= 4


@pytest.mark.once
@pytest.mark.parametrize(("slow", "patience"), [(slow_in_a_tool, 600), (slow_itself, 0.02)])
def test_slow_runs_keep_no_other_out(drained, slow, patience):
    """None can finish until all have begun."""
    drained(slow, patience)


@pytest.mark.once
def test_a_rested_worker_calls_the_others_before_it_has_taken_a_burst(db):
    started, left = [start(busy) for _ in range(RUNS)], []

    def count_the_rest():
        left.append(Run.objects.filter(status="queued").count())

    one = worker.Worker(200, timedelta(minutes=5), Surroundings(), count_the_rest)
    one.drain(call_again=lambda: None)
    assert left[0] == RUNS - worker.FIRST_SHARE
    assert {run.status for run in started} == {"completed"}


@pytest.mark.once
def test_a_worker_that_only_waits_for_a_slow_run_shares_the_next_burst(db, monkeypatch):
    def noting(most, lease):
        shares.append(most)
        return claim(most, lease)

    shares, slow = [], start(lasting)
    monkeypatch.setattr(worker, "BATCH", 4)
    monkeypatch.setattr(worker, "claim", noting)
    for _ in range(RUNS):
        start(busy)
    one = worker.Worker(200, timedelta(minutes=5), Surroundings())
    with draining(one):
        wait_for(lambda: 4 in shares and shares[-1] == worker.FIRST_SHARE, "small shares again", 20)
        assert slow.status == "running"


def test_a_worker_keeps_its_lease_while_its_heartbeat_is_behind(db, monkeypatch):
    monkeypatch.setattr(Journal, "beat", lambda journal: None)
    started, lease = start(lasting), timedelta(seconds=0.4)
    one = worker.Worker(1, lease, Surroundings())
    with draining(one):
        started.reaches("running")
        first_end = datetime.now(UTC) + lease
        wait_for(lambda: Run.objects.get().due > first_end, "a renewal", 30)
    started.reaches("completed")


@pytest.mark.parametrize("others", [0, 5])
def test_only_the_holder_renews_a_lease(db, others):
    stopped, taken, *kept = [start(busy) for _ in range(3 + others)]
    journals = claim(10, timedelta(0))
    for journal in journals:
        journal._renewed -= timedelta(days=1)
    runs.stop(operator, stopped.id)
    Run.objects.filter(id=taken.id).update(epoch=2)
    renew_overdue(journals, timedelta(hours=1))
    renewed = Run.objects.filter(due__gt=datetime.now(UTC))
    assert {run.id for run in renewed} == {run.id for run in kept}
