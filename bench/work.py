"""The work that every system does, described once."""

from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

PAYLOAD_BYTES = 300
# Each system asks a person before these: for the plan, and then for the action.
APPROVED = ("write", "pay")


class Work(NamedTuple):
    steps: list[str]  # Of "model", "read", "write" and "pay".
    laps: int = 1  # How often a run goes through them.

    @property
    def approvals(self) -> int:
        return self.laps * sum(step in APPROVED for step in self.steps)

    def result(self, text: str) -> str:
        for _ in range(self.laps * len(self.steps)):
            text = payload(text)
        return text


class Setup(NamedTuple):
    processes: int  # Celery workers, or processes of a peer.
    threads: int  # In each process that starts and approves runs.
    at_once: int  # Oversight's runs in progress. A peer has one for each thread.


# Runs one run for each input, and gives a function that fetches their results afterwards.
Play = Callable[[list[str]], Callable[[], list[str]]]


def payload(previous: str) -> str:
    """Depends on the step before, so a run's result shows that every step ran."""
    return (sha256(previous.encode()).hexdigest() * 5)[:PAYLOAD_BYTES]


def require(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"The check failed that {what}.")
