"""Replays unfinished runs under the loaded code, as far as their records go and no further."""

import threading
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple, cast

from django.db import connection

from approvals import catalog
from approvals.gate.journal import Journal, Released
from approvals.models import Run
from approvals.words import LIVE, Status, stream_of
from audit import log
from audit.errors import Invalid
from audit.events import Event
from audit.statements import Change
from oversight.engine import threads
from oversight.engine.execution import execute
from oversight.engine.preparing import on_record
from oversight.engine.replay import REFUSALS, Surroundings
from oversight.tools import Tool

PATIENCE = 30  # Seconds for one run.


class Checked(NamedTuple):
    run: str
    flow: str
    status: str
    trouble: str  # Empty if it can go on.


class _Unwritten(Journal):
    """Keeps how the run would have been released, and stores nothing."""

    ending: Event | None = None

    def _write(
        self,
        last: Event | None,
        conditions: Sequence[Change],
        status: Status | None,
        due: datetime | None,
    ) -> None:
        if self.released:
            raise Released
        if status:
            self.ending = last
            self.let_go()


def forbid_writes() -> None:
    """For this whole process, before it connects. A replay runs code that is not deployed yet."""
    options = connection.settings_dict["OPTIONS"]
    if connection.vendor == "postgresql":
        options["options"] += " -c default_transaction_read_only=on"
    else:
        options["init_command"] += "; PRAGMA query_only=ON"


def check_runs() -> Iterator[Checked]:
    # Only columns that every release has, since the deploy has yet to migrate.
    live = Run.objects.filter(status__in=LIVE).order_by("id").values_list("id", "flow", "status")
    for run_id, flow, status in live:
        events = log.read(stream_of(run_id))
        if not {"outside", "drill"} & events[0].entry.keys():
            yield Checked(run_id, flow, status, _trouble(run_id, events))


def _trouble(run_id: str, events: list[Event]) -> str:
    journal, released = _Unwritten(run_id, 0, 0, events, timedelta()), threading.Event()
    journal.on_release = lambda _: released.set()
    surroundings = Surroundings()
    # A worker that is closing hands a run back just before anything new would happen.
    surroundings.closing.set()
    threads.spawn(partial(execute, journal, surroundings))
    if not released.wait(PATIENCE):
        return f"would hang. Its replay took more than {PATIENCE} seconds."
    words = {"run.blocked": "would be blocked", "run.failed": "would fail"}
    if (ending := journal.ending) and ending.type in words:
        return f"{words[ending.type]}. {ending.body['error']}"
    return next(filter(None, map(_misfit, journal.history.steps.values())), "")


def _misfit(step: list[Event]) -> str:
    """The replay ends before a call that waits, whose arguments are validated only as it starts."""
    last, name = step[-1], step[-1].entry.get("tool")
    waits = last.type.startswith("checkpoint.") and last.verdict not in (*REFUSALS, "happened")
    if waits and name in catalog.tools and (given := on_record(step)) is not None:
        try:
            cast(Tool[..., Any], catalog.tools[name]).final_arguments(given)
        except Invalid as error:
            return f"would be blocked. The recorded arguments of {name} no longer fit: {error}"
    return ""
