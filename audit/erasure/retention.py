"""How long content is kept: one period for every run, and a minimum for some flows."""

from calendar import monthrange
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q
from django.utils.translation import gettext as _

from audit import language, log
from audit.access import Actor, Role
from audit.erasure.lock import RETENTION, take_turn
from audit.erasure.survey import erasable
from audit.errors import Invalid
from audit.events import Event, event, timestamp
from audit.models import Entry, Outstanding
from audit.reasons import checked_reason, checked_text
from audit.signals import flows_wanted

MIN_MONTHS = 6
MAX_MONTHS = 1200
BATCH = 1000
REACHED = "retention/reached"
ENDINGS = tuple(
    f"run.{status}"
    for status in ("completed", "rejected", "denied", "expired", "stopped", "failed")
)


class Minimum(NamedTuple):
    months: int
    basis: str


@dataclass
class Retention:
    """Each time counts from the end of a run."""

    months: int | None = None
    minimums: dict[str, Minimum] = field(default_factory=dict)


def current() -> Retention:
    found = Retention()
    for change in log.read(RETENTION):
        months = change.entry.get("months")
        if change.type == "retention.set":
            found.months = months
        elif months:
            found.minimums[change.entry["flow"]] = Minimum(months, change.body.get("basis", ""))
        else:
            found.minimums.pop(change.entry["flow"], None)
    return found


def set_period(by: Actor, months: int | None, reason: str) -> None:
    """With None, nothing expires."""
    by.require(Role.COMPLIANCE)
    check_period(months)
    body = {"reason": checked_reason(reason), "expired": sum(expired(months).values())}
    _change(event("retention.set", body, by.id, months=months))


def check_period(months: int | None) -> None:
    if months is not None and not MIN_MONTHS <= months <= MAX_MONTHS:
        raise Invalid(
            _(
                "The retention period is %(least)s to %(most)s months. Articles 19(1) and 26(6) "
                "ask that logs be kept for at least six months."
            )
            % {"least": MIN_MONTHS, "most": language.number(MAX_MONTHS)}
        )


def set_minimum(by: Actor, flow: str, months: int, basis: str) -> None:
    """With 0 months the flow has no minimum any more, and `basis` says why."""
    by.require(Role.COMPLIANCE)
    if not 0 <= months <= MAX_MONTHS:
        raise Invalid(
            _("A minimum is 0 to %(most)s months.") % {"most": language.number(MAX_MONTHS)}
        )
    # A misspelt name would quietly protect nothing.
    logged = flow and flow.isprintable() and Entry.objects.filter(flow=flow).exists()
    if not logged and flow not in flow_names():
        raise Invalid(
            _("There is no flow %(flow)s, loaded or in the log.") % {"flow": repr(flow[:200])}
        )
    body = {"basis": checked_text(basis, _("the legal basis"))}
    _change(event("retention.minimum_set", body, by.id, flow=flow, months=months))


def _change(change: Event) -> None:
    with transaction.atomic():
        take_turn()
        log.record(RETENTION, change)
        Outstanding.objects.update(due=datetime.now(UTC))


def flow_names() -> list[str]:
    return sorted(name for _receiver, names in flows_wanted.send(None) for name in names or ())


def expired(months: int | None, now: datetime | None = None) -> dict[str, int]:
    """By flow, how many runs with content are past this period, deferred ones included."""
    if months is None:
        return {}
    stored = erasable(OuterRef("stream"))
    past = Entry.objects.filter(Exists(stored), type__in=ENDINGS, time__lt=_cutoff(months, now))
    return dict(past.values_list("root").annotate(runs=Count("id")).order_by("root"))


def queue_expired(now: datetime | None = None) -> int:
    """Queues the next runs that began a period ago. It goes on from where the last call ended."""
    months = current().months
    if months is None:
        return 0
    starts = Entry.objects.filter(type="run.started", time__lt=_cutoff(months, now))
    head = log.head_of(REACHED)
    if head.seq:
        last = log.read(REACHED, first=head.seq)[0].entry
        time = datetime.fromisoformat(last["through"])
        starts = starts.filter(Q(time__gt=time) | Q(id__gt=last["row"]), time__gte=time)
    batch = list(starts.order_by("time", "id").values_list("stream", "time", "id")[:BATCH])
    if batch:
        _stream, time, row = batch[-1]
        reached = event("retention.reached", {"runs": len(batch)}, through=timestamp(time), row=row)
        rows = (Outstanding(stream=stream, due=datetime.now(UTC)) for stream, *_rest in batch)
        with transaction.atomic():
            Outstanding.objects.bulk_create(rows, ignore_conflicts=True)
            log.record(REACHED, reached)
    return len(batch)


def runs_out(ended: datetime, months: int) -> datetime:
    """At midnight, so that retention deletes the export files once a day and not all day."""
    return _midnight(_shifted(ended, months)) + timedelta(days=1)


def _cutoff(months: int, now: datetime | None) -> datetime:
    return _shifted(_midnight(now or datetime.now(UTC)), -months)


def _midnight(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def _shifted(moment: datetime, months: int) -> datetime:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    return moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))
