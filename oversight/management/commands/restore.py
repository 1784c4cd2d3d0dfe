from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from audit import commands
from audit.errors import Refused
from audit.proof.notes import MAX_NOTE_BYTES, VerifierKey
from audit.witness import watch
from oversight.recovery.restore import restore

REPORT = """\
Restored the backup of {0.made}. Everything is halted.
Runs begun after the backup are lost, with all else that was logged since.
Entries in the backup's seal: {0.kept.size}. In the cited seal: {0.cited.size}.
Unfinished runs, whose approvals are void and whose writes are in doubt: {0.runs}.
Conversations stopped: {0.conversations}. Tokens revoked: {0.tokens}.
The log has a new origin. Give auditors its key:
{0.key}
Before you start any process, repeat the changes to accounts made since (`oversight user list`).
Before you lift the halt, repeat legal holds, erasures, stops, and changes to policy."""
HELD = "A legal hold on everything defers all erasure until compliance releases it."


class Command(commands.Command):
    help = "Fill an empty database from a backup. It starts halted, under a new log origin."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        cited = parser.add_mutually_exclusive_group(required=True)
        cited.add_argument(
            "--last-seal", type=Path, metavar="SEAL", help="The newest seal that anyone holds."
        )
        cited.add_argument(
            "--no-last-seal", action="store_true", help="None is known: cite the backup's own."
        )
        parser.add_argument("--key", help="The seal's verifier key, if newer than the backup.")

    def handle(
        self, *args: Any, file: Path, last_seal: Path | None, key: str | None, **options: Any
    ) -> None:
        note = _read(last_seal) if last_seal else None
        restored = restore(file, note, VerifierKey.parse(key) if key else None)
        self.stdout.write(REPORT.format(restored))
        if restored.held:
            self.stdout.write(HELD)
        self.stdout.write(f"The log is intact. Entries: {watch.require_intact()}.")


def _read(seal: Path) -> bytes:
    try:
        with seal.open("rb") as file:
            return file.read(MAX_NOTE_BYTES + 1)
    except OSError as error:
        raise Refused(f"{seal} cannot be read: {error.strerror}.") from None
