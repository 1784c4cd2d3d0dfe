"""A sandbox as a flow's author declares it, and the tool that runs commands in one."""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from approvals.words import Effect
from oversight.engine.calls import running_key
from oversight.errors import DefinitionError, NotDone
from oversight.sandbox import changes, paths, running
from oversight.sandbox.results import CommandResult
from oversight.sandbox.running import Limits
from oversight.tools import Tool, tool

USUAL = Limits()
COMPARING_SECONDS = 60
_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}


class Sandbox:
    def __init__(
        self,
        *,
        read: Sequence[str | Path] = (),
        write: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        limits: Limits = USUAL,
    ) -> None:
        self.read, self.write = _resolved(read), _resolved(write)
        self.env, self.limits = {**_ENVIRONMENT, **(env or {})}, limits
        paths.check(self.read, self.write)

    @property
    def timeout(self) -> float:
        """What a tool needs in order to wait its turn, run a command and compare the files."""
        return 2 * self.limits.seconds + COMPARING_SECONDS

    def run(self, command: str | Sequence[str]) -> CommandResult:
        """Text is a line for `sh`. A list is a program and its arguments, which no shell reads."""
        if running_key.get(None) is None:
            raise RuntimeError("Sandbox.run() works only in a running tool, so that it is logged.")
        words = ["/bin/sh", "-c", "--", command] if isinstance(command, str) else [*command]
        if not words:
            raise NotDone("The command is empty.")
        self._check_again()
        with self._alone():
            before = changes.Snapshot(self.write)
            options = running.options(self.read, self.write, self.limits)
            ran = running.run([*options, *words], self.env, self.limits)
            after = changes.Snapshot(self.write)
        listed, more = changes.between(before, after)
        return CommandResult(
            **ran._asdict(),
            changed_files=listed,
            more_changes=more,
            all_compared=before.complete and after.complete,
        )

    def _check_again(self) -> None:
        """An earlier command may have put a link where a declared path was."""
        for path in (*self.read, *self.write):
            if path.resolve() != path or not path.exists():
                raise NotDone(f"The sandbox's path {path} is missing, or has become a link.")
        if files := [path for path in self.write if not path.is_dir()]:
            raise NotDone(f"write= takes folders, and {files[0]} is not one.")
        try:
            paths.check(self.read, self.write)
        except DefinitionError as error:
            raise NotDone(str(error)) from None

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Commands take turns in a folder, or one would be blamed for another's changes."""
        deadline = time.monotonic() + self.limits.seconds
        with ExitStack() as held:
            for path in sorted(self.write):
                folder = os.open(path, os.O_RDONLY)
                held.callback(os.close, folder)
                while not _lock(folder):
                    if time.monotonic() > deadline:
                        raise NotDone(f"Another command is still working in {path}.")
                    time.sleep(running.WATCH_SECONDS)
            yield


def _lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _resolved(given: Sequence[str | Path]) -> list[Path]:
    # A relative path, or the empty text of an unset variable, would mean wherever we were started.
    if isinstance(given, str | Path) or not all(Path(path).is_absolute() for path in given):
        raise DefinitionError("read= and write= each take a list of absolute paths.")
    return [*dict.fromkeys(Path(path).resolve() for path in given)]


def command_tool(
    name: str, sandbox: Sandbox, *, effect: Effect = Effect.IRREVERSIBLE, **options: Any
) -> Tool[..., CommandResult]:
    """A tool with the one argument `command`, a line for `sh`. `options` are those of `@tool`."""
    if effect == Effect.READ and sandbox.write:
        raise DefinitionError(f"{name} has writable folders, so it cannot be a read.")

    def run(command: str) -> CommandResult:
        return sandbox.run(command)

    read, write = (", ".join(map(str, each)) or "none" for each in (sandbox.read, sandbox.write))
    run.__name__ = run.__qualname__ = name
    run.__doc__ = (
        f"Runs a shell command without a network, for at most {sandbox.limits.seconds:g} s. "
        f"Read-only paths: {read}. Writable folders: {write}."
    )
    return tool(effect=effect, timeout=sandbox.timeout, **options)(run)
