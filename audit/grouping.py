"""Lets threads that want to commit at the same moment share one commit.

Whoever finds no commit under way sends their own at once. Those who arrive meanwhile queue, and the
first of them then sends the whole queue. So nobody waits for a group to fill.
"""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

MAX_GROUP = 64
# After this many seconds in the queue, a thread stops waiting for a commit that may be stuck.
PATIENCE = 0.5


class _Member(Generic[T]):
    def __init__(self, work: T) -> None:
        self.work = work
        self.called = threading.Lock()
        self.called.acquire()
        self.leads = self.done = False
        self.error: BaseException | None = None


class Group(Generic[T]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: list[_Member[T]] = []
        self._busy = False

    def commit(
        self, work: T, send: Callable[[list[T]], None], undone: Callable[[BaseException], bool]
    ) -> None:
        """If a group fails with an error that left it `undone`, each member tries alone."""
        me = _Member(work)
        with self._lock:
            self._queue.append(me)
            me.leads, self._busy = not self._busy, True
        if not me.leads:
            self._wait(me)
        if me.leads:
            self._lead(me, send, undone)
        if me.error:
            raise me.error
        if not me.done:
            send([work])

    def _wait(self, me: _Member[T]) -> None:
        if me.called.acquire(timeout=PATIENCE):
            return
        with self._lock:
            if not me.leads and me in self._queue:
                self._queue.remove(me)
                return
        me.called.acquire()

    def _lead(
        self,
        me: _Member[T],
        send: Callable[[list[T]], None],
        undone: Callable[[BaseException], bool],
    ) -> None:
        with self._lock:
            members, self._queue = self._queue[:MAX_GROUP], self._queue[MAX_GROUP:]
        failure = None
        try:
            send([member.work for member in members])
        except BaseException as error:
            failure = error
        with self._lock:
            self._busy = bool(self._queue)
            if self._queue:
                self._queue[0].leads = True
                self._queue[0].called.release()
        final = failure if failure and (len(members) == 1 or not undone(failure)) else None
        for member in members:
            member.done, member.error = failure is None, final
            if member is not me:
                member.called.release()
