"""Real `oversight` processes that share the test's database.

They are forked from a warm interpreter, as imports take longer than most commands. The tests of
the tutorial, the wheel, the demo's services and the benchmark start theirs cold.
"""

import multiprocessing
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support import warm

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload([warm.__name__])


class Process(forks.Process):
    """Answers like a `subprocess.Popen`."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired(self.name, timeout)
        return self.exitcode


class Processes:
    def __init__(self, backend, folder):
        self.backend, self.folder = backend, folder
        self.started = []

    def _fork(self, arguments, environment, stdout, stderr):
        for path in (stdout, stderr):
            path.write_text("")
        environment = self.backend.environment(**environment)
        environment = {name: os.fspath(value) for name, value in environment.items()}
        given = ([*map(str, arguments)], environment, self.folder, stdout, stderr)
        process = Process(target=warm.command, args=given, name=arguments[0])
        process.start()
        return process

    def run(self, *arguments, **environment):
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "stdout"), Path(folder, "stderr")
            process = self._fork(arguments, environment, *outputs)
            try:
                code = process.wait(120)
            finally:
                self.kill(process)
            return subprocess.CompletedProcess(arguments, code, *map(Path.read_text, outputs))

    def start(self, *arguments, **environment):
        """Its output goes to the file `process.log`."""
        log = self.folder / f"{arguments[0]}-{len(self.started)}.log"
        process = self._fork(arguments, environment, log, log)
        process.log = log
        self.started.append(process)
        return process

    def kill(self, *processes):
        """Like a power cut: the process and all of its children, without warning."""
        for process in processes or self.started:
            process.kill()  # It may not have its own group yet.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
