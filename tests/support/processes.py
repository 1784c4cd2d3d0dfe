"""Real `oversight` processes that share the test's database."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.support.backend import ROOT


class Processes:
    def __init__(self, backend, folder):
        self.backend, self.folder = backend, folder
        self.started = []

    def _options(self, arguments, environment):
        return {
            "args": [sys.executable, ROOT / "manage.py", *map(str, arguments)],
            "env": self.backend.environment(**environment),
            "cwd": self.folder,
            "text": True,
        }

    def run(self, *arguments, **environment):
        options = self._options(arguments, environment)
        return subprocess.run(**options, capture_output=True, timeout=120, input="")

    def start(self, *arguments, **environment):
        """Its output goes to the file `process.log`."""
        log = self.folder / f"{arguments[0]}-{len(self.started)}.log"
        with log.open("w") as output:
            options = self._options(arguments, environment)
            process = subprocess.Popen(
                **options, stdout=output, stderr=output, start_new_session=True
            )
        process.log = log
        self.started.append(process)
        return process

    def kill(self, *processes):
        """Like a power cut: the process and all of its children, without warning."""
        for process in processes or self.started:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
