"""DBOS, with workflows started directly and not through its queues.

To spare it work, a workflow says in memory that it needs an approval, where an application would
have to store that with `set_event`.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue

from dbos import DBOS

from bench.work import APPROVED, Play, Setup, Work, approving, payload, require

PATIENCE = 60
_asking: dict[str, SimpleQueue[str]] = {}


@DBOS.step()
def take_step(text: str) -> str:
    return payload(text)


@DBOS.workflow()
def follow(steps: list[str], laps: int, text: str) -> str:
    asking = _asking[text]
    for step in steps * laps:
        if step in APPROVED:
            asking.put(step)
            require(DBOS.recv(step, timeout_seconds=PATIENCE) == "approve", "it is approved")
        text = take_step(text)
    return text


@contextmanager
def playing(work: Work, setup: Setup) -> Iterator[Play]:
    def run(text: str) -> str:
        asking = _asking.setdefault(text, SimpleQueue())
        handle = DBOS.start_workflow(follow, work.steps, work.laps, text)
        for _ in range(work.approvals):
            step = asking.get(timeout=PATIENCE)
            with approving():
                DBOS.send(handle.workflow_id, "approve", step)
        handle.get_result()
        return handle.workflow_id

    def play(inputs: list[str]) -> Callable[[], list[str]]:
        ids = list(threads.map(run, inputs))
        return lambda: [DBOS.retrieve_workflow(each).get_result() for each in ids]

    DBOS(
        config={
            "name": "bench",
            "system_database_url": os.environ["DATABASE_URL"],
            "executor_id": str(os.getpid()),
            "log_level": "ERROR",
            "enable_otlp": False,
        }
    )
    DBOS.launch()
    try:
        with ThreadPoolExecutor(setup.threads) as threads:
            yield play
    finally:
        DBOS.destroy()
