"""Finds the thread's database, and lends it a connection for one query or commit."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import psycopg
from django.db import connections
from psycopg.pq import TransactionStatus

T = TypeVar("T")

# Set by `approvals.private`, so that a simulated run never reaches a real log.
private: ContextVar[Any] = ContextVar("private_database", default=None)
# A pool hands out its connections in turn. Keeping one back keeps its plans and caches warm.
_kept: list[tuple[Any, Any]] = []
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
        pool, connection = _take_kept() or _from_pool(database.pool)
        try:
            return work(connection, given)
        finally:
            if not _kept and _can_spare(pool, connection):
                _kept.append((pool, connection))
            else:
                pool.putconn(connection)
    except (psycopg.Error, database.Database.Error):
        with database.wrap_database_errors:
            raise


def _can_spare(pool: Any, connection: Any) -> bool:
    return (
        connection.pgconn.transaction_status == TransactionStatus.IDLE
        and pool.max_size >= _SMALLEST_POOL
        and not pool.get_stats()["requests_waiting"]
    )


def _from_pool(pool: Any) -> tuple[Any, Any]:
    if pool.closed:
        pool.open()
    return pool, pool.getconn()


def _take_kept() -> tuple[Any, Any] | None:
    try:
        return _kept.pop()
    except IndexError:
        return None


def hand_back() -> None:
    """Before the pool is checked or closed."""
    while kept := _take_kept():
        kept[0].putconn(kept[1])
