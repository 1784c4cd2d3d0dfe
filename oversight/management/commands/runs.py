from typing import Any

from django.core.management import CommandError, CommandParser

from approvals.words import Status
from audit import commands
from oversight.recovery.checking import check_runs, forbid_writes


class Command(commands.Command):
    help = "Say which unfinished runs this code would block. Executes and writes nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("check", help="Exits with 1 if a run that is not blocked yet would be.")

    def handle(self, *args: Any, **options: Any) -> None:
        forbid_writes()
        commands.require_database()
        checked = troubled = 0
        for run, flow, status, trouble in check_runs():
            checked += 1
            troubled += bool(trouble) and status != Status.BLOCKED
            if trouble or status == Status.BLOCKED:
                self.stdout.write(f"{run} {flow} ({status}) {trouble or 'can be retried.'}")
        summary = f"Unfinished runs: {checked}. Newly unable to go on: {troubled}."
        if troubled:
            raise CommandError(summary)
        self.stdout.write(summary)
