"""Calls a tool or a model in the run's own thread. Handing over would add a sixth to a step."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from approvals.gate.journal import Released
from approvals.words import Status
from oversight.engine.overruns import Watch
from oversight.engine.replay import Replay
from oversight.engine.threads import Abandoned, Ended, attempt, isolated

Hearing = Callable[[Ended], None]


def call_in_place(
    replay: Replay,
    call: Callable[[], Any],
    timeout: float,
    record: Hearing,
    late: Hearing | None = None,
) -> None:
    """`record` hears how the call ended or that it overran, and `late` what came of it then."""
    if replay.baton:  # The other branches must go on, whatever becomes of this call.
        record(attempt(call, timeout, late))
        return
    watch = Watch(timeout, partial(_abandon_thread, replay, timeout, record))
    ended = isolated(call)()
    if watch.stop():
        record(ended)
        return
    if late:
        late(ended)
    raise Released


def _abandon_thread(replay: Replay, timeout: float, record: Hearing) -> None:
    """The run's thread is stuck in the call, so the run is replayed in another."""
    try:
        with suppress(Released):
            record(Abandoned.after(timeout))
            replay.release(Status.QUEUED, datetime.now(UTC))
    finally:
        replay.journal.let_go()
