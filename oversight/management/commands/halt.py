from argparse import ArgumentParser
from typing import Any

from approvals import control, steering
from approvals.control import EVERYTHING
from audit import commands
from audit.access import operator
from audit.errors import Refused


class Command(commands.Command):
    help = "Halt everything or one flow, or lift that halt. Needs only the database."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--flow", default=EVERYTHING, help="By default, everything.")
        parser.add_argument("--reason", required=True)
        parser.add_argument("--lift", action="store_true")

    def handle(self, *args: Any, flow: str, reason: str, lift: bool, **options: Any) -> None:
        commands.require_database()
        if not lift:
            steering.halt(operator, flow, reason)
        elif flow in control.current().halts:
            steering.lift_halt(operator, flow, reason)
        else:
            raise Refused(f"There is no such halt to lift. {_in_force()}")
        self.stdout.write(f"The halt is lifted. {_in_force()}" if lift else _in_force())


def _in_force() -> str:
    scopes = ["everything" if scope == EVERYTHING else scope for scope in control.current().halts]
    return f"Halted: {', '.join(scopes)}." if scopes else "Nothing is halted."
