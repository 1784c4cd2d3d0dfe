"""What a command left behind, as the flow gets it and the log keeps it."""

from typing import Literal

from pydantic import BaseModel

Limit = Literal["time", "memory", "processes"]


class ChangedFile(BaseModel, extra="forbid"):
    path: str
    change: Literal["added", "changed", "removed"]
    mode: str  # As `ls -l` writes it.
    size: int
    link: str | None = None  # Where a symbolic link points.
    difference: list[str] | None = None  # The lines of a unified diff.


class CommandResult(BaseModel, extra="forbid"):
    exit_code: int | None  # None if a limit stopped it.
    stopped_by: Limit | None
    stdout: str
    stderr: str
    output_cut: bool
    changed_files: list[ChangedFile]
    more_changes: int  # Found, but not listed.
    all_compared: bool
