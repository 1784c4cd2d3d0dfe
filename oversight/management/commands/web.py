import os
import sys
from argparse import ArgumentParser
from typing import Any

from audit import commands
from oversight.site import supervisor


class Command(commands.Command):
    help = "Run one web process, which serves the pages and the API."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default=supervisor.HOST, help="the address to listen on")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        supervisor.require_free(port, host)
        commands.prepare_database()
        # The server takes this process's place, so it gets the service manager's signals.
        os.execv(sys.executable, [sys.executable, "-m", *supervisor.web_server(host, port)])
