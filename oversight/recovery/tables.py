"""The rows of every table, in a form that either database takes."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management.color import no_style
from django.db import (
    DEFAULT_DB_ALIAS,
    DatabaseError,
    DataError,
    connection,
    connections,
    transaction,
)
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Field, Model

from audit import commands
from audit.errors import Refused
from audit.models import Entry, StoredFile
from oversight.site.cli import SHOP_FLOWS

BATCH = 100

Table = type[Model]


def every() -> dict[str, Table]:
    """By name."""
    found = apps.get_models(include_auto_created=True)
    return {table._meta.db_table: table for table in found if not table._meta.proxy}


def migrations_of(alias: str = DEFAULT_DB_ALIAS) -> list[str]:
    return sorted(map(".".join, MigrationRecorder(connections[alias]).applied_migrations()))


def as_good_as(migrations: list[str]) -> list[str]:
    """With the later ones that change no table's rows, so that an older backup fits."""
    nodes = MigrationLoader(None).graph.nodes.items()
    harmless = (".".join(key) for key, each in nodes if getattr(each, "keeps_rows", False))
    return sorted({*migrations, *harmless})


def require_fit(migrations: list[str], what: str) -> None:
    """Otherwise a table or a column would be left behind without a word."""
    known = {*map(".".join, MigrationLoader(None).graph.nodes)}
    shop = any(name.startswith("shop.") for name in migrations)
    if shop and not settings.SHOP:
        raise Refused(f"{what} has the shop's tables. Add {SHOP_FLOWS} to OVERSIGHT_FLOWS.")
    if settings.SHOP and not shop:
        raise Refused(f"{what} lacks the shop's tables. Take {SHOP_FLOWS} out of OVERSIGHT_FLOWS.")
    if differing := sorted(known ^ {*migrations}):
        raise Refused(
            f"{what} does not have the tables of this release: they differ in {differing[0]}. "
            "Use the release that it was last migrated with."
        )


@contextmanager
def filling() -> Iterator[None]:
    """One transaction on a database that has the tables and no log."""
    try:
        commands.prepare_database()
        with transaction.atomic():
            if Entry.objects.exists():
                raise Refused(
                    "This database holds a log, which is never overwritten. Use an empty one."
                )
            yield
    except DatabaseError as error:
        raise Refused(f"The database cannot be filled: {error}") from None


def lines(table: Table, alias: str = DEFAULT_DB_ALIAS) -> Iterator[bytes]:
    rows = table._base_manager.using(alias).values(*(each.attname for each in _fields(table)))
    for row in rows.order_by().iterator(_batch(table)):
        yield f"{json.dumps(row, default=_as_text)}\n".encode()


def load(table: Table, lines: Iterable[bytes]) -> int:
    """Replaces its rows, inside the caller's transaction. The ORM would set times anew."""
    quote, fields = connection.ops.quote_name, _fields(table)
    name, columns = quote(table._meta.db_table), ", ".join(quote(f.column) for f in fields)
    insert = f"INSERT INTO {name} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
    rows, count = (_prepared(fields, json.loads(line)) for line in lines), 0
    with connection.cursor() as cursor:
        if table._base_manager.exists():  # The log's triggers refuse even an idle DELETE.
            cursor.execute(f"DELETE FROM {name}")
        while batch := list(islice(rows, _batch(table))):
            try:
                cursor.executemany(insert, batch)
            except DataError as error:
                raise Refused(f"A row of {name} does not fit this database: {error}") from None
            count += len(batch)
        for statement in connection.ops.sequence_reset_sql(no_style(), [table]):
            cursor.execute(statement)
    return count


def _batch(table: Table) -> int:
    return 1 if table is StoredFile else BATCH  # So that memory holds one file at a time.


def _fields(table: Table) -> list[Any]:
    return list(table._meta.local_concrete_fields)


def _prepared(fields: "list[Field[Any, Any]]", row: dict[str, Any]) -> list[Any]:
    return [f.get_db_prep_save(f.to_python(row[f.attname]), connection) for f in fields]


def _as_text(value: object) -> str:
    """What a field's `to_python` reads back."""
    return b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)
