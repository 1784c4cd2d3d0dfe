import os
import socket
import sys
from contextlib import suppress
from typing import Any

from django.conf import settings

from approvals.policy import managed
from audit import commands
from oversight.deploys.records import record_deploy
from oversight.site.celery import app


class Command(commands.Command):
    help = "Run a Celery worker, which executes runs."

    def handle(self, *args: Any, **options: Any) -> None:
        _wait_for_turns()  # First, since threads inherit it.
        commands.prepare_database()
        managed.load()
        record_deploy(settings.OVERSIGHT_FLOWS)
        name = f"oversight-{os.getpid()}@{socket.gethostname()}"
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        # Celery would load every page for Django's checks, and then ignore what they find.
        app.worker_main(["--quiet", "--skip-checks", "worker", "--hostname", name, *alone])


def _wait_for_turns() -> None:
    """Keeps a woken thread from displacing the one that woke it, which still has the GIL.

    That halves a busy worker's context switches. Its share of the cores stays the same.
    """
    with suppress(OSError):  # Some sandboxes and C libraries refuse both calls.
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
