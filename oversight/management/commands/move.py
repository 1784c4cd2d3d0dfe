from typing import Any

from audit import commands
from audit.witness import watch
from oversight.recovery.moving import move


class Command(commands.Command):
    help = "Move the embedded database into the empty PostgreSQL database at DATABASE_URL."

    def handle(self, *args: Any, **options: Any) -> None:
        counts, left = move()
        self.stdout.write(
            f"Moved. Tables: {len(counts)}. Rows: {sum(counts.values())}.\n"
            f"Delete {left} once you are content: erasure does not reach it."
        )
        self.stdout.write(f"The log is intact. Entries: {watch.require_intact()}.")
