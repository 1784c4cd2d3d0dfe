"""The calls in the log, each once and in the order they were proposed, in bounded memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import orjson
from django.utils.translation import gettext_noop

from approvals.models import Run
from approvals.private import private_database
from approvals.words import Kind, stream_of
from audit import database, log
from audit.events import Event, timestamp
from audit.jobs import Progress
from audit.models import Entry

RUNS_AT_ONCE = 200
CALLS_AT_ONCE = 50
_GATE = ("tool.intent", "checkpoint.opened", "step.refused")
_OUTCOMES = ("checkpoint.decided", "tool.result", "tool.reconciled")

_CREATE = """
    CREATE TABLE calls (time, stream, seq, intent, rejected, returned,
        PRIMARY KEY (time, stream, seq)) WITHOUT ROWID"""
_ADD = "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)"
_NEXT = """
    SELECT * FROM calls WHERE (time, stream, seq) > (?, ?, ?) ORDER BY time, stream, seq LIMIT ?"""


class Recorded(NamedTuple):
    proposed: Event  # The gate's first word on it, or else the request that a reviewer rejected.
    intent: Event | None  # With the arguments that ran, if it did.
    rejected: bool
    returned: bool

    @property
    def met_by_plan(self) -> bool:
        """It ran on the approval of its plan, with no checkpoint of its own."""
        return self.intent is not None and "satisfied_by" in self.intent.body

    @property
    def stopped_by_plan(self) -> bool:
        """It never got past the approved plan, whatever policy says."""
        entry = self.proposed.entry
        return entry.get("kind") == Kind.PLAN or entry.get("rule") == "plan"


@dataclass
class _Place:
    time: str
    stream: str
    seq: int
    intent: int = 0
    rejected: bool = False
    returned: bool = False


class Calls:
    """Holds only places in the log, in a private database that sorts them on disk."""

    def __init__(self, outside: Context) -> None:
        self._outside, self._inside = outside, copy_context()
        self.count = 0

    def add(self, places: Iterable[_Place]) -> None:
        for place in places:
            database.rows(_ADD, *vars(place).values())
            self.count += 1

    def __iter__(self) -> Iterator[Recorded]:
        after = ("", "", 0)
        while rows := self._inside.run(database.rows, _NEXT, *after, CALLS_AT_ONCE):
            places = [_Place(*row) for row in rows]
            wanted = [(p.stream, seq) for p in places for seq in (p.seq, p.intent) if seq]
            events = self._outside.run(log.pick, wanted)
            for each in places:
                proposed, intent = events[each.stream, each.seq], (each.stream, each.intent)
                yield Recorded(proposed, events.get(intent), each.rejected, each.returned)
            after = rows[-1][:3]


@contextmanager
def calls_of_runs(since: datetime, until: datetime, progress: Progress) -> Iterator[Calls]:
    """Those before `until`, of every run that was active after `since`."""
    runs = Run.objects.filter(updated__gte=since, created__lt=until, drill=False).order_by("id")
    outside, total, done, after, end = copy_context(), runs.count(), 0, "", timestamp(until)
    with private_database():
        database.rows(_CREATE)
        calls = Calls(outside)
        while ids := [*runs.filter(id__gt=after).values_list("id", flat=True)[:RUNS_AT_ONCE]]:
            progress(gettext_noop("Reading runs"), done, max(total, done))
            entries = Entry.objects.filter(stream__in=map(stream_of, ids)).order_by("stream", "seq")
            rows = entries.values_list("stream", "type", "line").iterator(1000)
            for _, own in groupby(rows, key=lambda row: row[0]):
                read = (orjson.loads(line) for _, type, line in own if type in _GATE + _OUTCOMES)
                calls.add(place for place in _places(read) if place.time < end)
            done, after = done + len(ids), ids[-1]
        yield calls


def _places(entries: Iterable[dict[str, Any]]) -> Iterable[_Place]:
    """Folds one run's entries into a place for each call."""
    places: dict[str, _Place] = {}
    latest: dict[str, dict[str, Any]] = {}  # The gate's last event, by step.
    for entry in entries:
        step, kind = entry["step"] if "tool" in entry else "", entry.get("kind")
        if entry["type"] in _GATE and _holds_call(entry):
            place = places.setdefault(step, _Place(entry["time"], entry["stream"], entry["seq"]))
            # A change of plan is asked about before the call itself is.
            if step in latest and latest[step].get("kind") == Kind.PLAN:
                place.seq = entry["seq"]
            if entry["type"] == "tool.intent":
                place.intent = entry["seq"]
            latest[step] = entry
        elif step in places and (kind, entry.get("verdict")) == (Kind.ACTION, "reject"):
            places[step].seq, places[step].rejected = latest[step]["seq"], True
        elif step in places and (
            entry["type"] == "tool.result" or entry.get("verdict") == "happened"
        ):
            places[step].returned = True
    return places.values()


def _holds_call(entry: dict[str, Any]) -> bool:
    """Rules have no say on a model's call, a call out of reach or what became of one in doubt."""
    named = "effect" in entry and entry.get("tool") not in (None, "decide")
    return named and entry.get("kind") != Kind.IN_DOUBT
