"""Visits every route of the tests' table of routes, in a shop with a past: see `bench.growth`."""

# ruff: noqa: E402

import gc
import logging
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import django

import tests.conftest  # noqa: F401  The world needs it, and it must come before Django is set up.

django.setup()

from django.conf import settings
from django.db import connection

from approvals.models import Run
from approvals.words import LIVE
from audit import sealer
from audit.commands import prepare_database
from audit.models import Entry
from bench import copies, errands
from bench.stage import obey
from bench.work import require
from oversight.shop.flows import support
from tests.oversight import test_routes as table
from tests.support import driving, world
from tests.support.fixtures import Cast

PAST = timedelta(days=90)
# The table has each list once. These narrow them: to much, to little, and to nothing.
NARROWED = [
    *(
        table.get(f"/log?{query}", table.STAFF)
        for query in (
            *("type=checkpoint.decided", "tool=pay", "actor=rob", "stream=run/{run}"),
            *("flow=support", "flow=refund", "flow=straying", "flow=lookup,refund"),
            *("outcome=reject", "outcome=failed", "kind=plan", "kind=in_doubt"),
            *("article=14", "article=73", "flow=lookup&tool=pay", "tool=pay&outcome=deny"),
            *("flow=lookup&kind=plan", "kind=action&outcome=allow"),
        )
    ),
    *(
        table.get(f"/runs?{query}", table.PEOPLE)
        for query in ("status=completed", "status=waiting", "flow=payment", "flow=refund")
    ),
    table.get("/report/events?figure=edited", table.STAFF),
    table.call("GET", "/runs?status=failed", table.PEOPLE | table.AGENT),
    table.call("GET", "/checkpoints?status=pending", table.PEOPLE | table.AGENT),
]
# Rows that each table gave, in a scan or through any of its indexes.
ROWS_READ = """
    SELECT t.relname, t.seq_tup_read + coalesce(sum(i.idx_tup_read), 0)::bigint
    FROM pg_stat_user_tables t LEFT JOIN pg_stat_user_indexes i USING (relid)
    GROUP BY t.relname, t.seq_tup_read"""
LOG = ("audit_entry", "audit_body", "audit_leaf")


class Tour:
    def build(self, events: int) -> int:
        prepare_database()
        self.cast = Cast()
        self.world = world.build(self.cast)
        for order in ("A-1002", "A-1003"):
            message = f"Please refund 5 euros of {order}."
            refund = driving.run(support, self.cast.bot.actor, customer_id="C-1", message=message)
            while refund.status == "waiting":
                refund.approve(self.cast.rob.actor)
        ended = Run.objects.filter(drill=False).exclude(status__in=LIVE).order_by("id")
        originals = [copies.Original(run.id) for run in ended]
        length = sum(len(each.events) for each in originals) / len(originals)
        missing = events - Entry.objects.count()
        copies.copy_runs(originals, max(round(missing / length), 1), PAST)
        copies.catch_up()
        return Entry.objects.count()

    def plan(self, everything: bool) -> list[str]:
        """Pages and the API's reads, or with them all that writes, the commands and Python."""
        settings.ALLOWED_HOSTS.append("testserver")
        logging.getLogger("django.request").disabled = True  # Without workers, a check is 503.
        self.visits = dict(self._routes(everything))
        if everything:
            self.visits |= errands.of(self.cast, self.world)
        gc.freeze()
        return [*self.visits]

    def _routes(self, writes: bool) -> Iterator[tuple[str, Callable[[], object]]]:
        sessions = {role: self.cast.confirmed(name) for role, name in table.HOLDERS.items()}
        tokens = {role: self.cast.api(name) for role, name in table.HOLDERS.items()}
        nobody = table.halfway(self.cast.rita)
        for row in (row for row in table.ROUTES + NARROWED if writes or row.method == "GET"):
            if row.roles == table.ANYONE:
                yield f"{row.method} {row.address}", partial(self._visit, nobody, row, "")
                continue
            # Admins and compliance staff see the same rows. The others see only their own.
            for role in sorted(row.roles - ({"compliance"} if "admin" in row.roles else set())):
                client = (tokens if row.kind == "api" else sessions)[role]
                yield f"{row.method} {row.address}, {role}", partial(self._visit, client, row, role)

    def _visit(self, client: Any, row: Any, role: str) -> None:
        status = table.answer(client, row, self.world, table.HOLDERS.get(role))
        require(status in row.status, f"{row.address} answers {row.status}: {status}")

    def time(self, name: str) -> float:
        began = time.perf_counter()
        self.visits[name]()
        return 1000 * (time.perf_counter() - began)

    def rows(self, name: str) -> dict[str, int] | None:
        """Rows of the log that a visit reads, and rows of other tables. SQLite keeps no count."""
        if connection.vendor != "postgresql":
            return None
        before = _rows_read()
        self.visits[name]()
        read = {each: count - before[each] for each, count in _rows_read().items()}
        of_log = sum(read[each] for each in LOG)
        return {"log": of_log, "other": sum(read.values()) - of_log}


def _rows_read() -> dict[str, int]:
    """The test client keeps its connection, so this is the one that the visit used."""
    sealer.query("SELECT pg_stat_force_next_flush()")
    return dict(sealer.query(ROWS_READ))


if __name__ == "__main__":
    obey(Tour())
