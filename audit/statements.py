"""Named SQL, written once for both databases.

A query takes `?` parameters. A `Statement` reads its rows from the table `given`, so one execution
serves any number of commits. Both may use the placeholders in `DIALECTS`.
"""

import itertools
import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple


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
    },
    "sqlite": {
        "now": "strftime('%Y-%m-%d %H:%M:%f', 'now')",
        # SQLite has one writer at a time, which is stronger than either lock.
        "for_share": "",
        "skip_locked": "",
    },
}
_AMONG = re.compile(r"{among:\w+}")
# Django keeps times in SQLite as naive UTC text, without a fraction that is zero.
_SQLITE_TIME = "replace(rtrim(replace(?, 'T', ' '), 'Z'), '.000000', '')"
_defined = itertools.count()


class Statement:
    """One that is `required` must find or change one row for each that it is given.

    Required statements run, and take their locks, in the order in which they were defined.
    """

    def __init__(self, columns: str, sql: str, required: bool = True) -> None:
        self.columns, self.required = columns, required
        self.sql = sql if sql.lstrip().startswith("SELECT") else f"{sql} RETURNING 1"
        self.names, self.types = zip(*map(str.split, columns.split(",")), strict=True)
        self.rank = (not required, next(_defined))

    def from_json(self) -> str:
        """For PostgreSQL. Takes one parameter: the rows, as a JSON array of objects."""
        given = f"SELECT * FROM json_to_recordset(?) AS rows({self.columns})"
        return f"WITH given AS MATERIALIZED ({given}) {self.sql}"

    def spelled_out(self, rows: int, value: Callable[[str], str] = "CAST(? AS {})".format) -> str:
        """Takes each value as a parameter, so a lone row needs no join."""
        values = ",".join([f"({','.join(map(value, self.types))})"] * rows)
        sql = _AMONG.sub("IS NOT NULL", self.sql) if rows == 1 else self.sql
        return f"WITH given ({','.join(self.names)}) AS NOT MATERIALIZED (VALUES {values}) {sql}"

    @cached_property
    def on_sqlite(self) -> str:
        """For one row at a time, since there is no round trip to save."""
        return self.spelled_out(1, lambda type: _SQLITE_TIME if type == "timestamptz" else "?")


Shape = tuple[tuple[Statement, int], ...]  # A commit's statements, with their numbers of rows.


class Change(NamedTuple):
    statement: Statement
    row: tuple[Any, ...]  # Times are in UTC.


@lru_cache(maxsize=512)
def as_one(statements: tuple[Statement, ...]) -> str:
    """For PostgreSQL. Takes each statement's rows, then the count of each required one's."""
    return _joined((each, each.from_json(), "CAST(? AS integer)") for each in statements)


def as_one_spelled_out(shape: Shape) -> str:
    """The same for a few rows, whose values it takes one by one."""
    return _joined((each, each.spelled_out(rows), str(rows)) for each, rows in shape)


def _joined(parts: Iterable[tuple[Statement, str, str]]) -> str:
    tables, checks = [], []
    for n, (statement, sql, count) in enumerate(parts):
        tables.append(f"c{n} AS ({sql})")
        if statement.required:
            met = (
                f"EXISTS (TABLE c{n})" if count == "1" else f"(SELECT count(*) FROM c{n}) = {count}"
            )
            checks.append(f"{met} OR audit_require(false, {n})")
    return f"WITH {','.join(tables)} SELECT {','.join(checks)}"


@lru_cache(maxsize=512)
def in_dialect(sql: str, vendor: str) -> str:
    sql = sql.format_map(DIALECTS[vendor])
    numbers = itertools.count(1)
    return sql if vendor == "sqlite" else re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def marks(count: int) -> str:
    return f"({','.join('?' * count)})"
