"""Fills the indexes from the sealed log, from its first leaf on. A step's commit adds nothing."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

import orjson

from approvals.following import Follower
from audit import sealer
from audit.models import Entry
from oversight.monitoring import changes, sums
from oversight.monitoring.facts import ENDINGS, facts_of
from oversight.monitoring.models import RunFacts
from oversight.runs.costs import unpriced

REPLIES = ("model.answered", "model.error")


def catch_up() -> None:
    """Afterwards every run that had ended has its `RunFacts`."""
    sealer.seal()
    follower.follow()


def _prepare(leaves: dict[int, int]) -> Callable[[], None]:
    found = Entry.objects.filter(id__in=leaves).values_list("id", "stream", "seq")
    ends = {stream: (seq, leaves[id]) for id, stream, seq in found}
    lines = Entry.objects.filter(stream__in=ends).order_by("stream", "seq")
    rows, deployed, free = [], [], {}
    for stream, own in groupby(lines.values_list("stream", "line").iterator(), itemgetter(0)):
        last, leaf = ends[stream]
        entries = [each for _, line in own if (each := orjson.loads(line))["seq"] <= last]
        # A damaged log must still get its report.
        if entries and entries[0]["type"] == "run.started" and "drill" not in entries[0]:
            rows.append(row := facts_of(entries, leaf))
            if any(each["type"] in REPLIES and "cost" not in each for each in entries):
                free[stream] = row
            if not row.candidate:
                deployed.append(entries)
    for stream in unpriced(free):
        free[stream].unpriced = True

    def store() -> None:
        RunFacts.objects.bulk_create(rows)
        sums.add(rows)
        changes.notice(deployed)

    return store


follower = Follower("monitoring", ENDINGS, _prepare)
