from argparse import ArgumentParser
from typing import Any

from django.core.management import call_command

from approvals import catalog
from approvals.policy import managed
from audit import commands
from oversight.site import supervisor


class Command(commands.Command):
    help = "Migrate, then run the web server, a worker and the scheduler on loopback."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        supervisor.require_free(port)
        call_command("migrate", verbosity=0)
        managed.load()
        welcome = self.prepare()
        supervisor.serve(port, lambda url: self._announce(url, welcome))

    def prepare(self) -> str:
        """Runs before any process starts, and returns what to print once they have."""
        flows = ", ".join(name for name, flow in catalog.flows.items() if flow.entry)
        return f"Flows: {flows or 'none; name their modules in OVERSIGHT_FLOWS'}"

    def _announce(self, url: str, welcome: str) -> None:
        self.stdout.write(f"\nOversight is running at {url}\n\n{welcome}\n\nCtrl-C stops it.")
        self.stdout.flush()
