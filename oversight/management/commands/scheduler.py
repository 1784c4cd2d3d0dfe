from typing import Any

from audit import commands
from oversight.site import collector, scheduler
from oversight.site.supervisor import stop_signal


class Command(commands.Command):
    help = "Run the scheduler, which seals the log, expires checkpoints and wakes workers."

    def handle(self, *args: Any, **options: Any) -> None:
        commands.prepare_database()
        collector.settle()
        scheduler.run(stop_signal())
