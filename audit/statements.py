"""Named SQL, written once for both databases.

A query takes `?` parameters. A `Statement` reads its rows from the table `given`, so one execution
serves any number of commits. Both may use the placeholders in `DIALECTS`.
"""

import itertools
import re
from functools import lru_cache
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
        "among": _Among("IN (SELECT %s FROM given)"),
    },
}
_defined = itertools.count()


class Statement:
    """One that is `required` must find or change one row for each that it is given.

    Required statements run, and take their locks, in the order in which they were defined.
    """

    def __init__(self, columns: str, sql: str, required: bool = True) -> None:
        self.columns, self.required = columns, required
        self.sql = sql if sql.lstrip().startswith("SELECT") else f"{sql} RETURNING 1"
        self.names = [column.split()[0] for column in columns.split(",")]
        self.rank = (not required, next(_defined))

    def on(self, vendor: str) -> str:
        """Takes one parameter: the rows, as a JSON array of objects."""
        if vendor == "postgresql":
            given = f"SELECT * FROM json_to_recordset(?) AS rows({self.columns})"
        else:
            given = f"SELECT {','.join(map(_on_sqlite, self.columns.split(',')))} FROM json_each(?)"
        return f"WITH given AS MATERIALIZED ({given}) {self.sql}"


class Change(NamedTuple):
    statement: Statement
    row: tuple[Any, ...]  # Times are in UTC.


def _on_sqlite(column: str) -> str:
    name, type = column.split()
    value = f"json_extract(value, '$.{name}')"
    # Django keeps times in SQLite as naive UTC text, without a fraction that is zero.
    return (
        f"replace(rtrim(replace({value}, 'T', ' '), 'Z'), '.000000', '') AS {name}"
        if type == "timestamptz"
        else f"{value} AS {name}"
    )


@lru_cache(maxsize=512)
def as_one(statements: tuple[Statement, ...]) -> str:
    """For PostgreSQL. Takes each statement's rows, then the count of each required one's."""
    parts = ",".join(f"c{n} AS ({each.on('postgresql')})" for n, each in enumerate(statements))
    checks = ",".join(
        f"audit_require((SELECT count(*) FROM c{n}) = CAST(? AS integer), {n})"
        for n, each in enumerate(statements)
        if each.required
    )
    return f"WITH {parts} SELECT {checks}"


@lru_cache(maxsize=512)
def in_dialect(sql: str, vendor: str) -> str:
    sql = sql.format_map(DIALECTS[vendor])
    numbers = itertools.count(1)
    return sql if vendor == "sqlite" else re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def marks(count: int) -> str:
    return f"({','.join('?' * count)})"
