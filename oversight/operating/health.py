"""Whether work gets done, judged by what workers and the sealer last did."""

import math
import time
from datetime import UTC, datetime

from approvals.models import Bookmark
from audit.witness import watch

PULSE_SECONDS = 5  # The scheduler wakes a worker this often, even with nothing to do.
PATIENCE = 30
PULSE = "pulse"  # A bookmark, whose position is a Unix time.


class Pulse:
    """Says that a worker has taken a wake-up from the broker and looked for runs."""

    def __init__(self) -> None:
        self._next = 0.0

    def note(self) -> None:
        if time.monotonic() >= self._next:  # A busy worker takes many wake-ups a second.
            self._next = time.monotonic() + PULSE_SECONDS / 2
            Bookmark.objects.bulk_create(
                [Bookmark(name=PULSE, position=int(time.time()))],
                update_conflicts=True,
                unique_fields=["name"],
                update_fields=["position"],
            )


def worker_silence() -> float:
    last = Bookmark.objects.filter(name=PULSE).first()
    return age(datetime.fromtimestamp(last.position, UTC)) if last else math.inf


def seal_lag() -> float:
    return age(watch.unsealed_since())


def age(moment: datetime | None) -> float:
    return max((datetime.now(UTC) - moment).total_seconds(), 0) if moment else 0


def checks() -> dict[str, bool]:
    return {
        "workers": worker_silence() <= PATIENCE,
        "sealing": seal_lag() <= PATIENCE,
        "log": not watch.alarm(),
    }
