"""Runs named SQL on either database, for the few statements that every step pays for.

A commit is all-or-nothing: on PostgreSQL it travels as one prepared statement, elsewhere as a
transaction. Commits that a process makes at the same moment travel together.
"""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from typing import Any

import psycopg
from django.db import Error

from audit import postgres
from audit.connections import borrowing, current, private
from audit.grouping import Group
from audit.statements import Commit, Conflict, Row, Statement, as_arrays, by_statement, in_dialect

# SQLite's own wait for the write lock polls with sleeps; threads queue here instead.
_sqlite_writer = threading.Lock()


def rows(sql: str, *params: Any) -> list[Row]:
    database = current()
    return borrowing(database, _EXECUTE[database.vendor], (sql, params))


def apply(commit: Commit, large: bool = False) -> None:
    """Commits all the changes or none. A large commit goes alone, and holds up no other."""
    database = current()
    if large or database.in_atomic_block or private.get():
        _send(database, [commit])
    else:
        _group.commit(commit, partial(_send, database))


def in_transaction() -> bool:
    return bool(current().in_atomic_block)


def _undone(error: BaseException) -> bool:
    """False if the commit may have landed: the connection was lost, or the server shut down."""
    if isinstance(error, Error) and current().vendor == "postgresql":
        state = getattr(error.__cause__, "sqlstate", None)
        return state is not None and not state.startswith(("08", "57"))
    return isinstance(error, Conflict | Error | UnicodeError)


def _send(database: Any, commits: list[Commit]) -> None:
    if database.vendor == "postgresql" and not database.in_atomic_block:
        borrowing(database, postgres.send, commits)
        return
    with nullcontext() if database.in_atomic_block or private.get() else _sqlite_writer:
        borrowing(database, partial(_in_turn, database), commits)


def _in_turn(database: Any, connection: Any, commits: list[Commit]) -> None:
    def execute(sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return _EXECUTE[database.vendor](connection, (sql, params))

    def change(statement: Statement, given: list[Row]) -> None:
        if database.vendor == "sqlite":
            found = [each for row in given for each in execute(statement.on_sqlite, row)]
        else:
            found = execute(statement.from_arrays(), as_arrays(given))
        if statement.required and len(found) != len(given):
            raise Conflict(statement)
        if statement.then:
            change(statement.then, found)

    nested = database.in_atomic_block
    execute("SAVEPOINT changes" if nested else "BEGIN IMMEDIATE")
    try:
        for statement, given in by_statement(commits).items():
            change(statement, given)
        execute("RELEASE changes" if nested else "COMMIT")
    except BaseException:
        # SQLite rolls back by itself on some errors, such as a full disk.
        if getattr(connection, "in_transaction", True):
            execute("ROLLBACK TO changes" if nested else "ROLLBACK")
        raise


def _on_postgres(connection: Any, query: tuple[str, Sequence[Any]]) -> list[Row]:
    sql, params = query
    cursor: psycopg.RawCursor[Row] = psycopg.RawCursor(connection)
    cursor.execute(in_dialect(sql, "postgresql"), params, prepare=bool(params))
    return cursor.fetchall() if cursor.rownumber is not None else []


def _on_sqlite(connection: Any, query: tuple[str, Sequence[Any]]) -> list[Row]:
    sql, params = query
    # Django keeps times in SQLite as naive UTC text.
    values = [
        str(param.astimezone(UTC).replace(tzinfo=None)) if isinstance(param, datetime) else param
        for param in params
    ]
    return list(connection.execute(in_dialect(sql, "sqlite"), values).fetchall())


_EXECUTE = {"postgresql": _on_postgres, "sqlite": _on_sqlite}
_group: Group[Commit] = Group(_undone)
