"""Counts a canary's runs, and pulls it back once they differ beyond chance."""

from collections import defaultdict
from typing import Any, NamedTuple

from django.db.models import Count, Min, Q, TextField
from django.db.models.functions import Cast
from django.utils.translation import gettext_noop

from approvals.gate.versions import is_loaded
from approvals.words import stream_of
from audit.models import Entry
from oversight.candidates import evidence, trials
from oversight.candidates.evidence import Measure, Runs
from oversight.candidates.trials import CANARY, Trial
from oversight.monitoring.models import RunFacts

GONE = gettext_noop("The candidate's code has changed, or is no longer loaded.")
MOVED = gettext_noop("Its runs differ from the baseline's beyond chance.")
_HARMED = {
    "rejections": Q(rejections__gt=0),
    "denials": Q(denials__gt=0) | Q(status="denied"),
    "failures": Q(failures__gt=0),
}


class Figures(NamedTuple):
    ended: Runs
    measures: list[Measure]

    def stored(self) -> dict[str, Any]:
        return {"ended": [*self.ended], "measures": [each._asdict() for each in self.measures]}


def watch() -> None:
    """The scheduler's duty."""
    for trial in trials.running(CANARY):
        found = figures(trial)
        if any(each.beyond_chance for each in found.measures):
            trials.end(trial, "canary.pulled", {"reason": MOVED, **found.stored()})
        elif not is_loaded(trial.candidate, trial.version):
            trials.end(trial, "canary.pulled", {"reason": GONE, **found.stored()})


def figures(trial: Trial) -> Figures:
    if trial.ended and "measures" in (body := trial.ended.body):
        return Figures(Runs(*body["ended"]), [Measure(**each) for each in body["measures"]])
    # Ids sort by time. Older runs took part in no draw, and those that end now are the slow ones.
    rows: Any = (
        # The cast keeps SQLite from reading every run that the flow ever had.
        RunFacts.objects.alias(name=Cast("flow", TextField()))
        .filter(name=trial.flow, run__gt=trial.id)
        .filter(candidate__in=["", trial.candidate])
        .values("path", "candidate")
        .annotate(runs=Count("run"), first=Min("leaf"))
        .annotate(**{f"with_{kind}": Count("run", filter=q) for kind, q in _HARMED.items()})
        .order_by("first")
    )
    ended, paths = Runs(), defaultdict[str, Runs](Runs)
    harms = defaultdict(Runs, blocks=_blocked(trial))
    for row in rows:
        arm = "candidate" if row["candidate"] else "baseline"
        ended = ended.plus(Runs(**{arm: row["runs"]}))
        paths[row["path"]] = paths[row["path"]].plus(Runs(**{arm: row["runs"]}))
        for kind in _HARMED:
            harms[kind] = harms[kind].plus(Runs(**{arm: row[f"with_{kind}"]}))
    return Figures(ended, evidence.measures(trial.terms["share"] / 100, harms, paths))


def _blocked(trial: Trial) -> Runs:
    """A blocked run has not ended, so a candidate that blocks every run would look harmless."""
    blocks = Entry.objects.filter(type="run.blocked", time__gte=trial.started.time, root=trial.flow)
    streams = blocks.filter(stream__gt=stream_of(trial.id)).values("stream")
    starts = Entry.objects.filter(seq=1, stream__in=streams)
    drawn = starts.filter(line__contains='"candidate":').count()
    return Runs(starts.count() - drawn, drawn)
