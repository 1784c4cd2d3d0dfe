"""The counting, which is the only part of a report that grows with the log."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

from django.db.models import Count, QuerySet
from django.utils.translation import gettext_noop

from audit import keys, sealer
from audit.errors import Refused
from audit.events import timestamp
from audit.jobs import Progress
from audit.models import Entry, Unsealed
from audit.reports import attention, figures, monitoring, teams
from audit.reports.figures import FIGURES
from audit.reports.scope import Field, Scope
from audit.values import Json

KIND = "report"
LARGE = 10_000  # Events. More are counted by a job.
TRENDS = ("approved", "rejected", "expired")


def is_large(scope: Scope) -> bool:
    period = Entry.objects.filter(time__gte=scope.start, time__lt=scope.end).order_by("time")
    waiting: tuple[QuerySet[Entry] | QuerySet[Unsealed], ...] = (period, Unsealed.objects.all())
    return any(rows[LARGE:].exists() for rows in waiting)


def job(parameters: Json, progress: Progress) -> Json:
    return count(Scope.read(parameters), progress)


def count(scope: Scope, progress: Progress = lambda *_: None) -> dict[str, Json]:
    """Numbers, names from code and the seal: no content, so a job may keep it."""
    progress(gettext_noop("Sealing the log"), 0, 0)
    seal = _seal()
    scope = replace(scope, sealed=seal.get("size"))
    slices = scope.slices()
    apart = {key: figure for key, figure in FIGURES.items() if figure.more}
    steps = len(slices) + len(apart) + 1
    by_slice = []
    for done, part in enumerate(slices):
        progress(gettext_noop("Counting, step"), done, steps)
        by_slice.append(_by_columns(part))
    counts = {key: sum(each[key] for each in by_slice) for key in FIGURES}
    for done, (key, figure) in enumerate(apart.items(), len(slices)):
        progress(gettext_noop("Counting, step"), done, steps)
        counts[key] = figure.among(scope.entries()).count()
    return {
        "scope": scope.stored(),
        "time": timestamp(datetime.now(UTC)),
        "seal": seal,
        "counts": counts,
        "trend": [[each[key] for key in TRENDS] for each in by_slice],
        "models": _models(scope),
        "teams": _teams(scope),
        "attention": attention.count(scope),
        "monitoring": monitoring.count(scope),
    }


def _seal() -> dict[str, Json]:
    """A log that cannot be sealed is just what a report must be able to show."""
    try:
        seal = sealer.seal()
        return {"size": seal.size, "note": seal.note.decode(), "key": str(keys.checked()[0])}
    except Refused as refusal:
        return {"fault": str(refusal)}


def _by_columns(scope: Scope) -> Counter[str]:
    counts = Counter[str]()
    for type, verdict, number in (
        scope.entries().values_list("type", "verdict").annotate(Count("id"))
    ):
        for key, figure in FIGURES.items():
            if not figure.more and figure.counts(type, verdict):
                counts[key] += number
    return counts


def _models(scope: Scope) -> list[list[Json]]:
    asked = FIGURES["model_calls"].among(scope.entries()).annotate(model=Field("versions.model"))
    return sorted(map(list, asked.values_list("model").annotate(Count("id"))))


def _teams(scope: Scope) -> list[list[Json]]:
    def row(team: str, members: set[str]) -> list[Json]:
        found = (figures.of_team(team, members, verdict) for verdict in figures.TEAM_VERDICTS)
        return [team, *(figure.among(scope.entries()).count() for figure in found)]

    return [row(team, members) for team, members in teams.at_end_of(scope).items()]
