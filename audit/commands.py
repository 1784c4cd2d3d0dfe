"""What all of our management commands share."""

from typing import Any

from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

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


def require_database() -> None:
    """For a command that would report a false success on one that it had just set up."""
    if not MigrationRecorder(connection).applied_migrations():
        raise Refused("This database is empty. Check OVERSIGHT_HOME and DATABASE_URL.")


def prepare_database() -> None:
    """Sets up an empty database. Upgrading one that is in use stays a deliberate act."""
    executor = MigrationExecutor(connection)
    if not executor.loader.applied_migrations:
        call_command("migrate", verbosity=0)
    elif executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise Refused("The database is older than this code. Run `oversight migrate` first.")
