"""The paths that a flow's latest runs took. Read from entries alone, so erasure changes nothing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import orjson

from approvals.inbox.nesting import AGENT, FORK, Nesting, in_order
from approvals.models import Run
from approvals.words import Effect, Kind, Status, stream_of
from audit.language import gettext_noop
from audit.models import Entry, EntryQuerySet, Stream
from audit.subjects import covering
from oversight.engine.replay import ASIDE

MAX_RUNS = 200
MAX_ENTRIES = 10_000  # Of all those runs together.
MAX_ENTRIES_OF_RUN = 2000
MAX_SEARCHED = 3000  # Index rows, in the search for runs that entered a nested flow.
MAX_NUMBERED = 4

Entries = list[dict[str, Any]]


class Node(NamedTuple):
    kind: str
    name: str
    detail: str = ""  # A tool's effect, a checkpoint's kind or a run's status.
    number: int = 0  # Of a decision point among those of its walk.


START = Node("start", gettext_noop("Start"))
DECISION = Node("decision", gettext_noop("Decision point"))
TURN = Node("decision", gettext_noop("An agent's turn"))
SPLIT = Node("structure", gettext_noop("Parallel branches"))
JOIN = Node("structure", gettext_noop("Wait for all branches"))
_NEXT_BRANCH = Node("", "")  # A gap in a walk: one branch does not lead to the next.
RETURNED = Node("ending", gettext_noop("Back to its caller"), Status.COMPLETED)
UNFINISHED = Node("ending", gettext_noop("Not ended yet"))
CUT = Node("ending", gettext_noop("Too long to follow"))
_ENDED = {
    Status.COMPLETED: gettext_noop("Run completed"),
    Status.REJECTED: gettext_noop("Run rejected"),
    Status.DENIED: gettext_noop("Run denied"),
    Status.EXPIRED: gettext_noop("Run expired"),
    Status.STOPPED: gettext_noop("Run stopped"),
    Status.FAILED: gettext_noop("Run failed"),
}
_ENDINGS = {f"run.{status}": status for status in _ENDED}


@dataclass
class Paths:
    runs: int = 0
    edges: Counter[tuple[Node, Node]] = field(default_factory=Counter)
    planned: int = 0  # Runs that asked for a plan.
    unplanned: int = 0  # Runs in which the flow wrote before any plan was approved.


def paths_of(flow: str) -> Paths:
    paths = Paths()
    walks: list[list[Node]] = []
    for entries in _read(_latest_streams(flow)):
        steps = [entry for entry in entries if _is_step(entry)]
        prefixes = [""] if entries[0].get("root") == flow else []
        prefixes += [f"{entry['step']}." for entry in steps if entry.get("nested") == flow]
        if prefixes and "drill" not in entries[0]:
            walks += _walks(steps, prefixes, _ending(entries))
            paths.runs += 1
            paths.planned += any(entry.get("kind") == Kind.PLAN for entry in steps)
            paths.unplanned += _wrote_unplanned(steps, tuple(prefixes))
    for walk in _numbered(walks):
        paths.edges.update(edge for edge in pairwise(walk) if _NEXT_BRANCH not in edge)
    return paths


def _latest_streams(flow: str) -> list[str]:
    started = Run.objects.filter(flow=flow).order_by("-id").values_list("id", flat=True)
    inside = _latest("flow", flow).values_list("stream", flat=True)
    # A nested flow that takes no step leaves only this trace, and in its caller's name.
    entered = _latest("type", "flow.entered").values_list("stream", "line")
    streams = {*map(stream_of, started[:MAX_RUNS]), *inside[:MAX_SEARCHED]}
    streams |= {stream for stream, line in entered[:MAX_SEARCHED] if f'"nested":"{flow}"' in line}
    return sorted((s for s in streams if s.startswith(stream_of(""))), reverse=True)[:MAX_RUNS]


def _latest(column: str, value: str) -> EntryQuerySet:
    """As a range, or PostgreSQL would walk back through all entries in the hope of matches."""
    return Entry.objects.filter(**{f"{column}__range": (value, value)}).order_by(
        f"-{column}", "-time"
    )


def _read(streams: list[str]) -> Iterator[Entries]:
    lengths = dict(Stream.objects.filter(name__in=streams).values_list("name", "seq"))
    chosen, room = [], MAX_ENTRIES
    for stream in streams:
        room -= min(lengths[stream], MAX_ENTRIES_OF_RUN)
        if room < 0:
            break
        chosen.append(stream)
    rows = Entry.objects.filter(stream__in=chosen, seq__lte=MAX_ENTRIES_OF_RUN)
    for _, run in groupby(sorted(rows.values_list("stream", "seq", "line")), lambda row: row[0]):
        yield [orjson.loads(line) for _, _, line in run]


def _is_step(entry: dict[str, Any]) -> bool:
    """Guards and late outcomes stand beside the path."""
    beside = entry["type"] in ("step.late", "guard.ruled")
    return not beside and ASIDE not in entry.get("step", ASIDE)


def _ending(entries: Entries) -> Node:
    for entry in entries:
        if status := _ENDINGS.get(entry["type"]):
            return Node("ending", _ENDED[status], status)
    if len(entries) == MAX_ENTRIES_OF_RUN:
        return CUT
    blocked = entries[-1]["type"] == "run.blocked"
    return Node("ending", gettext_noop("Run blocked"), Status.BLOCKED) if blocked else UNFINISHED


def _walks(steps: Entries, prefixes: list[str], ending: Node) -> Iterator[list[Node]]:
    """One for each time that the run entered the flow. A prefix begins the keys of its steps."""
    visits: dict[str, list[tuple[str, Node]]] = {prefix: [] for prefix in prefixes}
    flows, forks, agents = (
        {entry["step"] for entry in steps if entry["type"] == type}
        for type in ("flow.entered", FORK, AGENT)
    )
    nesting = Nesting(forks, agents)
    for entry in sorted(steps, key=lambda entry: in_order(entry["step"])):
        key = entry["step"]
        around = [f"{each}." for each in covering(key)[:-1] if each in flows]
        visit = visits.get(around[-1] if around else "")
        if visit is not None and (node := _node(entry)):
            visit.append((key, TURN if node == DECISION and nesting.in_agent(key) else node))
    for prefix, visit in visits.items():
        left = prefix and (
            ending.detail == Status.COMPLETED or not f"{steps[-1]['step']}.".startswith(prefix)
        )
        # Another attempt at a step, or a checkpoint that reopens, is not a loop.
        taken = [each for each, _ in groupby(visit)]
        yield [START, *_branching(taken), RETURNED if left else ending]


def _branching(taken: list[tuple[str, Node]]) -> Iterator[Node]:
    """Leads each branch from its split to its join."""
    forks: list[str] = []  # Those that are open.
    branches: dict[str, str] = {}
    for key, node in taken:
        while forks and not key.startswith(forks[-1]):
            forks.pop()
            yield JOIN
        if forks:
            branch = key.removeprefix(forks[-1]).partition(".")[0]
            if branches.get(forks[-1], branch) != branch:
                yield from (JOIN, _NEXT_BRANCH, SPLIT)
            branches[forks[-1]] = branch
        if node == SPLIT:
            forks.append(f"{key}.")
        yield node
    yield from [JOIN] * len(forks)


def _node(entry: dict[str, Any]) -> Node | None:
    tool = entry.get("tool")
    match entry["type"]:
        case "flow.entered":
            return Node("flow", entry["nested"])
        case "branches.opened":
            return SPLIT
        case "wait.started":
            return Node("structure", gettext_noop("Wait for a time or signal"))
        case "procedure.loaded":
            return Node("structure", gettext_noop("Procedure loaded"))
        case "model.intent":
            return DECISION
        case "tool.intent":
            return Node("tool", entry["tool"], entry["effect"])
        case "checkpoint.opened":
            subject = (
                gettext_noop("Plan")
                if entry["kind"] == Kind.PLAN
                else tool or gettext_noop("Model call")
            )
            return Node("checkpoint", subject, entry["kind"])
        case "step.refused":
            return Node("refused", tool or gettext_noop("A step"))
        case "tool.failed" | "model.failed":
            return Node("failed", tool or DECISION.name)
    return None


def _numbered(walks: list[list[Node]]) -> list[list[Node]]:
    """Entries give a decision point no name, so only its place in a walk tells it from another."""
    most = max((walk.count(DECISION) for walk in walks), default=0)
    others = ([node for node in walk if node != DECISION] for walk in walks)
    if not 1 < most <= MAX_NUMBERED or any(len(set(nodes)) < len(nodes) for nodes in others):
        return walks  # In a loop they are all one.

    def number(walk: list[Node]) -> list[Node]:
        places = (DECISION._replace(number=n) for n in range(1, most + 1))
        return [next(places) if node == DECISION else node for node in walk]

    return [number(walk) for walk in walks]


def _wrote_unplanned(steps: Entries, prefixes: tuple[str, ...]) -> bool:
    for entry in steps:
        decided = entry["type"] == "checkpoint.decided" and entry["kind"] == Kind.PLAN
        if decided and entry["verdict"] == "approve":
            return False
        wrote = entry["type"] == "tool.intent" and entry["effect"] != Effect.READ
        if wrote and entry["step"].startswith(prefixes):
            return True
    return False
