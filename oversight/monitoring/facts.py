"""Reduces a run's entries to one row. It reads no body, so erasure changes nothing here."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from operator import itemgetter
from typing import Any

from approvals.words import LIVE, Status
from oversight.monitoring.models import RunFacts

Entries = Sequence[dict[str, Any]]

ENDED = [status for status in Status if status not in LIVE]
ENDINGS = [f"run.{status}" for status in ENDED]
LONGEST_PATH = 8
MODEL, GUIDANCE, CODE, POLICY = "model", "guidance", "flow", "policy"
_OPENS = ("checkpoint.opened", "wait.started", "run.held", "run.blocked")
_CLOSES = (
    *(f"checkpoint.{how}" for how in ("decided", "answered", "expired", "withdrawn")),
    "wait.ended",
)
_INTENTS = ("model.intent", "tool.intent")


def facts_of(entries: Entries, leaf: int) -> RunFacts:
    """Takes the entries from the run's start to its end."""
    first, last = entries[0], entries[-1]
    types, path = Counter(map(itemgetter("type"), entries)), path_of(entries)
    verdicts = Counter([(each["type"], each["verdict"]) for each in entries if "verdict" in each])
    met = {kind: value for (kind, _), value in reversed(versions_of(entries).items())}
    attempts = [each.get("step") for each in entries if each["type"] in _INTENTS]
    return RunFacts(
        run=first["stream"].removeprefix("run/"),
        leaf=leaf,
        flow=first["flow"],
        path="/".join(path),
        route=path[0] if path else first["flow"],
        status=last["type"].removeprefix("run."),
        candidate=first.get("candidate", ""),
        model=met.get(MODEL, ""),
        guidance=met.get(GUIDANCE, ""),
        flow_version=met.get(CODE, ""),
        policy=met.get(POLICY),
        asked=any(e["type"] == "checkpoint.opened" and "audience" not in e for e in entries),
        rejections=sum(verdicts["checkpoint.decided", no] for no in ("reject", "send_back")),
        denials=verdicts["step.refused", "deny"],
        failures=types["tool.failed"] + types["model.failed"] + types["run.failed"],
        retries=len(attempts) - len(set(attempts)),
        cost=sum(each.get("cost", 0) for each in entries),
        latency=_working_time(entries) // timedelta(milliseconds=1),
        ended=datetime.fromisoformat(last["time"]),
    )


def path_of(entries: Entries) -> list[str]:
    """Each flow once, and by step, so that loops and parallel branches make no new paths."""
    entered = [each for each in entries if each["type"] == "flow.entered"]
    entered.sort(key=lambda each: [part.zfill(9) for part in each["step"].split(".")])
    return [*dict.fromkeys(each["nested"] for each in entered)][:LONGEST_PATH]


def versions_of(entries: Entries) -> dict[tuple[str, str], Any]:
    """The first version of each kind that the run met in each flow."""
    met: dict[tuple[str, str], Any] = {}
    last = None
    for entry in entries:
        if "versions" not in entry or (entry["flow"], entry["versions"]) == last:
            continue
        if "~" not in entry.get("step", ""):  # That is a guard's step.
            _, versions = last = entry["flow"], entry["versions"]
            versions = {GUIDANCE: ""} | versions if MODEL in versions else versions
            for kind in (MODEL, GUIDANCE, CODE, POLICY):
                if kind in versions:
                    met.setdefault((kind, "" if kind == POLICY else entry["flow"]), versions[kind])
    return met


def _working_time(entries: Entries) -> timedelta:
    total, waiting = timedelta(), set[str]()
    times = map(datetime.fromisoformat, map(itemgetter("time"), entries))
    for entry, (began, ended) in zip(entries, pairwise(times), strict=False):
        if (type := entry["type"]) in _OPENS:
            waiting.add(entry.get("step", ""))
        elif waiting and type in _CLOSES:
            waiting.discard(entry.get("step", ""))
        elif waiting and type in (*_INTENTS, "run.retried"):
            waiting.discard("")  # A halt or a block is over.
        if not waiting and ended > began:  # Two machines' clocks may differ.
            total += ended - began
    return total
