"""One process's share of the work: it claims ready runs and gives each a thread."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.db import close_old_connections

from approvals.gate.journal import Journal, claim, renew_overdue
from oversight.engine import threads
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings

logger = logging.getLogger(__name__)

# A worker that has rested begins on a burst in small shares, so that the others get theirs.
FIRST_SHARE, BATCH = 2, 32
HEAD_START = 0.002  # Seconds for them to hear of it.
# Runs that wait for this process or the database, and not for a call. More would finish no sooner,
# and a crash leaves in doubt every write whose result waits its turn to be committed.
CROWD = 32
CROWD_PATIENCE = 0.25  # Then it claims all the same, so that slow flow code holds up no other run.
CROWD_LOOK = 0.005  # A run that enters a call leaves the crowd without a nudge.
DRAIN_SECONDS = 30
POLL_SECONDS = 0.25
SKEW = 0.05  # Until a second look. Whoever made a run due may have a clock that is ahead.


class Worker:
    def __init__(
        self,
        capacity: int,
        lease: timedelta,
        surroundings: Surroundings,
        call_others: Callable[[], None] = lambda: None,
    ) -> None:
        self._call_others = call_others
        self.capacity, self.lease = capacity, lease
        self.surroundings = surroundings
        self._active: set[Journal] = set()
        self._nudged = threading.Event()
        self._draining = threading.Lock()
        self._heart: threading.Thread | None = None

    def drain(self, call_again: Callable[[], None]) -> None:
        """Works through ready runs for a bounded time. A second caller only nudges the first."""
        self._nudged.set()
        until = time.monotonic() + DRAIN_SECONDS
        # Looks again after unlocking, for a nudge that came just before.
        while self._nudged.is_set() and self._draining.acquire(blocking=False):
            try:
                finished = self._drain(until)
            finally:
                self._draining.release()
            if not finished:
                call_again()
                return

    def nudge(self, call_again: Callable[[], None]) -> None:
        """`drain`, for a caller that cannot wait."""
        self._nudged.set()
        if not self._draining.locked():
            threads.spawn(partial(self.drain, call_again))

    def _drain(self, until: float) -> bool:
        looked, taken = time.monotonic(), 0
        while time.monotonic() < until and not self.surroundings.closing.is_set():
            nudged = self._nudged.is_set()
            self._nudged.clear()
            crowded = len(self._active) - len(threads.calling) > CROWD
            if crowded and time.monotonic() - looked < CROWD_PATIENCE:
                self._nudged.wait(CROWD_LOOK)
                continue
            looked = time.monotonic()
            share = FIRST_SHARE if taken < BATCH // 2 else BATCH
            room = min(self.capacity - len(self._active), share)
            claimed = claim(room, self.lease) if room > 0 else []
            taken += len(claimed)
            for journal in claimed:
                self._start(journal)
            if not (self._active or nudged):
                return True
            if len(claimed) < share:
                if nudged and not claimed:
                    self._nudged.wait(SKEW)
                elif not self._nudged.wait(POLL_SECONDS):
                    taken = 0
            elif share == FIRST_SHARE:
                self._call_others()
                time.sleep(HEAD_START)
        return False

    def _start(self, journal: Journal) -> None:
        if self._heart is None:
            self._heart = threading.Thread(target=self._beat, daemon=True, name="heartbeat")
            self._heart.start()
            threading.Thread(target=self._keep_leases, daemon=True, name="leases").start()
        # The place is free as soon as the run is released, even if the flow never unwinds.
        journal.on_release = self._free
        self._active.add(journal)
        threads.spawn(partial(self._execute, journal))

    def _execute(self, journal: Journal) -> None:
        execute(journal, self.surroundings)
        close_old_connections()

    def _free(self, journal: Journal) -> None:
        self._active.discard(journal)
        self._nudged.set()

    def _beat(self) -> None:
        while True:
            time.sleep(min(self.lease.total_seconds() / 8, 0.5))
            for journal in self._active.copy():
                try:
                    journal.beat()
                except Exception:
                    logger.exception("Run %s: the heartbeat failed", journal.run_id)

    def _keep_leases(self) -> None:
        while True:
            time.sleep(self.lease.total_seconds() / 16)
            try:
                renew_overdue(self._active.copy(), self.lease)
            except Exception as error:
                logger.warning("Leases cannot be renewed: %s", error)

    def close(self) -> None:
        """Claims nothing more. Each run is handed back before its next step."""
        self.surroundings.closing.set()
        self._nudged.set()

    def wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (self._draining.locked() or self._active) and time.monotonic() < until:
            time.sleep(0.02)
