"""What Claude Code sends to a hook, and the call that it stands for."""

import posixpath
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel

from approvals.policy.outside import EDITORS, effect_of
from approvals.words import Effect, Kind
from oversight.gateway.calls import OutsideCall
from oversight.gateway.mcp.definitions import PREFIX
from oversight.gateway.routes import Patience

PLAN = "ExitPlanMode"
MAX_SUMMARY = 100
# The argument that says most about a call.
_SUBJECTS = {"Bash": "command", "WebFetch": "url", "Read": "file_path", **EDITORS}
# Of any other tool, a reviewer may change every argument.
_EDITABLE = {
    "Bash": ("command",),
    "Write": ("content",),
    "Edit": ("new_string",),
    "NotebookEdit": ("new_source",),
    PLAN: (),  # Claude Code ignores a changed plan.
}


class HookEvent(BaseModel):
    """Claude Code's hook input. Our hook command adds `home`, `project` and `patience`."""

    hook_event_name: str
    session_id: str = ""
    transcript_path: str = ""
    cwd: str = ""
    home: str = ""
    project: str = ""
    patience: Patience = None
    permission_mode: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: dict[str, Any] | None = None
    tool_response: Any = None
    error: str = ""
    prompt: str = ""
    reason: str = ""
    last_assistant_message: str | None = None
    stop_hook_active: bool = False

    @property
    def call_id(self) -> str:
        """Some model servers count ids from 1 in each session. The MCP proxy knows no session."""
        bare = self.tool_name.startswith(PREFIX) or not self.tool_use_id.strip()
        return self.tool_use_id if bare else f"{self.session_id}/{self.tool_use_id}"


def call_of(event: HookEvent, arguments: dict[str, Any]) -> OutsideCall:
    tool, folders = event.tool_name, {"cwd": event.cwd, "home": event.home}
    context = folders | {"project": event.project}
    return OutsideCall(
        event.call_id,
        tool,
        arguments,
        Effect.READ if _drafts_plan(event, arguments) else effect_of(tool, arguments),
        preview=_summary(tool, arguments),
        editable=_EDITABLE.get(tool, tuple(arguments)),
        context={name: folder for name, folder in context.items() if folder},
        kind=Kind.PLAN if tool == PLAN else Kind.ACTION,
        patience=event.patience,
    )


def _drafts_plan(event: HookEvent, arguments: dict[str, Any]) -> bool:
    """Claude Code presents a plan from a file, so "plan first" must let it write that one."""
    if event.permission_mode != "plan" or event.tool_name not in ("Write", "Edit"):
        return False
    file = PurePosixPath(posixpath.normpath(str(arguments.get("file_path"))))
    # A transcript is at projects/PROJECT/ID.jsonl in Claude Code's own folder.
    plans = PurePosixPath(event.transcript_path).parent.parent.parent / "plans"
    return file.is_absolute() and (file.parent, file.suffix) == (plans, ".md")


def _summary(tool: str, arguments: dict[str, Any]) -> str | None:
    """Written like one of Claude Code's rules, which needs no translation."""
    subject = arguments.get("plan" if tool == PLAN else _SUBJECTS.get(tool, ""))
    if not isinstance(subject, str) or not subject.strip():
        return None
    whole = subject.strip()
    line = whole.partition("\n")[0]
    if tool == PLAN:
        whole = line = line.lstrip("# ")
    shown = whole if whole == line[:MAX_SUMMARY] else f"{line[:MAX_SUMMARY]}…"
    return shown if tool == PLAN else f"{tool}({shown})"
