"""Sends a small commit to PostgreSQL through libpq itself.

A cursor would spend longer on adapting some forty parameters than the database does on them.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psycopg
from psycopg import errors
from psycopg.pq import DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult

from audit.statements import Shape, as_one_spelled_out, in_dialect

_known: WeakKeyDictionary[psycopg.Connection[Any], set[bytes]] = WeakKeyDictionary()


class _Prepared(NamedTuple):
    name: bytes
    sql: bytes
    formats: list[Format]


def execute(connection: psycopg.Connection[Any], shape: Shape, values: Sequence[Any]) -> None:
    name, sql, formats = _prepared(shape)
    known = _known.setdefault(connection, set())
    if name not in known:
        _check(connection.pgconn.prepare(name, sql))
        known.add(name)
    params: list[Any] = [None if value is None else str(value).encode() for value in values]
    try:
        _check(connection.pgconn.exec_prepared(name, params, formats))
    except errors.InvalidSqlStatementName:  # psycopg deallocates everything after a rollback.
        known.remove(name)
        execute(connection, shape, values)


@lru_cache(maxsize=512)
def _prepared(shape: Shape) -> _Prepared:
    sql = in_dialect(as_one_spelled_out(shape), "postgresql").encode()
    types = [type for statement, rows in shape for type in statement.types * rows]
    # In the text format, libpq would cut a string at a NUL where the server should refuse it.
    formats = [Format.BINARY if type == "text" else Format.TEXT for type in types]
    return _Prepared(sha256(sql).hexdigest()[:32].encode(), sql, formats)


def _check(result: PGresult) -> None:
    if result.status != ExecStatus.FATAL_ERROR:
        return
    if result.error_field(DiagnosticField.SQLSTATE):
        raise errors.error_from_result(result)
    raise errors.OperationalError(result.get_error_message())  # The connection is lost.
