"""A worker takes on only as many runs as keep it busy, since a crash leaves them in doubt."""

import threading
import time
from datetime import timedelta

import pytest

from oversight import Effect, flow, tool
from oversight.engine import threads, worker
from oversight.engine.replay import Surroundings
from tests.support.driving import start

RUNS = 12
meeting = threading.Barrier(RUNS, timeout=60)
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


@pytest.fixture
def drained(db, monkeypatch):
    monkeypatch.setattr(threads, "calling", set())
    monkeypatch.setattr(worker, "CROWD", 2)
    monkeypatch.setattr(worker, "BATCH", 2)

    def drain(flow, patience):
        monkeypatch.setattr(worker, "CROWD_PATIENCE", patience)
        runs = [start(flow) for _ in range(RUNS)]
        one = worker.Worker(200, timedelta(minutes=5), Surroundings())
        while any(run.status in ("queued", "running") for run in runs):
            one.drain(call_again=lambda: None)
        assert {run.status for run in runs} == {"completed"}
        return runs

    return drain


@pytest.mark.once
def test_a_backlog_stays_in_the_database(drained):
    assert max(run.result for run in drained(busy, patience=600)) <= 4


@pytest.mark.once
@pytest.mark.parametrize(("slow", "patience"), [(slow_in_a_tool, 600), (slow_itself, 0.02)])
def test_slow_runs_keep_no_other_out(drained, slow, patience):
    """None can finish until all have begun."""
    drained(slow, patience)
