import os
import socket
from typing import Any

from django.conf import settings

from approvals.policy import managed
from audit import commands
from oversight.deploys.records import record_deploy
from oversight.site.celery import app


class Command(commands.Command):
    help = "Run a Celery worker, which executes runs."

    def handle(self, *args: Any, **options: Any) -> None:
        commands.prepare_database()
        managed.load()
        record_deploy(settings.OVERSIGHT_FLOWS)
        name = f"oversight-{os.getpid()}@{socket.gethostname()}"
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.worker_main(["--quiet", "worker", "--hostname", name, *alone])
