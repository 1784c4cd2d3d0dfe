import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from audit import commands, keys
from audit.access import operator
from audit.export import export_file
from audit.proof import __main__ as verifier


class Command(commands.Command):
    help = "Print the log's verifier key, export the log, or verify an export."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("key", help="Print the verifier key.")
        export = actions.add_parser("export", help="Seal the log and write it to a zip.")
        export.add_argument("--out", type=Path, required=True, metavar="F.zip")
        verifier.add_arguments(actions.add_parser("verify", help=verifier.SUMMARY))

    def handle(self, *args: Any, **options: Any) -> None:
        if options["action"] == "verify":
            sys.exit(verifier.run(Namespace(**options)))
        commands.prepare_database()
        if options["action"] == "key":
            self.stdout.write(str(keys.verifier_key()))
        else:
            seal = export_file(options["out"], operator)
            self.stdout.write(f"Wrote {options['out']}. Entries: {seal.size}.")
