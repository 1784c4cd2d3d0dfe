"""Our hooks in one of Claude Code's settings files, beside whatever else it holds."""

import json
import os
import shlex
import stat
import sys
from pathlib import Path
from typing import Any

from audit.errors import Invalid, Refused
from audit.files import write_private
from oversight.gateway.claude_code.answers import EVENTS
from oversight_client import claude_code_hook as hook

Settings = dict[str, Any]

# Elsewhere a failure that blocked would keep the agent from ever finishing.
BLOCKING = (hook.PROMPT, hook.BEFORE_TOOL)
MARGIN = 30  # Seconds by which the hook's own deadline comes before Claude Code's.
SCRIPT = Path(hook.__file__).resolve()
_MARK = f"{SCRIPT.parent.name}/{SCRIPT.name}"
# A skill's own text can run commands, and no hook hears of those.
SKILL_SHELL = "disableSkillShellExecution"
MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)


def user_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")


def hooks(url: str, token_file: str, wait: int) -> Settings:
    command = shlex.join([sys.executable, "-I", "-S", str(SCRIPT), url, token_file, str(wait)])
    plain = {"type": "command", "command": command, "timeout": hook.PATIENCE + MARGIN}
    blocking = plain | {"command": f"{command} || exit 2", "onFailure": "block"}
    blocking["timeout"] = wait + MARGIN
    return {event: [{"hooks": [blocking if event in BLOCKING else plain]}] for event in EVENTS}


def read(file: Path) -> Settings:
    try:
        settings = json.loads(file.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise Invalid(f"Cannot read {file} as JSON, so it was left alone: {error}") from None
    if not _mergeable(settings):
        raise Invalid(f"{file} is not shaped like Claude Code's settings, so it was left alone.")
    return dict(settings)


def managed_obstacle() -> str | None:
    """The managed setting under which none of our hooks would run, whatever a user sets."""
    try:
        managed = read(MANAGED)
    except Invalid:
        return None
    governed = _MARK in str(managed.get("hooks"))
    names = ["disableAllHooks"] if governed else ["disableAllHooks", "allowManagedHooksOnly"]
    return next((name for name in names if managed.get(name)), None)


def _mergeable(settings: Any) -> bool:
    events = settings.get("hooks", {}) if isinstance(settings, dict) else None
    return isinstance(events, dict) and all(
        isinstance(groups, list)
        and all(
            isinstance(group, dict) and isinstance(group.get("hooks"), list) for group in groups
        )
        for groups in events.values()
    )


def merged(settings: Settings, ours: Settings) -> Settings:
    """`ours` takes the place of what an earlier connection put there."""
    events = {}
    for event in {**settings.get("hooks", {}), **ours}:
        groups = settings.get("hooks", {}).get(event, [])
        kept = [group | {"hooks": _others(group)} for group in groups if not _only_ours(group)]
        if event in ours or kept or not groups:
            events[event] = kept + ours.get(event, [])
    return settings | {"hooks": events, SKILL_SHELL: settings.get(SKILL_SHELL, True)}


def _others(group: Settings) -> list[Any]:
    return [each for each in group["hooks"] if _MARK not in str(each)]


def _only_ours(group: Settings) -> bool:
    return bool(group["hooks"]) and not _others(group)


def as_text(settings: Settings) -> str:
    return json.dumps(settings, indent=2, ensure_ascii=False) + "\n"


def write(file: Path, settings: Settings, shared: bool) -> Path | None:
    """Returns the backup of what was there. A `shared` file is one that every user must read."""
    file, backup, mode = file.resolve(), None, 0o644 if shared else 0o600
    try:
        if file.exists():
            mode, backup = stat.S_IMODE(file.stat().st_mode), _unused_backup(file)
            write_private(backup, file.read_bytes())
        elif shared and not file.parent.exists():
            file.parent.mkdir(parents=True)
            file.parent.chmod(0o755)
        write_private(file, as_text(settings).encode(errors="backslashreplace"))
        file.chmod(mode)
    except OSError as error:
        raise Refused(f"Cannot write {file}: {error.strerror}.") from None
    return backup


def _unused_backup(file: Path) -> Path:
    number = 1
    while (backup := file.with_name(f"{file.name}.backup-{number}")).exists():
        number += 1
    return backup
