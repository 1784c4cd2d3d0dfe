"""Sends commits to PostgreSQL as one prepared statement, through libpq itself.

A cursor would spend longer on adapting some forty parameters than the database does on them.
"""

import os
import select
import threading
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import chain
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psycopg
from psycopg import errors, generators
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult

from audit.statements import (
    Commit,
    Conflict,
    Statement,
    as_arrays,
    by_statement,
    for_any_rows,
    for_these_rows,
)

UNMET = b"OV001"  # Raised by the database function audit_require.
MAX_SPELLED_OUT = 16  # Rows in a lone commit. Each mix of them is a plan that connections keep.
# Seconds. A thread that commits this often, to a database this near, polls for the reply.
# Going to sleep and being woken would add a tenth to the time of its step.
HURRY = 0.001

# In binary nothing is escaped, so the server has nothing to parse.
_dump_texts = Transformer().get_dumper([""], PyFormat.BINARY).dump

Connection = psycopg.Connection[Any]


class _Prepared(NamedTuple):
    name: bytes
    sql: bytes
    formats: list[Format]
    statements: tuple[Statement, ...]  # In the order of the SQL.


class _Pace:
    """Of this process's last commit."""

    thread, began, ended = 0, 0.0, 0.0


_known: WeakKeyDictionary[Connection, set[bytes]] = WeakKeyDictionary()
_last = _Pace()


def send(connection: Connection, commits: Sequence[Commit]) -> None:
    params: list[Any]
    if len(commits) == 1 and len(commits[0]) <= MAX_SPELLED_OUT:
        statements, rows = zip(*commits[0], strict=True)
        params = [None if value is None else f"{value}".encode() for value in chain(*rows)]
        _execute(connection, _for_these_rows(statements), params)
        return
    given = by_statement(commits)
    params = [_dump_texts(column) for rows in given.values() for column in as_arrays(rows)]
    params += [b"%d" % len(rows) for statement, rows in given.items() if statement.required]
    _execute(connection, _for_any_rows(tuple(given)), params)


@lru_cache(maxsize=512)
def _for_these_rows(statements: tuple[Statement, ...]) -> _Prepared:
    types = chain(*(each.types for each in statements))
    # In the text format, libpq would cut a string at a NUL where the server should refuse it.
    formats = [Format.BINARY if type == "text" else Format.TEXT for type in types]
    return _named(for_these_rows(statements), formats, tuple(sorted({*statements})))


@lru_cache(maxsize=512)
def _for_any_rows(statements: tuple[Statement, ...]) -> _Prepared:
    formats = [Format.BINARY for each in statements for _ in each.types]
    formats += [Format.TEXT for each in statements if each.required]
    return _named(for_any_rows(statements), formats, statements)


def _named(sql: str, formats: list[Format], statements: tuple[Statement, ...]) -> _Prepared:
    name = sha256(sql.encode()).hexdigest()[:32]
    return _Prepared(name.encode(), sql.encode(), formats, statements)


def _execute(connection: Connection, prepared: _Prepared, params: list[Any]) -> None:
    name, sql, formats, statements = prepared
    pgconn = connection.pgconn
    if name not in _known.get(connection, ()):
        _check(pgconn.prepare(name, sql), statements)
        _known.setdefault(connection, set()).add(name)
    thread, began = threading.get_ident(), monotonic()
    if thread == _last.thread and max(began - _last.ended, _last.ended - _last.began) < HURRY:
        pgconn.send_query_prepared(name, params, formats)
        result = _polled(connection, began + HURRY)
    else:
        result = pgconn.exec_prepared(name, params, formats)
    _last.thread, _last.began, _last.ended = thread, began, monotonic()
    try:
        _check(result, statements)
    except errors.InvalidSqlStatementName:  # psycopg deallocates everything after a rollback.
        _known[connection].remove(name)
        _execute(connection, prepared, params)


def _polled(connection: Connection, until: float) -> PGresult:
    """The last result, as `exec_prepared` gives. A commit can fail after its statement has run."""
    pgconn, reply = connection.pgconn, select.poll()
    reply.register(pgconn.socket, select.POLLIN)
    while not reply.poll(0) and monotonic() < until:
        os.sched_yield()  # The database may need this very core.
    pgconn.consume_input()
    results: list[PGresult] = []
    while not pgconn.is_busy():
        if (result := pgconn.get_result()) is None:
            return results[-1]
        results.append(result)
    results += connection.wait(generators.execute(pgconn))
    return results[-1]


def _check(result: PGresult, statements: tuple[Statement, ...]) -> None:
    if result.status != ExecStatus.FATAL_ERROR:
        return
    state = result.error_field(DiagnosticField.SQLSTATE)
    if state == UNMET:
        raise Conflict(statements[int(result.error_field(DiagnosticField.MESSAGE_DETAIL) or b"")])
    if state:
        raise errors.error_from_result(result)
    raise errors.OperationalError(result.get_error_message())  # The connection is lost.
