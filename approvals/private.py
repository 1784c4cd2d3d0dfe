"""A throwaway database that only the current context uses, for work that must leave no trace."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import django
from django.apps import apps
from django.conf import settings
from django.db.utils import ConnectionHandler

from audit.connections import private

_setting_up = threading.Lock()


@contextmanager
def private_database() -> Iterator[None]:
    with _setting_up:
        if not apps.ready:
            _set_up_django()
        wrapper = _connect()
        _template().backup(wrapper.connection)
    token = private.set(wrapper)
    try:
        yield
    finally:
        private.reset(token)
        wrapper.connection.close()


def _connect() -> Any:
    scratch = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    wrapper: Any = ConnectionHandler({"default": scratch}).create_connection("default")
    # Without a name, SQLite spills to a file that it deletes, so memory stays bounded.
    wrapper.connection = wrapper.get_new_connection(
        wrapper.get_connection_params() | {"database": ""}
    )
    wrapper.connection.isolation_level = None
    return wrapper


@cache
def _template() -> sqlite3.Connection:
    """Copying its few pages is far quicker than having Django write the tables again."""
    wrapper = _connect()
    _create_tables(wrapper)
    return cast(sqlite3.Connection, wrapper.connection)


def _set_up_django() -> None:
    if not settings.configured:
        needed = ["django.contrib.contenttypes", "django.contrib.auth", "approvals", "audit"]
        settings.configure(INSTALLED_APPS=needed, AUTH_USER_MODEL="approvals.User")
    django.setup()


def _create_tables(wrapper: Any) -> None:
    # Collected and not executed by Django, which test plugins forbid to touch a database.
    editor = wrapper.schema_editor(collect_sql=True)
    editor.deferred_sql = []
    for label in ("audit.Stream", "audit.Entry", "audit.Body", "audit.Unsealed"):
        editor.create_model(apps.get_model(label))
    for label in ("approvals.Control", "approvals.Run", "approvals.Checkpoint", "approvals.Tally"):
        editor.create_model(apps.get_model(label))
    statements = [*editor.collected_sql, *map(str, editor.deferred_sql)]
    # Only pages use these, and each would have to be parsed and kept up for every simulated run.
    for label in ("audit.Entry", "approvals.Checkpoint"):
        statements += (f"DROP INDEX {each.name}" for each in apps.get_model(label)._meta.indexes)
    statements.append("INSERT INTO approvals_control VALUES (1, 'initial', '{}')")
    wrapper.connection.executescript(";".join(statements))
