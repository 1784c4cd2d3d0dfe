"""Keeps one narrow row for each vote, so that the figures need not read the log.

A row holds no content, and can be made again from the log.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import accumulate
from typing import Any

import orjson
from django.db.models import F

from approvals.attention.breaks import BREAK, VOTES
from approvals.attention.rules import Keys
from approvals.following import Follower
from approvals.models import Checkpoint, Vote
from approvals.words import Kind, stream_of
from audit import bulk
from audit.events import Event
from audit.models import Entry, EntryQuerySet
from audit.reports.figures import QUICK

LONGEST = 3600  # Seconds. A page that stood open for longer was not being read.
KINDS = ("plan", "action", "result")
APPROVED, EDITED, REJECTED = "approved", "edited", "rejected"


def _prepare(entries: EntryQuerySet) -> Callable[[], object]:
    return partial(bulk.insert, _rows(entries))


follower = Follower("votes", VOTES, _prepare)


def _rows(entries: EntryQuerySet) -> list[Vote]:
    stored = entries.with_bodies().values_list("id", F("position"), "line", F("body"))
    events = ((id, leaf, Event.parse(line, body)) for id, leaf, line, body in stored.iterator(100))
    votes = sorted((e.time, id, leaf, e) for id, leaf, e in events if e.entry.get("kind") in KINDS)
    opened = _requests({vote.entry.get("checkpoint", "") for *_, vote in votes})
    entered = entered_in(
        {each["stream"] for each in opened.values() if each["step"].count(".") > 1}
    )
    keys, sittings, rows = Keys(), _Sittings(), []
    for time, id, leaf, vote in votes:
        if (asked := opened.get(vote.entry.get("checkpoint", ""))) is None:
            continue  # A damaged log must still get its report.
        drill = "drill" in vote.entry
        actor, outcome, version = vote.entry["actor"], outcome_of(vote), asked["versions"]["policy"]
        seen_ms = vote.body.get("seen_ms")
        # Through the API nothing is shown, but nobody looked for longer than the request waited.
        waited = (time - datetime.fromisoformat(asked["time"])).total_seconds()
        took = waited if seen_ms is None else seen_ms / 1000
        ruled = asked["kind"] == Kind.ACTION and "tool" in asked
        row = Vote(
            entry_id=id,
            leaf=leaf,
            time=time,
            actor=actor,
            kind=asked["kind"],
            flows=f",{','.join(flows_around(asked, entered))},",
            outcome=outcome,
            seconds=None if seen_ms is None else min(round(took), LONGEST),
            quick=outcome == APPROVED and took <= QUICK.total_seconds(),
            place=0 if drill else sittings.place(actor, time),
            rule=keys.of(asked["rule"], version, asked["tool"]) if ruled else "",
            policy=version,
            drill=drill,
        )
        rows.append(row)
    return rows


def outcome_of(vote: Event) -> str:
    if vote.verdict in ("reject", "send_back"):
        return REJECTED
    return EDITED if vote.entry.get("edited") else APPROVED


def _requests(ids: set[str]) -> dict[str, dict[str, Any]]:
    """The entries that opened these checkpoints."""
    rows = Checkpoint.objects.filter(id__in=ids).values_list("run_id", "seq")
    streams, seqs = {stream_of(run_id) for run_id, _ in rows}, {seq for _, seq in rows}
    lines = Entry.objects.filter(stream__in=streams, seq__in=seqs).values_list("type", "line")
    entries = (orjson.loads(line) for type, line in lines if type == "checkpoint.opened")
    return {entry["checkpoint"]: entry for entry in entries}


def entered_in(streams: set[str]) -> dict[tuple[str, str], str]:
    """Each nested flow in these runs, by stream and step."""
    found = Entry.objects.filter(stream__in=streams).sifted("flow.entered")
    entries = map(orjson.loads, found.values_list("line", flat=True))
    return {(entry["stream"], entry["step"]): entry["nested"] for entry in entries}


def flows_around(asked: dict[str, Any], entered: dict[tuple[str, str], str]) -> list[str]:
    """An entry names only its outermost and innermost flow. Step keys tell those between."""
    if not entered:
        return [*dict.fromkeys((asked["root"], asked["flow"]))]
    steps = accumulate(asked["step"].split("."), "{}.{}".format)
    between = filter(None, (entered.get((asked["stream"], step)) for step in steps))
    return list(dict.fromkeys([asked["root"], *between, asked["flow"]]))


class _Sittings:
    """Numbers each reviewer's decisions, starting again after a break."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[datetime, int] | None] = {}

    def place(self, actor: str, time: datetime) -> int:
        if actor not in self._last:
            earlier = Vote.objects.filter(actor=actor, drill=False).order_by("-time")
            self._last[actor] = earlier.values_list("time", "place").first()
        last = self._last[actor]
        place = last[1] + 1 if last and time - last[0] < BREAK else 1
        self._last[actor] = (time, place)
        return place
