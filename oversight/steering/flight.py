"""Calls with an intent in the log and no outcome yet. No halt or stop recalls them."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import orjson
from django.db.models import Min, Q

from approvals.models import Run
from approvals.words import Status, stream_of
from audit.models import Entry, Stream

MAX_RUNS = 200  # Of the running, and again of the stopped.
LONGEST_CALL = timedelta(days=1)  # No tool may have a longer timeout.
# A run waits for its call, so an open intent is among the last events of its stream.
TAIL = 24
CROWDING = ("branches.opened", "signal.sent")  # Unless these put other events after it.


class Call(NamedTuple):
    run_id: str
    flow: str
    tool: str | None  # None for a model.
    effect: str | None
    model: str | None
    since: datetime
    stopped: bool


class Flight(NamedTuple):
    calls: list[Call]  # The oldest first.
    partial: bool  # There were more runs to look at than MAX_RUNS.


def in_flight() -> Flight:
    running = Run.objects.filter(status=Status.RUNNING).order_by("id").values_list("id", flat=True)
    stops = Entry.objects.filter(type="run.stopped", time__gte=datetime.now(UTC) - LONGEST_CALL)
    found = (
        [stream_of(run_id) for run_id in running[: MAX_RUNS + 1]],
        list(stops.order_by("-time").values_list("stream", flat=True)[: MAX_RUNS + 1]),
    )
    tails = _tails([stream for streams in found for stream in streams[:MAX_RUNS]])
    calls = [call for tail in tails for call in _open_calls(tail)]
    partial = any(len(streams) > MAX_RUNS for streams in found)
    return Flight(sorted(calls, key=lambda call: call.since), partial)


def _tails(streams: list[str]) -> list[list[dict[str, Any]]]:
    heads = dict(Stream.objects.filter(name__in=streams).values_list("name", "seq"))
    crowded = Entry.objects.filter(stream__in=streams, type__in=CROWDING)
    heads |= dict(crowded.values_list("stream").annotate(Min("seq")))
    ends = [Q(stream=name, seq__gt=seq - TAIL) for name, seq in heads.items()]
    if not ends:
        return []
    tails: dict[str, list[dict[str, Any]]] = {}
    rows = Entry.objects.filter(Q(*ends, _connector=Q.OR)).values_list("stream", "seq", "line")
    # Sorted here, so that the database has no reason to walk an index from its start.
    for stream, _, line in sorted(rows):
        tails.setdefault(stream, []).append(orjson.loads(line))
    return list(tails.values())


def _open_calls(tail: list[dict[str, Any]]) -> list[Call]:
    intents: dict[str, dict[str, Any]] = {}
    stopped = False
    for entry in tail:
        stopped = stopped or entry["type"] == "run.stopped"
        if entry["type"] in ("tool.intent", "model.intent"):
            intents[entry["step"]] = entry
        # Before a stop, a late outcome is that of an earlier attempt, which has timed out.
        elif stopped or entry["type"] != "step.late":
            intents.pop(entry.get("step", ""), None)
    return [
        Call(
            intent["stream"].partition("/")[2],
            intent["flow"],
            intent.get("tool"),
            intent.get("effect"),
            intent["versions"].get("model"),
            datetime.fromisoformat(intent["time"]),
            stopped,
        )
        for intent in intents.values()
    ]
