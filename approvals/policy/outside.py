"""The tools of Claude Code, which no flow declares."""

from collections.abc import Mapping

from approvals.policy.patterns.scripts import script_of
from approvals.words import Effect
from audit.values import Json

# Each with the argument that holds its path.
READERS = {
    "Read": "file_path",
    "Grep": "path",
    "Glob": "path",
    "LS": "path",
    "LSP": "filePath",
    "NotebookRead": "notebook_path",
}
EDITORS = {
    "Edit": "file_path",
    "Write": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
}
SHELLS = ("Bash", "Monitor")
# These change only the conversation. What a subagent or a skill then calls is gated in its turn.
_CONVERSING = (
    *("Agent", "Task", "Skill", "ToolSearch", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode"),
    *("TodoRead", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput"),
    *("BashOutput", "CronList", "ListMcpResourcesTool", "ReadMcpResourceTool", "StructuredOutput"),
)
EFFECTS = {
    **dict.fromkeys((*READERS, *_CONVERSING, "WebFetch", "WebSearch"), Effect.READ),
    **dict.fromkeys((*EDITORS, "EnterWorktree", "TaskStop", "KillShell"), Effect.REVERSIBLE),
    **dict.fromkeys((*SHELLS, "PowerShell", "ExitWorktree", "CronCreate"), Effect.IRREVERSIBLE),
}
CANONICAL = {name.casefold(): name for name in EFFECTS}


def effect_of(tool: str, arguments: Mapping[str, Json]) -> Effect:
    """A tool that is not known here counts as irreversible."""
    if tool in SHELLS and isinstance(command := arguments.get("command"), str):
        return Effect.READ if script_of(command).only_reads else Effect.IRREVERSIBLE
    return EFFECTS.get(tool, Effect.IRREVERSIBLE)
