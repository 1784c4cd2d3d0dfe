"""The database, broker and home that this test process uses, and their reset between tests."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.servers import Postgres, Redis

ROOT = Path(__file__).resolve().parents[2]
FOREIGN = ("ANTHROPIC_", "CLAUDE", "OPENAI_", "OVERSIGHT_", "CELERY_", "DJANGO_", "PG")


class Backend:
    def __init__(self, name):
        self.name = name
        self.folder = Path(tempfile.mkdtemp(prefix="oversight-test-"))
        self.home = self.folder / "home"
        self.postgres = self.redis = None
        self.migrated = False
        for variable in [*os.environ]:
            if variable.startswith(FOREIGN) or variable in ("DATABASE_URL", "REDIS_URL"):
                del os.environ[variable]
        self.settings = {
            "DJANGO_SETTINGS_MODULE": "oversight.site.settings",
            "OVERSIGHT_HOME": str(self.home),
            "OVERSIGHT_FLOWS": "tests.support.flows,oversight.shop.flows",
        }
        if name == "servers":
            self.postgres, self.redis = Postgres(), Redis()
            self.settings |= {"DATABASE_URL": self.postgres.url, "REDIS_URL": self.redis.url}
        os.environ.update(self.settings)

    def environment(self, **more):
        """A clean environment for a process that shares this test's database and home."""
        basics = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "PYTHONPATH": str(ROOT)}
        return basics | self.settings | more

    def reset(self):
        """Puts the database and the keys back to how the migrations left them."""
        from django.core.management import call_command
        from django.db import connection

        if not self.migrated:
            call_command("migrate", verbosity=0)
            self._remember(connection)
            shutil.copytree(self.home / "keys", self.folder / "keys")
            self.migrated = True
        connection.close()
        self._restore(connection)
        for path in self.home.iterdir():
            if path.is_dir() and not path.name.startswith("wake-up"):
                shutil.rmtree(path)
        shutil.copytree(self.folder / "keys", self.home / "keys")

    def _remember(self, connection):
        if self.postgres:
            self.tables = connection.introspection.django_table_names(only_existing=True)
            with connection.cursor() as cursor:
                cursor.execute("CREATE SCHEMA fresh")
                for table in self.tables:
                    cursor.execute(f"CREATE TABLE fresh.{table} AS TABLE {table}")
        else:
            self.fresh = sqlite3.connect(":memory:")
            connection.ensure_connection()
            connection.connection.backup(self.fresh)

    def _restore(self, connection):
        if self.postgres:
            copies = "".join(
                f"DELETE FROM {table}; INSERT INTO {table} TABLE fresh.{table};"
                for table in self.tables
            )
            with connection.cursor() as cursor:
                # A superuser may switch triggers off, the log's included.
                cursor.execute(
                    f"BEGIN; SET LOCAL session_replication_role = replica;{copies}COMMIT"
                )
        else:
            with closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=30)) as live:
                self.fresh.backup(live)

    def remove(self):
        if self.postgres:
            from django.db import connection

            from audit.connections import hand_back

            connection.close()
            hand_back()
            connection.close_pool()
            self.postgres.remove()
            self.redis.remove()
        shutil.rmtree(self.folder, ignore_errors=True)
