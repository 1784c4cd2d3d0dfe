from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from audit import commands
from oversight.recovery.backup import back_up


class Command(commands.Command):
    help = "Write the database and its keys to one file, while everything keeps running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--out", type=Path, required=True, metavar="FILE")

    def handle(self, *args: Any, out: Path, **options: Any) -> None:
        seal = back_up(out)
        self.stdout.write(
            f"Wrote {out}. Sealed entries: {seal.size}.\n"
            "It holds the keys and all content, unencrypted."
        )
