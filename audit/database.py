"""Runs named SQL on either database, for the few statements that every step pays for.

A commit is all-or-nothing: on PostgreSQL it travels as one prepared statement, elsewhere as a
transaction. Commits that a process makes at the same moment travel together.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import Any

import orjson
import psycopg
from django.db import Error, connections

from audit.grouping import Group
from audit.statements import Change, Statement, as_one, in_dialect

UNMET = "OV001"  # Raised by the database function audit_require.
MAX_GROUPED_BYTES = 100_000  # A larger commit goes alone, and holds up no other.

# Set by `approvals.private`, so that a simulated run never reaches a real log.
private: ContextVar[Any] = ContextVar("private_database", default=None)

Row = tuple[Any, ...]
Execute = Callable[[str, Sequence[Any]], list[Row]]
Commit = list[tuple[Statement, bytes]]  # Each row as JSON.

_group: Group[Commit] = Group()
# SQLite's own wait for the write lock polls with sleeps; threads queue here instead.
_sqlite_writer = threading.Lock()


class Conflict(Exception):
    """A required statement missed a row, so nothing was written."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement.sql)
        self.statement = statement


def rows(sql: str, *params: Any) -> list[Row]:
    with _borrow(_database()) as execute:
        return execute(sql, params)


def apply(changes: Iterable[Change]) -> None:
    """Commits all the changes or none."""
    commit = [
        (
            statement,
            orjson.dumps(dict(zip(statement.names, row, strict=True)), option=orjson.OPT_UTC_Z),
        )
        for statement, row in changes
    ]
    database = _database()
    large = sum(len(row) for _, row in commit) > MAX_GROUPED_BYTES
    if large or database.in_atomic_block or private.get():
        _send(database, [commit])
    else:
        _group.commit(commit, partial(_send, database), partial(_undone, database))


def in_transaction() -> bool:
    return bool(_database().in_atomic_block)


def _database() -> Any:
    return private.get() or connections["default"]


def _undone(database: Any, error: BaseException) -> bool:
    """False if the commit may have landed: the connection was lost, or the server shut down."""
    if isinstance(error, Error) and database.vendor == "postgresql":
        state = getattr(error.__cause__, "sqlstate", None)
        return state is not None and not state.startswith(("08", "57"))
    return isinstance(error, Conflict | Error)


def _send(database: Any, commits: list[Commit]) -> None:
    given: dict[Statement, list[bytes]] = {}
    for commit in commits:
        for statement, row in commit:
            given.setdefault(statement, []).append(row)
    statements = tuple(sorted(given, key=lambda statement: statement.rank))
    arrays = [f"[{b','.join(given[each]).decode()}]" for each in statements]
    counts = [len(given[each]) for each in statements if each.required]
    if database.vendor == "postgresql" and not database.in_atomic_block:
        _at_once(database, statements, arrays, counts)
    else:
        _in_turn(database, statements, arrays, counts)


def _at_once(
    database: Any, statements: tuple[Statement, ...], arrays: list[str], counts: list[int]
) -> None:
    with _borrow(database) as execute:
        try:
            execute(as_one(statements), [*arrays, *counts])
        except psycopg.Error as error:
            if error.sqlstate != UNMET:
                raise
            raise Conflict(statements[int(error.diag.message_detail or "")]) from None


def _in_turn(
    database: Any, statements: tuple[Statement, ...], arrays: list[str], counts: list[int]
) -> None:
    nested = database.in_atomic_block
    with nullcontext() if nested or private.get() else _sqlite_writer, _borrow(database) as execute:
        execute("SAVEPOINT changes" if nested else "BEGIN IMMEDIATE", ())
        try:
            for place, statement in enumerate(statements):
                found = execute(statement.on(database.vendor), [arrays[place]])
                if statement.required and len(found) != counts[place]:
                    raise Conflict(statement)
            execute("RELEASE changes" if nested else "COMMIT", ())
        except BaseException:
            # SQLite rolls back by itself on some errors, such as a full disk.
            if getattr(database.connection, "in_transaction", True):
                execute("ROLLBACK TO changes" if nested else "ROLLBACK", ())
            raise


@contextmanager
def _borrow(database: Any) -> Iterator[Execute]:
    """Joins the thread's connection if it has one, and otherwise borrows one from the pool."""
    with database.wrap_database_errors:
        if database.vendor == "sqlite":
            if database.connection is None:
                database.connect()
            yield partial(_on_sqlite, database.connection)
        elif database.connection is not None:
            yield partial(_on_postgres, database.connection)
        else:
            pool = database.pool
            if pool.closed:
                pool.open()
            borrowed = pool.getconn()
            try:
                yield partial(_on_postgres, borrowed)
            finally:
                pool.putconn(borrowed)


def _on_postgres(connection: Any, sql: str, params: Sequence[Any]) -> list[Row]:
    cursor: psycopg.RawCursor[Row] = psycopg.RawCursor(connection)
    cursor.execute(in_dialect(sql, "postgresql"), params, prepare=bool(params))
    return cursor.fetchall() if cursor.rownumber is not None else []


def _on_sqlite(connection: Any, sql: str, params: Sequence[Any]) -> list[Row]:
    # Django keeps times in SQLite as naive UTC text.
    values = [
        str(param.astimezone(UTC).replace(tzinfo=None)) if isinstance(param, datetime) else param
        for param in params
    ]
    return list(connection.execute(in_dialect(sql, "sqlite"), values).fetchall())
