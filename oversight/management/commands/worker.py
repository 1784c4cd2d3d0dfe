import os
import socket
from typing import Any

from audit import commands
from oversight.site.celery import app


class Command(commands.Command):
    help = "Run a Celery worker, which executes runs."

    def handle(self, *args: Any, **options: Any) -> None:
        commands.prepare_database()
        name = f"oversight-{os.getpid()}@{socket.gethostname()}"
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        # Messages are JSON without content, so Celery's warning about root does not apply.
        os.environ.setdefault("C_FORCE_ROOT", "1")
        app.worker_main(["--quiet", "worker", "--hostname", name, *alone])
