"""A user's shell, with nothing of the tests' environment in it."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.programs import program
from tests.support.servers import wait_for


@contextmanager
def terminal(folder, programs):
    """Yields a function that types lines, and returns what was printed until they were done."""
    screen = folder / "screen.txt"
    path = f"{programs}:{Path(program('curl')).parent}:/usr/bin:/bin"
    with screen.open("ab") as output:
        shell = subprocess.Popen(
            ["bash", "-e"],
            cwd=folder,
            env={"HOME": str(folder), "PATH": path, "PIP_NO_INDEX": "1"},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def typed(lines):
        before = len(screen.read_text())
        shell.stdin.write(f"{lines}\necho '<done>'\n".encode())
        shell.stdin.flush()
        wait_for(
            lambda: shell.poll() is not None or "<done>" in screen.read_text()[before:], lines, 240
        )
        assert shell.poll() is None, screen.read_text()
        return screen.read_text()[before:].replace("<done>\n", "")

    typed.screen = screen
    try:
        yield typed
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.communicate()
        print(screen.read_text())
