"""The work that every system does, described once."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

PAYLOAD_BYTES = 300
# Each system asks a person before these: for the plan, and then for the action.
APPROVED = ("write", "pay")
# A file in which every process notes when it approves, and when a step begins.
STAMPS = os.environ.get("BENCH_STAMPS")
IDLE_SECONDS = 0.15


class Work(NamedTuple):
    steps: list[str]  # Of "model", "read", "write" and "pay".
    laps: int = 1  # How often a run goes through them.

    @property
    def approvals(self) -> int:
        return self.laps * sum(step in APPROVED for step in self.steps)

    def result(self, text: str) -> str:
        for _ in range(self.laps * len(self.steps)):
            text = _after(text)
        return text


class Setup(NamedTuple):
    processes: int  # Celery workers, or processes of a peer.
    threads: int  # In each process that starts and approves runs.
    at_once: int  # Oversight's runs in progress. A peer has one for each thread.


# Runs one run for each input, and gives a function that fetches their results afterwards.
Play = Callable[[list[str]], Callable[[], list[str]]]


def payload(previous: str) -> str:
    """Depends on the step before, so a run's result shows that every step ran."""
    if STAMPS:
        _stamp("step")
    return _after(previous)


def _after(previous: str) -> str:
    return (sha256(previous.encode()).hexdigest() * 5)[:PAYLOAD_BYTES]


@contextmanager
def approving() -> Iterator[None]:
    """Where approvals are timed, the system is left alone before and after each."""
    if STAMPS:
        time.sleep(IDLE_SECONDS)
        _stamp("approval")
    yield
    if STAMPS:
        time.sleep(IDLE_SECONDS / 3)


def _stamp(what: str) -> None:
    now = time.monotonic()  # One clock for all processes.
    with Path(str(STAMPS)).open("a") as file:
        file.write(f"{what} {now}\n")


def require(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"The check failed that {what}.")
