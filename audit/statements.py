"""Named SQL, written once for both databases.

A query takes `?` parameters. A `Statement` reads its rows from the table `given`, so one execution
serves any number of commits. Both may use the placeholders in `DIALECTS`.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

Row = tuple[Any, ...]


class _Among(NamedTuple):
    """`x {among:column}` repeats a join with `given` in a form that can only use x's index."""

    template: str

    def __format__(self, column: str) -> str:
        return self.template % column


DIALECTS: dict[str, dict[str, object]] = {
    "postgresql": {
        "now": "clock_timestamp()",
        "for_share": "FOR SHARE OF locked",
        "skip_locked": "FOR UPDATE SKIP LOCKED",
        "among": _Among("= ANY(ARRAY(SELECT %s FROM given))"),
        "places": "SELECT value ->> 0 AS stream, CAST(value ->> 1 AS int) AS seq"
        " FROM json_array_elements(?)",
    },
    "sqlite": {
        "now": "strftime('%Y-%m-%d %H:%M:%f', 'now')",
        # SQLite has one writer at a time, which is stronger than either lock.
        "for_share": "",
        "skip_locked": "",
        "places": "SELECT json_extract(value, '$[0]') AS stream, json_extract(value, '$[1]') AS seq"
        " FROM json_each(?)",
    },
}
_AMONG = re.compile(r"[\w.]+ {among:\w+}")
# Django keeps times in SQLite as naive UTC text, without a fraction that is zero.
_SQLITE_TIME = "replace(rtrim(replace(?, 'T', ' '), 'Z'), '.000000', '')"
_defined = itertools.count()


class Statement:
    """One that is `required` must find or change one row for each that it is given.

    Required statements run, and take their locks, in the order in which they were defined.
    With `then`, what the SQL returns is given to that statement.
    """

    names: tuple[str, ...]

    def __init__(
        self, columns: str, sql: str, required: bool = True, then: "Statement | None" = None
    ) -> None:
        self.columns, self.required, self.then = columns, required, then
        returns = (required or then) and not sql.lstrip().startswith("SELECT")
        self.sql = f"{sql} RETURNING {','.join(then.names) if then else 1}" if returns else sql
        self.names, self.types = zip(*map(str.split, columns.split(",")), strict=True)
        self._rank = (not required, next(_defined))

    def __lt__(self, other: "Statement") -> bool:
        return self._rank < other._rank

    def from_arrays(self) -> str:
        """For PostgreSQL. Takes each column as an array of text."""
        columns = (f"CAST(unnest(CAST(? AS text[])) AS {type})" for type in self.types)
        given = f"({','.join(self.names)}) AS MATERIALIZED (SELECT {','.join(columns)})"
        return f"WITH given {given} {self.sql}"

    def spelled_out(self, rows: Sequence[Iterable[str]]) -> str:
        """With a parameter for each value, a lone row needs no join."""
        values = ",".join(f"({','.join(row)})" for row in rows)
        sql = _AMONG.sub("true", self.sql) if len(rows) == 1 else self.sql
        return f"WITH given ({','.join(self.names)}) AS NOT MATERIALIZED (VALUES {values}) {sql}"

    @cached_property
    def on_sqlite(self) -> str:
        """For one row at a time, since there is no round trip to save."""
        return self.spelled_out([[_SQLITE_TIME if t == "timestamptz" else "?" for t in self.types]])


class Change(NamedTuple):
    statement: Statement
    row: Row  # Times are in UTC.


Commit = Sequence[tuple[Statement, Row]]


class Conflict(Exception):
    """A required statement missed a row, so nothing was written."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement.sql)
        self.statement = statement


def by_statement(commits: Iterable[Commit]) -> dict[Statement, list[Row]]:
    """In the order in which they run."""
    given = defaultdict[Statement, list[Row]](list)
    for statement, row in itertools.chain(*commits):
        given[statement].append(row)
    return {statement: given[statement] for statement in sorted(given)}


def as_arrays(rows: Iterable[Row]) -> list[list[str | None]]:
    """The parameters of `from_arrays`."""
    columns = zip(*rows, strict=True)
    return [[None if value is None else str(value) for value in column] for column in columns]


def for_any_rows(statements: Sequence[Statement]) -> str:
    """For PostgreSQL. Takes each statement's columns, then the count of each required one's."""
    return _as_one((each, each.from_arrays(), "CAST(? AS integer)") for each in statements)


def for_these_rows(statements: Sequence[Statement]) -> str:
    """For PostgreSQL. Takes a row for each statement, value by value. A statement may recur."""
    numbers = itertools.count(1)
    rows = [(s, tuple(f"CAST(${next(numbers)} AS {type})" for type in s.types)) for s in statements]
    given = by_statement([rows]).items()
    return _as_one((each, each.spelled_out(own), str(len(own))) for each, own in given)


def _as_one(parts: Iterable[tuple[Statement, str, str]]) -> str:
    tables, checks = [], []
    for n, (statement, sql, count) in enumerate(parts):
        tables.append(f"c{n} AS ({sql})")
        if statement.then:
            tables.append(f"t{n} AS (WITH given AS (TABLE c{n}) {statement.then.sql})")
        if statement.required:
            met = (
                f"EXISTS (TABLE c{n})" if count == "1" else f"(SELECT count(*) FROM c{n}) = {count}"
            )
            checks.append(f"{met} OR audit_require(false, {n})")
    return in_dialect(f"WITH {','.join(tables)} SELECT {','.join(checks)}", "postgresql")


@lru_cache(maxsize=512)
def in_dialect(sql: str, vendor: str) -> str:
    sql = sql.format_map(DIALECTS[vendor])
    numbers = itertools.count(1)
    return sql if vendor == "sqlite" else re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def marks(count: int) -> str:
    return f"({','.join('?' * count)})"
