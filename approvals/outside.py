"""The names of outside agents. Each stands where a flow's name does, but no code is loaded."""

import re

from approvals import catalog
from approvals.models import OutsideAgent
from audit.errors import Invalid
from audit.models import Entry

MAX_AGENTS = 200
BUILT_IN = ("claude_code",)  # Known before its first conversation.
_NAME = re.compile(r"[a-z][a-z0-9_]{0,99}")


def agents() -> list[str]:
    """Those that have held a conversation."""
    return sorted({*OutsideAgent.objects.values_list("name", flat=True)} - {*catalog.flows})


def is_agent(name: str) -> bool:
    return name not in catalog.flows and name in (*BUILT_IN, *agents())


def has_called(tool: str, among: list[str]) -> bool:
    # SQLite uses the index of tools only if the query repeats its condition.
    return bool(among) and Entry.objects.filter(tool=tool, tool__gt="", flow__in=among).exists()


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid("An agent's name has 1 to 100 of a-z, 0-9 and _, and begins with a letter.")
    # It would get whatever the policy allows that flow.
    if any(name == flow.casefold() for flow in catalog.flows):
        raise Invalid(f"{name} is the name of a flow. Give the agent a name of its own.")


def enrol(name: str) -> None:
    if OutsideAgent.objects.filter(name=name).exists():
        return
    # A web server may have loaded fewer flows than the workers have.
    if Entry.objects.filter(flow=name).exists() and not is_agent(name):
        raise Invalid(f"{name} was the name of a flow. Give the agent a name of its own.")
    if OutsideAgent.objects.count() >= MAX_AGENTS:
        raise Invalid(f"There may be at most {MAX_AGENTS} names of outside agents.")
    OutsideAgent.objects.get_or_create(name=name)


def with_flows() -> list[str]:
    """Every name that a halt, a freeze, a dial or a layer of policy can be about."""
    return sorted({*catalog.flows, *agents()})
