"""Adds many rows to an index. `bulk_create` spends longer on each value than the database does."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import TypeVar

from django.db.models import Model

from audit import database
from audit.statements import Row, Statement

M = TypeVar("M", bound=Model)

_TYPES = {
    "BigIntegerField": "bigint",
    "BooleanField": "boolean",
    "CharField": "text",
    "DateTimeField": "timestamptz",
    "IntegerField": "int",
    "TextField": "text",
}


def insert(rows: Sequence[M]) -> None:
    """For a model with only plain fields, whose key the caller gives."""
    if rows:
        statement, values = _inserting(type(rows[0]))
        database.apply([(statement, values(row)) for row in rows], large=True)


@cache
def _inserting(model: type[Model]) -> tuple[Statement, Callable[[Model], Row]]:
    types = {field.name: _TYPES[field.get_internal_type()] for field in model._meta.fields}
    columns = ",".join(f"{name} {type}" for name, type in types.items())
    sql = f"INSERT INTO {model._meta.db_table} ({','.join(types)}) SELECT * FROM given"
    return Statement(columns, sql, required=False), attrgetter(*types)
