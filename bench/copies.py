"""Grows a log by copying runs that the engine made, far faster than it could make them all.

A copy has ids, times, salts and hashes of its own, so the log still verifies.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from multiprocessing import get_context
from typing import Any

import django
from django.db import connection, transaction
from django.db.models import F, Max, Model

from approvals import search
from approvals.attention import votes
from approvals.models import Bookmark, Checkpoint, Run
from approvals.words import id_prefix, stream_of
from audit import log, sealer
from audit.events import Event, Head, timestamp
from audit.models import Body, Entry, Leaf, Stream, Subject, Unsealed
from audit.subjects import subject_key
from oversight.monitoring import index
from oversight.register import firings

RUNS_IN_A_COMMIT = 1000
CUSTOMERS = 5000
FEW = 10_000  # Runs.
PROCESSES = 2
FOLLOWERS = (firings.follower, index.follower, votes.follower)

Rows = dict[type[Model], list[dict[str, Any]]]


class Original:
    def __init__(self, run_id: str) -> None:
        self.run = Run.objects.values().get(id=run_id)
        self.checkpoints = [*Checkpoint.objects.filter(run=run_id).values()]
        self.tags = [*Subject.objects.filter(stream=stream_of(run_id)).values("step").distinct()]
        self.events = log.read(stream_of(run_id))

    def copy(self, start: datetime, customer: str, rows: Rows) -> None:
        shift, run_id = start - self.run["created"], _id(start)
        head, ids = Head(stream_of(run_id)), {row["id"]: _id(start) for row in self.checkpoints}
        events = []
        for each in self.events:
            entry = each.entry | {"time": timestamp(each.time + shift)}
            if "checkpoint" in entry:
                entry["checkpoint"] = ids[entry["checkpoint"]]
            events.append(Event(entry, each.body))
        for event, link in zip(events, links := log.chain(head, events), strict=True):
            place = {"stream": head.stream, "seq": link.head.seq}
            named = {name: link.entry.get(name, "") for name in _REPEATED}
            rows[Entry].append(place | named | {"time": event.time, "line": link.line})
            rows[Body].append(place | {"salt": link.salt, "text": link.body})
        rows[Stream].append({"name": head.stream, "seq": len(links), "hash": links[-1].head.hash})
        rows[Run].append(_moved(self.run, shift) | {"id": run_id, "idempotency_key": ""})
        for row in self.checkpoints:
            own = {"id": ids[row["id"]], "run_id": run_id, "deadline": row["deadline"]}
            rows[Checkpoint].append(_moved(row, shift) | own)
        rows[Subject] += (tag | {"key": customer, "stream": head.stream} for tag in self.tags)


_REPEATED = ("type", "actor", "root", "flow", "tool", "verdict")


def copy_runs(originals: Sequence[Original], count: int, period: timedelta) -> None:
    """Takes the originals in turn, and spreads the copies over the period that has just ended."""
    first = datetime.now(UTC) - timedelta(minutes=1) - period
    batches = [range(count)[n : n + RUNS_IN_A_COMMIT] for n in range(0, count, RUNS_IN_A_COMMIT)]
    _share_out(partial(_copy, originals, first, period / count), batches, count > FEW)


def _copy(originals: Sequence[Original], first: datetime, gap: timedelta, numbers: range) -> None:
    rows: Rows = defaultdict(list)
    for number in numbers:
        customer = subject_key(f"customer {number % CUSTOMERS}")
        originals[number % len(originals)].copy(first + number * gap, customer, rows)
    with transaction.atomic():
        for model in filter(rows.get, rows):
            _insert(model._meta.db_table, rows[model])
        own = Entry.objects.filter(stream__in=[row["name"] for row in rows[Stream]])
        _insert(Unsealed._meta.db_table, [*own.values(entry_id=F("id"))])


def _share_out(work: Callable[[Any], None], parts: Iterable[Any], much: bool) -> None:
    """Over the cores, if that is worth starting processes and the database takes two writers."""
    if much and connection.vendor == "postgresql":
        with ProcessPoolExecutor(PROCESSES, get_context("spawn"), django.setup) as processes:
            [*processes.map(work, parts)]
    else:
        [*map(work, parts)]


def catch_up() -> None:
    """What a scheduler would have done by now, and the database by itself."""
    _analyse()
    sealer.seal()
    _share_out(_follow, range(len(FOLLOWERS) + 1), Run.objects.count() > FEW)
    _analyse()


def _follow(number: int) -> None:
    if number < len(FOLLOWERS):
        FOLLOWERS[number].follow()
        return
    last = Leaf.objects.aggregate(last=Max("index"))["last"]
    while not Bookmark.objects.filter(name="search", position__gt=last).exists():
        search.follow_log()


def _analyse() -> None:
    """Nothing gathers statistics for SQLite in use, so it gets none here."""
    if connection.vendor == "postgresql":
        sealer.query("VACUUM ANALYZE")


def _insert(table: str, rows: list[dict[str, Any]]) -> None:
    into = f"{table} ({', '.join(map(connection.ops.quote_name, rows[0]))})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {into} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row([*row.values()])
        else:
            marks = ", ".join(["%s"] * len(rows[0]))
            values = [[*map(_for_sqlite, row.values())] for row in rows]
            cursor.executemany(f"INSERT INTO {into} VALUES ({marks})", values)


def _for_sqlite(value: Any) -> Any:
    adapt = connection.ops.adapt_datetimefield_value
    return adapt(value) if isinstance(value, datetime) else value


def _moved(row: dict[str, Any], shift: timedelta) -> dict[str, Any]:
    return row | {name: at + shift for name, at in row.items() if isinstance(at, datetime)}


def _id(made: datetime) -> str:
    return id_prefix(made.timestamp()) + os.urandom(9).hex()
