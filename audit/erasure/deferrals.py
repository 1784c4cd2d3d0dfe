"""Why a stream's content cannot be erased yet."""

from datetime import datetime
from typing import NamedTuple

from django.utils.translation import gettext as _

from audit.erasure import holds
from audit.erasure.retention import ENDINGS, Retention, runs_out
from audit.events import Event
from audit.models import Entry, Hold, Subject

HOLD, LIVE, MINIMUM, PERIOD = "hold", "live", "minimum", "period"


class Deferral(NamedTuple):
    cause: str
    reason: str  # It may quote a person, so it is shown and never stored.
    until: datetime | None = None


def deferrals(stream: str, retention: Retention, now: datetime) -> list[Deferral]:
    """An undo is kept as long as the run that it undoes, and an incident while a run is held."""
    origins = [stream, *linked(stream, "run.started", "undoes"), *_runs_named_by(stream)]
    keys = Subject.objects.filter(stream__in=origins).values_list("key", flat=True).distinct()
    targets = [*origins, *(holds.SUBJECT + key for key in keys)]
    if stream.startswith(holds.stream_of("")):  # A hold keeps its own reason.
        own = Hold.objects.filter(hold=stream.removeprefix(holds.stream_of("")), released=False)
        targets += own.values_list("target", flat=True)
    found = [
        Deferral(HOLD, _("Legal hold: %(reason)s") % {"reason": hold.reason})
        for hold in holds.in_force(targets)
    ]
    if not stream.startswith("run/"):
        return found
    if (ended := ended_at(stream)) is None:
        return [
            *found,
            Deferral(LIVE, _("The run has not ended. Wait for it, or have it stopped.")),
        ]
    for flow in sorted(
        _flows_in(origins) & retention.minimums.keys() if retention.minimums else ()
    ):
        months, basis = retention.minimums[flow]
        if (until := runs_out(ended, months)) > now:
            found.append(
                Deferral(
                    MINIMUM,
                    _("Minimum retention of %(flow)s: %(basis)s") % {"flow": flow, "basis": basis},
                    until,
                )
            )
    return found


def _runs_named_by(stream: str) -> list[str]:
    if not stream.startswith("incident/"):
        return []
    return [*Hold.objects.filter(source=stream).values_list("target", flat=True)]


def within_period(stream: str, retention: Retention, now: datetime) -> list[Deferral]:
    if retention.months is None:
        return [Deferral(PERIOD, _("No retention period is set."))]
    ended = ended_at(stream)
    if ended and (until := runs_out(ended, retention.months)) > now:
        return [Deferral(PERIOD, _("The run ended less than a retention period ago."), until)]
    return []


def ended_at(stream: str) -> datetime | None:
    endings = Entry.objects.filter(stream=stream).order_by("-seq").values_list("type", "time")
    return next((time for type, time in endings if type in ENDINGS), None)


def linked(stream: str, type: str, field: str) -> list[str]:
    """The streams of the runs that this field of the stream's entries names."""
    return [f"run/{run_id}" for run_id in _values([stream], type, field)]


def _flows_in(streams: list[str]) -> set[str]:
    stepped = Entry.objects.filter(stream__in=streams).values_list("flow", flat=True).distinct()
    return {*stepped, *_values(streams, "flow.entered", "nested")}


def _values(streams: list[str], type: str, field: str) -> list[str]:
    # Not by type, whose index would have the planner go through every run.
    having = Entry.objects.filter(stream__in=streams, line__contains=f'"{field}":')
    entries = (Event.parse(line, None).entry for line in having.values_list("line", flat=True))
    return [entry[field] for entry in entries if entry["type"] == type and field in entry]
