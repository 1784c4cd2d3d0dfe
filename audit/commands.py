"""What all of our management commands share."""

from typing import Any

from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from audit.errors import Refused


class Command(BaseCommand):
    """Prints a refusal as one line, where Django would print a traceback."""

    requires_system_checks = []

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Refused as refusal:
            raise CommandError(str(refusal)) from None
        except OperationalError as error:
            raise CommandError(f"The database cannot be used: {error}") from None


def prepare_database() -> None:
    """Sets up an empty database. Upgrading one that is in use stays a deliberate act."""
    executor = MigrationExecutor(connection)
    if not executor.loader.applied_migrations:
        call_command("migrate", verbosity=0)
    elif executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise Refused("The database is older than this code. Run `oversight migrate` first.")
