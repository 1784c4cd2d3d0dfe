"""Finds what reviewers keep correcting. Their words stay in the log, where erasure reaches them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from django.db.models import QuerySet

from approvals.attention.votes import APPROVED
from approvals.models import Checkpoint, Vote
from audit import log
from audit.events import Event
from audit.models import Entry
from audit.values import Json

GUIDANCE = "guidance"
ENOUGH = 3  # Runs.
MOST_READ = 200  # Of a flow's latest corrections.
MOST_SHOWN = 10
ALIKE = 0.5  # The share of their words that two reasons must have in common.


class Correction(NamedTuple):
    decided: Event
    edits: dict[str, tuple[Json, Json]]  # Before and after, by argument.

    @property
    def reason(self) -> str:
        return str(self.decided.body.get("reason", ""))


def proposed(votes: QuerySet[Vote], dismissed: list[Json]) -> Iterator[tuple[str, Json]]:
    """Each with what tells it from the flow's others. `dismissed` holds earlier ones' evidence."""
    latest = votes.exclude(outcome=APPROVED).order_by("-time")[:MOST_READ]
    found = read(list(latest.values_list("entry_id", flat=True)))
    edits = defaultdict[tuple[str, str, str], dict[int, Correction]](dict)
    for id, each in found.items():
        for name, values in each.edits.items():
            edits[each.decided.entry["tool"], name, _direction(*values)][id] = each
    groups = [(list(edit), group) for edit, group in edits.items()]
    edited = {id for _, group in groups if _runs(group) >= ENOUGH for id in group}
    groups += [([], each) for each in _alike({i: c for i, c in found.items() if i not in edited})]
    for edit, whole in groups:
        seen = (id for each in dismissed if each["edit"] == edit for id in each["entries"])
        last = max(whole.keys() & seen, default=0)
        group = {id: each for id, each in whole.items() if id > last}
        if (runs := _runs(group)) >= ENOUGH:
            shown = [*group][-MOST_SHOWN:]
            yield " ".join(edit) or str(min(group)), {"edit": edit, "runs": runs, "entries": shown}


def read(entry_ids: list[int]) -> dict[int, Correction]:
    """Oldest first, without those that have been erased."""
    entries = Entry.objects.with_bodies().filter(id__in=entry_ids).order_by("id")
    events = {entry.id: entry.event() for entry in entries.iterator(20) if entry.body is not None}
    edited = [each.entry["checkpoint"] for each in events.values() if "arguments" in each.body]
    rows = Checkpoint.objects.filter(id__in=edited).only("run_id", "seq")
    opened = {e.entry["checkpoint"]: e for e in log.pick((r.stream, r.seq) for r in rows).values()}
    return {
        id: Correction(each, _edits(opened.get(each.entry["checkpoint"]), each))
        for id, each in events.items()
    }


def _edits(opened: Event | None, decided: Event) -> dict[str, tuple[Json, Json]]:
    old, new = opened.body.get("arguments", {}) if opened else {}, decided.body.get("arguments", {})
    return {name: (old[name], new[name]) for name in old if name in new and old[name] != new[name]}


def _direction(before: Json, after: Json) -> str:
    try:
        return "lowered" if Decimal(str(after)) < Decimal(str(before)) else "raised"
    except InvalidOperation:
        return "changed"


def _runs(group: dict[int, Correction]) -> int:
    return len({each.decided.entry["stream"] for each in group.values()})


def _alike(found: dict[int, Correction]) -> list[dict[int, Correction]]:
    groups: list[tuple[set[str], dict[int, Correction]]] = []
    for id, each in found.items():
        # Short words say little, and numbers differ from case to case.
        words = set(re.findall(r"[^\W\d]{4,}", each.reason.casefold()))
        for first, group in groups:
            if len(words & first) >= ALIKE * len(words | first):
                group[id] = each
                break
        else:
            groups += [(words, {id: each})] if words else []
    return [group for _, group in groups]
