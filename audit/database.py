"""Runs named SQL on either database, for the few statements that every step pays for.

Statements use `?` for parameters and the placeholders in `DIALECTS`. A group of changes is
all-or-nothing: on PostgreSQL it travels as one prepared statement, elsewhere as a transaction.
"""

import itertools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
from django.db import connections

DIALECTS = {
    "postgresql": {
        "now": "clock_timestamp()",
        "for_share": "FOR SHARE",
        "skip_locked": "FOR UPDATE SKIP LOCKED",
    },
    # SQLite has one writer at a time, which is stronger than either lock.
    "sqlite": {"now": "strftime('%Y-%m-%d %H:%M:%f', 'now')", "for_share": "", "skip_locked": ""},
}
UNMET = "OV001"  # Raised by the database function audit_require.

# Set by `oversight.testing`, so that a simulated run never reaches a real log.
private: ContextVar[Any] = ContextVar("private_database", default=None)

# SQLite's own wait for the write lock polls with sleeps; threads queue here instead.
_sqlite_writer = threading.Lock()

Row = tuple[Any, ...]
Execute = Callable[[str, Sequence[Any]], list[Row]]


class Change(NamedTuple):
    """A statement that must find or change a row, unless it is not `required`."""

    sql: str
    params: Sequence[Any]
    required: bool = True


class Conflict(Exception):
    """A required change found no row, so nothing was written."""

    def __init__(self, change: Change) -> None:
        super().__init__(change.sql)
        self.sql = change.sql


def rows(sql: str, *params: Any) -> list[Row]:
    with _borrow(_database()) as execute:
        return execute(sql, params)


def apply(changes: Sequence[Change]) -> None:
    """Commits all the changes or none. Required ones take their locks in the order given."""
    database = _database()
    if database.vendor == "postgresql" and not database.in_atomic_block:
        _apply_at_once(database, changes)
    else:
        _apply_in_turn(database, changes)


def in_transaction() -> bool:
    return bool(_database().in_atomic_block)


def marks(columns: int, count: int = 1) -> str:
    return ",".join([f"({','.join('?' * columns)})"] * count)


def _database() -> Any:
    return private.get() or connections["default"]


def _apply_at_once(database: Any, changes: Sequence[Change]) -> None:
    sql = _as_one(tuple((change.sql, change.required) for change in changes))
    with _borrow(database) as execute:
        try:
            execute(sql, [param for change in changes for param in change.params])
        except psycopg.Error as error:
            if error.sqlstate != UNMET:
                raise
            raise Conflict(changes[int(error.diag.message_detail or "")]) from None


def _apply_in_turn(database: Any, changes: Sequence[Change]) -> None:
    nested = database.in_atomic_block
    with nullcontext() if nested else _sqlite_writer, _borrow(database) as execute:
        execute("SAVEPOINT changes" if nested else "BEGIN IMMEDIATE", ())
        try:
            for change in changes:
                if not execute(_returning(change.sql), change.params) and change.required:
                    raise Conflict(change)
            execute("RELEASE changes" if nested else "COMMIT", ())
        except BaseException:
            # SQLite rolls back by itself on some errors, such as a full disk.
            if getattr(database.connection, "in_transaction", True):
                execute("ROLLBACK TO changes" if nested else "ROLLBACK", ())
            raise


def _returning(sql: str) -> str:
    return sql if sql.lstrip().startswith("SELECT") else f"{sql} RETURNING 1"


@lru_cache(maxsize=512)
def _as_one(shape: tuple[tuple[str, bool], ...]) -> str:
    parts = ",".join(f"c{n} AS ({_returning(sql)})" for n, (sql, _) in enumerate(shape))
    checks = ",".join(
        f"audit_require(EXISTS(SELECT FROM c{n}), {n})"
        for n, (_, required) in enumerate(shape)
        if required
    )
    return f"WITH {parts} SELECT {checks}"


@lru_cache(maxsize=512)
def _in_dialect(sql: str, vendor: str) -> str:
    sql = sql.format_map(DIALECTS[vendor])
    numbers = itertools.count(1)
    return sql if vendor == "sqlite" else re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


@contextmanager
def _borrow(database: Any) -> Iterator[Execute]:
    """Joins the thread's connection if it has one, and otherwise borrows one from the pool."""
    with database.wrap_database_errors:
        if database.vendor == "sqlite":
            if database.connection is None:
                database.connect()
            yield lambda sql, params: _on_sqlite(database.connection, sql, params)
        elif database.connection is not None:
            yield lambda sql, params: _on_postgres(database.connection, sql, params)
        else:
            pool = database.pool
            if pool.closed:
                pool.open()
            borrowed = pool.getconn()
            try:
                yield lambda sql, params: _on_postgres(borrowed, sql, params)
            finally:
                pool.putconn(borrowed)


def _on_postgres(connection: Any, sql: str, params: Sequence[Any]) -> list[Row]:
    cursor: psycopg.RawCursor[Row] = psycopg.RawCursor(connection)
    cursor.execute(_in_dialect(sql, "postgresql"), params, prepare=bool(params))
    return cursor.fetchall() if cursor.rownumber is not None else []


def _on_sqlite(connection: Any, sql: str, params: Sequence[Any]) -> list[Row]:
    # Django keeps times in SQLite as naive UTC text.
    values = [
        str(param.astimezone(UTC).replace(tzinfo=None)) if isinstance(param, datetime) else param
        for param in params
    ]
    return list(connection.execute(_in_dialect(sql, "sqlite"), values).fetchall())
