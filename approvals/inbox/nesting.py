"""Where a run's steps stand among its parallel branches and agents, and what it waits for."""

import re
from typing import NamedTuple

from audit.events import Event
from audit.models import Entry
from audit.subjects import covering

FORK, AGENT = "branches.opened", "agent.started"
MAX_WAITS = 20


class Nesting(NamedTuple):
    """The keys of the steps that opened branches or began an agent."""

    forks: set[str]
    agents: set[str]

    @classmethod
    def of(cls, stream: str) -> "Nesting":
        found = _entries(stream, FORK, AGENT)
        return cls(*({e.entry["step"] for e in found if e.type == type} for type in (FORK, AGENT)))

    def branches(self, key: str) -> list[str]:
        """The keys of the branches around a step, the outermost first. "3.2" is step 3's second."""
        return [each for each in covering(key) if each.rpartition(".")[0] in self.forks]

    def in_agent(self, key: str) -> bool:
        return key.rpartition(".")[0] in self.agents


def in_order(key: str) -> list[int]:
    """Sorts steps as they stand in the flow, whichever branch came first."""
    return [*map(int, re.findall("[0-9]+", key.replace("end", str(2**63))))]


def open_waits(stream: str) -> list[Event]:
    """The first `wait.started` events that have no end."""
    waits = {e.entry["step"]: e for e in _entries(stream, "wait.started", "wait.ended")}
    seqs = [e.entry["seq"] for e in waits.values() if e.type == "wait.started"][:MAX_WAITS]
    found = Entry.objects.filter(stream=stream, seq__in=seqs).with_bodies().order_by("seq")
    return [entry.event() for entry in found]


def _entries(stream: str, *types: str) -> list[Event]:
    rows = Entry.objects.filter(stream=stream, type__in=types).order_by("seq")
    return [Event.parse(line, None) for line in rows.values_list("line", flat=True)]
