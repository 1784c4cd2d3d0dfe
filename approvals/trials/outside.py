"""Stand-ins for the tools of outside agents, so that calls to them can be tried."""

from collections.abc import Iterable, Mapping
from typing import Any

from approvals.catalog import Arguments
from approvals.policy.outside import CANONICAL, EDITORS, READERS, SHELLS, effect_of
from approvals.policy.patterns.syntax import MCP
from approvals.policy.rules import Rule
from approvals.trials.reading import mentions
from audit.values import Json

WAY = ("claude_code",)
CONTEXT = {"cwd": "/home/dev/project", "home": "/home/dev"}
_MAIN = {
    **READERS,
    **EDITORS,
    **dict.fromkeys(SHELLS, "command"),
    **dict.fromkeys(("Agent", "Task"), "subagent_type"),
    "WebFetch": "url",
    "Skill": "skill",
}


class OutsideTool:
    """It takes any arguments. Those that it lists are the ones worth asking for."""

    preview = None
    once: tuple[str, ...] = ()

    def __init__(self, name: str, rules: Iterable[Rule] = ()) -> None:
        self.name, self.effect = name, effect_of(name, {})
        self._schemas = {_MAIN[name]: {"type": "string"}} if name in _MAIN else {}
        for rule in (rule for rule in rules if rule.pattern.names(name)):
            read = (m.path[0] for m in mentions(rule.when or "") if m.name == "args" and m.path)
            counted = (each.partition(".")[2] for each in (rule.sum, rule.per, rule.same) if each)
            for argument in filter(None, (rule.pattern.parameter, *read, *counted)):
                self._schemas.setdefault(str(argument), {})

    def argument_schemas(self) -> dict[str, dict[str, Any]]:
        return self._schemas

    def final_arguments(self, given: Mapping[str, Json]) -> Arguments:
        return Arguments(dict(given), dict(given))


def named(name: str) -> OutsideTool | None:
    if name.casefold() in CANONICAL or name.startswith(MCP):
        return OutsideTool(CANONICAL.get(name.casefold(), name))
    return None


def offered(rules: Iterable[Rule]) -> dict[str, OutsideTool]:
    """None unless a rule is about an outside tool."""
    rules = [rule for rule in rules if rule.pattern.is_outside]
    names = ["Bash", "Read", "Edit", "Write", "WebFetch"] if rules else []
    for pattern in (rule.pattern for rule in rules):
        tail = pattern.name[len(pattern.tool) :]  # What `mcp__server` leaves unsaid.
        names.append(CANONICAL.get(pattern.name, pattern.tool + tail).replace("*", "example"))
    wanting = [r for r in rules if r.when or r.pattern.parameter or r.over is not None or r.same]
    return {name: OutsideTool(name, wanting) for name in dict.fromkeys(names)}
