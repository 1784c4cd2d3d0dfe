"""From the embedded database to PostgreSQL. Nothing is lost, so log and runs simply go on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import OperationalError, connection, connections
from django.db.utils import ConnectionHandler

from audit import keys, log, sealer
from audit.access import operator
from audit.errors import Refused
from audit.events import event
from audit.export import STREAM
from oversight.recovery import tables

EMBEDDED = "embedded"


def move() -> tuple[dict[str, int], Path]:
    """Returns the number of rows of each table, and where the embedded database is now."""
    source = Path(settings.OVERSIGHT_HOME, "oversight.sqlite3")
    if connection.vendor != "postgresql":
        raise Refused("Set DATABASE_URL to the PostgreSQL database to move to.")
    if not source.is_file():
        raise Refused(f"There is no {source} to move. Check OVERSIGHT_HOME.")
    with _alone_with(source):
        tables.require_fit(tables.migrations_of(EMBEDDED), "The embedded database")
        with tables.filling():
            counts = {
                name: tables.load(table, tables.lines(table, EMBEDDED))
                for name, table in tables.every().items()
            }
            sealer.sealed_tree(keys.checked()[1], sealer.query(sealer.TREE_SIZE)[0][0])
            log.record(STREAM, event("log.moved", {}, operator.id))
        # A process that lacks DATABASE_URL must not find the same runs, and do them again.
        return counts, source.rename(source.with_suffix(".sqlite3.moved"))


@contextmanager
def _alone_with(source: Path) -> Iterator[None]:
    described = {"ENGINE": "django.db.backends.sqlite3", "NAME": source, "OPTIONS": {"timeout": 0}}
    embedded = ConnectionHandler({"default": {}, EMBEDDED: described}).create_connection(EMBEDDED)
    connections[EMBEDDED] = embedded
    try:
        try:
            # SQLite leaves its write-ahead log only if no other connection is open, even idly.
            with embedded.cursor() as cursor:
                cursor.execute("PRAGMA journal_mode=DELETE")
                cursor.execute("PRAGMA locking_mode=EXCLUSIVE")
                cursor.execute("BEGIN EXCLUSIVE")
        except OperationalError as error:
            raise Refused(f"Stop every process that uses {source} first: {error}.") from None
        yield
    finally:
        embedded.close()
        del connections[EMBEDDED]
