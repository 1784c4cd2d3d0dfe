import sys
from argparse import Namespace
from typing import Any

from django.core.management import CommandParser

from audit import commands, keys, rotation
from audit.access import operator
from audit.exports import command as exporter
from audit.proof import __main__ as verifier
from audit.reports import command as reporter
from audit.witness import watch


class Command(commands.Command):
    help = "Check, export or report on the log, print or rotate its key, or verify an export."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("key", help="Print the verifier key.")
        actions.add_parser("check", help="Check all of the live log. Exits with 1 on a fault.")
        actions.add_parser("rotate-key", help="Replace the seal key, and print its verifier key.")
        exporter.add_arguments(actions.add_parser("export", help=exporter.SUMMARY))
        reporter.add_arguments(actions.add_parser("report", help=reporter.SUMMARY))
        verifier.add_arguments(actions.add_parser("verify", help=verifier.SUMMARY))

    def handle(self, *args: Any, **options: Any) -> None:
        if options["action"] == "verify":
            sys.exit(verifier.run(Namespace(**options)))
        commands.prepare_database()
        if options["action"] == "key":
            self.stdout.write(str(keys.checked()[0]))
        elif options["action"] == "rotate-key":
            self.stdout.write(str(rotation.rotate(operator)))
        elif options["action"] == "check":
            self.stdout.write(f"The log is intact. Entries: {watch.require_intact()}.")
        elif options["action"] == "report":
            self.stdout.write(reporter.run(options))
        else:
            self.stdout.write(exporter.run(options))
