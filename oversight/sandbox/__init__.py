"""Commands that run under bubblewrap (docs/sandbox.md)."""

from oversight.sandbox.commands import Sandbox, command_tool
from oversight.sandbox.results import ChangedFile, CommandResult
from oversight.sandbox.running import Limits

__all__ = ["ChangedFile", "CommandResult", "Limits", "Sandbox", "command_tool"]
