"""Starts bubblewrap, holds the command to its limits, and leaves no process behind."""

import json
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

from oversight.errors import DefinitionError, NotDone
from oversight.sandbox.paths import SYSTEM
from oversight.sandbox.results import Limit

BWRAP = "/usr/bin/bwrap"
WATCH_SECONDS = 0.02
_ISOLATION = (
    "--unshare-all --unshare-user --disable-userns --cap-drop ALL --die-with-parent "
    "--new-session --hostname sandbox --proc /proc --remount-ro /proc --dev /dev"
)


@dataclass(frozen=True)
class Limits:
    seconds: float = 30
    memory: int = 512 * 2**20
    processes: int = 64
    output: int = 6_000  # Bytes kept of each stream.
    file_size: int = 100 * 2**20

    def __post_init__(self) -> None:
        if not (min(astuple(self)) > 0 and self.seconds <= 36_000 and self.output <= 2**18):
            raise DefinitionError(
                "Limits must be above zero, and at most 36,000 seconds and 256 KiB of output."
            )


class Ran(NamedTuple):
    exit_code: int | None
    stopped_by: Limit | None
    stdout: str
    stderr: str
    output_cut: bool


def options(read: Sequence[Path], write: Sequence[Path], limits: Limits) -> list[str]:
    words: list[object] = [*_ISOLATION.split()]
    for scratch in ("/tmp", "/dev/shm"):
        words += ["--size", limits.file_size, "--tmpfs", scratch]
    for path in SYSTEM:
        words += ["--ro-bind-try", path, path]
    for path in sorted({*read, *write}):  # Outer folders first, or they would hide inner ones.
        words += ["--ro-bind" if path in read else "--bind", path, path]
    start = next((path for path in (*write, *read) if path.is_dir()), "/tmp")
    words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", start, "--"]
    # Set inside, so that the kernel counts only the sandbox's processes. One is bubblewrap's.
    words += ["/usr/bin/prlimit", f"--nproc={limits.processes + 1}", f"--data={limits.memory}"]
    return [*map(str, words), f"--fsize={limits.file_size}", "--core=0", "--"]


def run(arguments: Sequence[str], env: Mapping[str, str], limits: Limits) -> Ran:
    status_in, status_out = os.pipe()
    with os.fdopen(status_in, "rb") as status:
        try:
            process = subprocess.Popen(
                [BWRAP, "--json-status-fd", str(status_out), *arguments],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[status_out],
            )
        except (OSError, ValueError) as error:
            raise NotDone(f"The sandbox (bubblewrap) cannot be started: {error}") from None
        finally:
            os.close(status_out)
        with process:
            watch = _Watch(process, json.loads(status.readline() or "{}").get("child-pid"), limits)
            stopped_by = watch.to_the_end()
        # bubblewrap reports an exit code only if it got as far as starting the command.
        exited = b'"exit-code"' in status.read()
    stdout, stderr = (kept[: limits.output].decode(errors="replace") for kept in watch.output)
    if not (exited or stopped_by):
        if process.returncode != 1:
            raise RuntimeError(f"The sandbox was ended from outside ({process.returncode}).")
        raise NotDone(f"No sandbox could be set up, so the command did not run. {stderr}".strip())
    cut = any(len(kept) > limits.output for kept in watch.output)
    return Ran(None if stopped_by else process.returncode, stopped_by, stdout, stderr, cut)


class _Watch:
    """The kernel limits memory for each process alone, and root's processes not at all."""

    def __init__(self, process: subprocess.Popen[bytes], first: int | None, limits: Limits) -> None:
        assert process.stdout and process.stderr
        self.process, self.first, self.limits = process, first, limits
        self.output = (bytearray(), bytearray())
        self.open = {
            process.stdout.fileno(): self.output[0],
            process.stderr.fileno(): self.output[1],
        }
        self.deadline = time.monotonic() + limits.seconds
        self.handle: int | None = None
        with suppress(ProcessLookupError):
            self.handle = os.pidfd_open(first) if first else None

    def to_the_end(self) -> Limit | None:
        try:
            while self.process.poll() is None:
                if limit := self._exceeded():
                    return limit
                until = time.monotonic() + WATCH_SECONDS
                while self.process.poll() is None and time.monotonic() < until:
                    self._read()
            return None
        finally:
            self._kill()
            while self.open:
                self._read()

    def _read(self) -> None:
        for stream in _ready([*self.open], WATCH_SECONDS if self.open else 0.001):
            if chunk := os.read(stream, 2**16):
                kept = self.open[stream]
                kept += chunk[: self.limits.output + 1 - len(kept)]
            else:
                del self.open[stream]

    def _exceeded(self) -> Limit | None:
        if time.monotonic() > self.deadline:
            return "time"
        threads = memory = 0
        for status in self._statuses():
            threads += sum(map(int, re.findall(rb"\nThreads:\s+(\d+)", status)))
            memory += sum(map(int, re.findall(rb"\nRss(?:Anon|Shmem):\s+(\d+)", status))) * 1024
        if threads > self.limits.processes + 1:
            return "processes"
        return "memory" if memory > self.limits.memory else None

    def _statuses(self) -> list[bytes]:
        inside, found = Path(f"/proc/{self.first}/root/proc"), []
        with suppress(OSError):
            # Until the sandbox is set up, this is still the machine's own /proc.
            if not inside.samefile("/proc"):
                for process in inside.glob("[0-9]*"):
                    with suppress(OSError):
                        found.append((process / "status").read_bytes())
        return found

    def _kill(self) -> None:
        """The first process of a namespace takes all others with it, and ends last."""
        if self.handle is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self.handle, signal.SIGKILL)
            _ready([self.handle], None)
            os.close(self.handle)
        self.process.wait()


def _ready(descriptors: Sequence[int], seconds: float | None) -> list[int]:
    waiting = select.poll()
    for descriptor in descriptors:
        waiting.register(descriptor, select.POLLIN)
    return [ready for ready, _ in waiting.poll(seconds and seconds * 1000)]
