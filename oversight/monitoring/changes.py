"""Notices where a flow's runs begin to meet another model, prompt or policy."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby

from django.db.models import Case, QuerySet, When

from approvals.models import Run
from audit.reports.scope import Scope
from audit.values import Json
from oversight.monitoring.facts import MODEL, Entries, versions_of
from oversight.monitoring.models import Change, Versions

FEWEST = 20  # Runs. Changes that are closer together cannot be told apart, and count as one.
MOST_PARTS = 20


def notice(runs: Iterable[Entries]) -> None:
    """The caller keeps other writers out."""
    ordered = sorted(runs, key=lambda entries: (entries[0]["flow"], entries[0]["stream"]))
    for flow, own in groupby(ordered, key=lambda entries: entries[0]["flow"]):
        known = Versions.objects.get_or_create(flow=flow)[0]
        for entries in own:
            if what := _differences(known.parts, entries):
                _record(entries[0], what)
        known.save()


def within(scope: Scope) -> QuerySet[Change]:
    """Those with drift first, then the latest."""
    found = Change.objects.filter(time__gte=scope.start, time__lt=scope.end)
    return found.order_by(Case(When(drift=[], then=1), default=0), "-time")


def _differences(parts: dict[str, Json], entries: Entries) -> list[Json]:
    stream, found = entries[0]["stream"], []
    for (kind, flow), version in versions_of(entries).items():
        before, seen_in = parts.get(f"{kind}:{flow}", (version, ""))
        # A run that waited a week ends among newer ones, and must not look like a step back.
        if stream > seen_in:
            parts[f"{kind}:{flow}"] = (version, stream)
            if version != before:
                found.append({"kind": kind, "flow": flow, "before": before, "after": version})
    return found


def _record(started: dict[str, Json], what: list[Json]) -> None:
    flow, run = started["flow"], started["stream"].removeprefix("run/")
    last = Change.objects.filter(flow=flow).order_by("-run").first()
    if last:
        # A rare path meets the new model long after the others, and that is no second change.
        known = [(each["before"], each["after"]) for each in last.what if each["kind"] == MODEL]
        what = [each for each in what if (each["before"], each["after"]) not in known]
        between = Run.objects.filter(flow=flow, id__gte=last.run, id__lt=run, drill=False)
        if not what or between[:FEWEST].count() < FEWEST:
            last.what = [*last.what, *(each for each in what if each not in last.what)][:MOST_PARTS]
            last.save(update_fields=["what"])
            return
    time = datetime.fromisoformat(started["time"])
    Change.objects.create(flow=flow, run=run, time=time, what=what[:MOST_PARTS])
