"""Runs named SQL on either database, for the few statements that every step pays for.

A commit is all-or-nothing: on PostgreSQL it travels as one prepared statement, elsewhere as a
transaction. Commits that a process makes at the same moment travel together.
"""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from operator import attrgetter
from typing import Any

import orjson
import psycopg
from django.db import Error, connections

from audit import prepared
from audit.grouping import Group
from audit.statements import Change, Statement, as_one, in_dialect

UNMET = "OV001"  # Raised by the database function audit_require.
MAX_SPELLED_OUT = 4  # Rows for one statement. Each number is a plan that connections keep.

# Set by `approvals.private`, so that a simulated run never reaches a real log.
private: ContextVar[Any] = ContextVar("private_database", default=None)

Row = tuple[Any, ...]
Commit = Sequence[Change]
Given = dict[Statement, list[Row]]

_RANK = attrgetter("rank")
_group: Group[Commit] = Group()
# SQLite's own wait for the write lock polls with sleeps; threads queue here instead.
_sqlite_writer = threading.Lock()


class Conflict(Exception):
    """A required statement missed a row, so nothing was written."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement.sql)
        self.statement = statement


def rows(sql: str, *params: Any) -> list[Row]:
    database = _database()
    with _Borrowed(database) as connection:
        return _EXECUTE[database.vendor](connection, sql, params)


def apply(commit: Commit, large: bool = False) -> None:
    """Commits all the changes or none. A large commit goes alone, and holds up no other."""
    database = _database()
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
    return isinstance(error, Conflict | Error | orjson.JSONEncodeError | UnicodeError)


def _send(database: Any, commits: list[Commit]) -> None:
    given: Given = {}
    for commit in commits:
        for statement, row in commit:
            given.setdefault(statement, []).append(row)
    statements = tuple(sorted(given, key=_RANK))
    if database.vendor != "postgresql" or database.in_atomic_block:
        _in_turn(database, statements, given)
        return
    with _Borrowed(database) as connection:
        try:
            _at_once(connection, statements, given, len(commits) == 1)
        except psycopg.Error as error:
            if error.sqlstate != UNMET:
                raise
            raise Conflict(statements[int(error.diag.message_detail or "")]) from None


def _at_once(connection: Any, statements: tuple[Statement, ...], given: Given, lone: bool) -> None:
    counts = [len(given[each]) for each in statements]
    if lone and max(counts, default=0) <= MAX_SPELLED_OUT:
        values = [value for each in statements for row in given[each] for value in row]
        prepared.execute(connection, tuple(zip(statements, counts, strict=True)), values)
    else:
        arrays = [_as_json(each, given[each]) for each in statements]
        required = [len(given[each]) for each in statements if each.required]
        _on_postgres(connection, as_one(statements), [*arrays, *required])


def _as_json(statement: Statement, given: list[Row]) -> str:
    named = [dict(zip(statement.names, row, strict=True)) for row in given]
    return orjson.dumps(named, option=orjson.OPT_UTC_Z).decode()


def _in_turn(database: Any, statements: tuple[Statement, ...], given: Given) -> None:
    nested = database.in_atomic_block
    queue = nullcontext() if nested or private.get() else _sqlite_writer
    with queue, _Borrowed(database) as connection:
        execute = partial(_EXECUTE[database.vendor], connection)
        execute("SAVEPOINT changes" if nested else "BEGIN IMMEDIATE", ())
        try:
            for statement in statements:
                own = given[statement]
                if database.vendor == "sqlite":
                    found = sum(len(execute(statement.on_sqlite, row)) for row in own)
                else:
                    found = len(execute(statement.from_json(), [_as_json(statement, own)]))
                if statement.required and found != len(own):
                    raise Conflict(statement)
            execute("RELEASE changes" if nested else "COMMIT", ())
        except BaseException:
            # SQLite rolls back by itself on some errors, such as a full disk.
            if getattr(database.connection, "in_transaction", True):
                execute("ROLLBACK TO changes" if nested else "ROLLBACK", ())
            raise


class _Borrowed:
    """The thread's connection if it has one, and otherwise one from the pool."""

    def __init__(self, database: Any) -> None:
        self.database, self.pool = database, None

    def __enter__(self) -> Any:
        database = self.database
        with database.wrap_database_errors:
            if database.connection is None and database.vendor == "sqlite":
                database.connect()
            if database.connection is not None:
                return database.connection
            self.pool = pool = database.pool
            if pool.closed:
                pool.open()
            self.connection = pool.getconn()
            return self.connection

    def __exit__(self, *raised: Any) -> None:
        if self.pool:
            self.pool.putconn(self.connection)
        self.database.wrap_database_errors.__exit__(*raised)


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


_EXECUTE = {"postgresql": _on_postgres, "sqlite": _on_sqlite}
