"""Lets the branches of a run wait side by side, while only one at a time runs flow or engine code.

So history, plan and journal need no other lock, and a replay needs no particular order.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from queue import SimpleQueue

from approvals.gate.journal import Journal
from approvals.words import Status


@dataclass(eq=False)
class Waiter:
    ready: Callable[[], bool]
    # What the run would wait as, and until when, if this were all that it waited for.
    status: Status | None = None
    due: datetime | None = None
    turn: SimpleQueue[bool] = field(default_factory=SimpleQueue)


class Baton:
    """Whoever makes it holds it."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.waiters: list[Waiter] = []
        self.paused: list[Waiter] = []  # Apart, since a thousand may wait for people or time.
        self.draining: list[Waiter] = []
        self._mutex = threading.Lock()
        self._held = True
        self._away = 0

    def queue(self, waiter: Waiter) -> Waiter:
        with self._mutex:
            (self.paused if waiter.status else self.waiters).append(waiter)
        return waiter

    def wait(self, waiter: Waiter) -> bool:
        """Passes it on until the waiter is ready. False if nobody ever will be."""
        self.queue(waiter)
        self.pass_on()
        return waiter.turn.get()

    def pass_on(self, away: int = 0) -> None:
        with self._mutex:
            self._away += away
            self._held = False
            self._hand_over()

    @contextmanager
    def away(self) -> Iterator[None]:
        """For a call into the user's code or a model."""
        self.pass_on(away=1)
        try:
            yield
        finally:
            back = Waiter(lambda: True)
            with self._mutex:
                self.waiters.insert(0, back)  # An outcome is recorded before anything new starts.
                self._hand_over()
            back.turn.get()
            self._away -= 1

    def drain(self) -> None:
        """Returns once no call is in flight. Releasing the run sooner would leave one in doubt."""
        if self._away:
            self.draining.append(waiter := Waiter(lambda: False))
            self.wait(waiter)
            self.draining.remove(waiter)

    def poke(self) -> None:
        """From outside: time has passed, or a decision has come in."""
        with self._mutex:
            self._hand_over()

    def _hand_over(self) -> None:
        if self._held or not (self.waiters or self.paused):
            return
        self.journal.catch_up()
        everyone = chain(self.waiters, self.paused)
        chosen = next((w for w in everyone if self.journal.released or w.ready()), None)
        if chosen is None and self._away:
            return
        stalled = chosen is None
        # The last resort is one who ends the run. Anyone else pauses it.
        chosen = chosen or next(chain(self.draining, self.paused, self.waiters))
        (self.paused if chosen.status else self.waiters).remove(chosen)
        self._held = True
        chosen.turn.put(not stalled)
