"""Fills the indexes from the sealed log, from its first leaf on. A step's commit adds nothing."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

import orjson
from django.db.models import F

from approvals.following import Follower
from approvals.words import STAND_IN
from audit import bulk, sealer
from audit.models import Entry, EntryQuerySet
from oversight.monitoring import changes, sums
from oversight.monitoring.facts import ENDINGS, MODEL, Entries, facts_of
from oversight.runs.costs import unpriced

REPLIES = ("model.answered", "model.error")


def catch_up() -> None:
    """Afterwards every run that had ended has its `RunFacts`."""
    sealer.seal()
    follower.follow()


def _prepare(endings: EntryQuerySet) -> Callable[[], None]:
    found = endings.values_list("stream", "seq", F("position"))
    ends = {stream: (seq, leaf) for stream, seq, leaf in found}
    lines = Entry.objects.filter(stream__in=ends).order_by("stream", "seq")
    rows, deployed, free = [], [], {}
    for stream, own in groupby(lines.values_list("stream", "line").iterator(), itemgetter(0)):
        last, leaf = ends[stream]
        entries = [each for _, line in own if (each := orjson.loads(line))["seq"] <= last]
        # A damaged log must still get its report.
        if entries and entries[0]["type"] == "run.started" and "drill" not in entries[0]:
            rows.append(row := facts_of(entries, leaf))
            if _may_be_unpriced(entries):
                free[stream] = row
            if not row.candidate:
                deployed.append(entries)
    for stream in unpriced(free):
        free[stream].unpriced = True

    def store() -> None:
        bulk.insert(rows)
        sums.add(rows)
        changes.notice(deployed)

    return store


def _may_be_unpriced(entries: Entries) -> bool:
    """Only then do bodies have to be read. A stand-in is free."""
    intents = (each for each in entries if each["type"] == "model.intent")
    models = (each.get("versions", {}).get(MODEL, "") for each in intents)
    if all(model.startswith(f"{STAND_IN}:") for model in models):
        return False
    return any(each["type"] in REPLIES and "cost" not in each for each in entries)


follower = Follower("monitoring", ENDINGS, _prepare)
