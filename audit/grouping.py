"""Lets threads that want to commit at the same moment share one commit.

Whoever finds no commit under way sends their own at once. Those who arrive meanwhile queue, and the
first of them then sends the whole queue. So nobody waits for a group to fill.
"""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_GROUP, WORTH_SENDING = 64, 24
# After this many seconds in the queue, a thread stops waiting for a commit that may be stuck.
PATIENCE = 0.5


class _Member(Generic[T]):
    def __init__(self, work: T) -> None:
        self.work = work
        self.called = threading.Lock()
        self.called.acquire()
        self.leads = self.done = self.hands_over = False
        self.error: BaseException | None = None
        self.next: _Member[T] | None = None


class Group(Generic[T]):
    """If a group fails with an error that left it `undone`, each member tries alone."""

    def __init__(self, undone: Callable[[BaseException], bool]) -> None:
        self._undone = undone
        self._lock = threading.Lock()
        self._queue: list[_Member[T]] = []
        self._busy = False

    def commit(self, work: T, send: Callable[[list[T]], None]) -> None:
        with self._lock:
            me = _Member(work) if self._busy else None
            self._busy = True
            if me:
                self._queue.append(me)
        if me is None:
            try:
                send([work])
            finally:
                self._hand_over()
            return
        self._wait(me)
        if me.leads:
            self._lead(send)
        # Each wakes the next. Woken at once, they would only take turns in failing to get the GIL.
        if me.next:
            me.next.called.release()
        elif me.hands_over:
            self._hand_over()
        if me.error:
            raise me.error
        if not me.done:
            send([work])

    def _wait(self, me: _Member[T]) -> None:
        while not me.called.acquire(timeout=PATIENCE):
            with self._lock:
                if me.leads or me.done or me.error:
                    return
                if me in self._queue:
                    self._queue.remove(me)
                    me.hands_over = True  # Whoever should have may never do so.
                    return

    def _lead(self, send: Callable[[list[T]], None]) -> None:
        with self._lock:
            members, self._queue = self._queue[:MAX_GROUP], self._queue[MAX_GROUP:]
        failure = None
        try:
            send([member.work for member in members])
        except BaseException as error:
            failure = error
        final = failure if failure and (len(members) == 1 or not self._undone(failure)) else None
        # The members are about to commit again, so a small group gains by letting them catch up.
        members[-1].hands_over = len(self._queue) < WORTH_SENDING
        if not members[-1].hands_over:
            self._hand_over()
        with self._lock:  # A member whose patience ends just now must not wake the next too soon.
            for member, following in zip(members, [*members[1:], None], strict=True):
                member.next, member.done, member.error = following, failure is None, final

    def _hand_over(self) -> None:
        with self._lock:
            self._busy = bool(self._queue)
            if self._queue and not self._queue[0].leads:
                self._queue[0].leads = True
                self._queue[0].called.release()
