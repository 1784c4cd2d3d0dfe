"""Finds the thread's database, and lends it a connection for one query or commit."""

from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic
from typing import Any, TypeVar

import psycopg
from django.db import connections
from psycopg.pq import TransactionStatus

T = TypeVar("T")

# Set by `approvals.private`, so that a simulated run never reaches a real log.
private: ContextVar[Any] = ContextVar("private_database", default=None)
# A pool hands out its connections in turn. Keeping one back keeps its plans and caches warm.
_kept: list[tuple[Any, Any, float]] = []  # With its pool, and until when.
KEPT_SECONDS = 1.0  # After its next use it then goes back, to whoever waits or to be retired.
_SMALLEST_POOL = 4  # That can spare it.


def current() -> Any:
    return private.get() or connections["default"]


def borrowing(database: Any, work: Callable[[Any, Any], T], given: Any) -> T:
    """Does `work(connection, given)` on the thread's connection, or else on one from the pool."""
    try:
        if database.connection is None and database.vendor == "sqlite":
            database.connect()
        if database.connection is not None:
            return work(database.connection, given)
        pool, connection, until = _take_kept() or _from_pool(database.pool)
        try:
            return work(connection, given)
        finally:
            idle = connection.pgconn.transaction_status == TransactionStatus.IDLE
            if idle and not _kept and monotonic() < (until := until or _spared_until(pool)):
                _kept.append((pool, connection, until))
            else:
                pool.putconn(connection)
    except (psycopg.Error, database.Database.Error):
        with database.wrap_database_errors:
            raise


def _spared_until(pool: Any) -> float:
    spare = pool.max_size >= _SMALLEST_POOL and not pool.get_stats()["requests_waiting"]
    return monotonic() + KEPT_SECONDS if spare else 0


def _from_pool(pool: Any) -> tuple[Any, Any, float]:
    if pool.closed:
        pool.open()
    return pool, pool.getconn(), 0


def _take_kept() -> tuple[Any, Any, float] | None:
    try:
        return _kept.pop()
    except IndexError:
        return None


def hand_back() -> None:
    """Before the pool is checked or closed."""
    while kept := _take_kept():
        kept[0].putconn(kept[1])
