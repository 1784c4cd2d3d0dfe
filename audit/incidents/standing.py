"""Where an incident stands. Entries alone say it, so it outlives any erasure."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

import orjson
from django.db.models import Exists, OuterRef
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from audit.events import timestamp
from audit.models import Entry, EntryQuerySet

PREFIX = "incident/"
NEAR = timedelta(days=3)
# Each of these carries the whole standing, so the latest of a stream is enough.
STANDING_TYPES = [
    f"incident.{name}" for name in ("opened", "reassessed", "reported", "closed", "reopened")
]


class Severity(StrEnum):
    NOT_SERIOUS = "not_serious"
    SERIOUS = "serious"
    DEATH = "death"
    WIDESPREAD = "widespread"


DAYS = {Severity.SERIOUS: 15, Severity.DEATH: 10, Severity.WIDESPREAD: 2}
SEVERITIES = {
    Severity.NOT_SERIOUS: gettext_noop("Not serious"),
    Severity.SERIOUS: gettext_noop("Serious"),
    Severity.DEATH: gettext_noop("A person died"),
    Severity.WIDESPREAD: gettext_noop(
        "Widespread infringement, or serious and irreversible disruption of critical infrastructure"
    ),
}
AUTHORITY = "authority"
RECIPIENTS = {
    AUTHORITY: gettext_noop("Market surveillance authority, or the AI Office"),
    "provider": gettext_noop("Provider"),
    "distributor": gettext_noop("Importer or distributor"),
    "other": gettext_noop("Someone else"),
}
DUTY = gettext_noop(
    "A serious incident must be reported immediately once a causal link to the AI system is "
    "established or reasonably likely, and after a death as soon as one is suspected. The "
    "deadline is only the outer limit, and a first report may be incomplete (Art. 73). A deployer "
    "immediately tells the provider first, then the importer or distributor and the authority "
    "(Art. 26(5))."
)


@dataclass(frozen=True)
class Standing:
    id: str
    severity: Severity
    aware_at: datetime
    closed: bool = False
    reported_at: datetime | None = None  # The earliest report to the authority.

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "Standing":
        reported = entry.get("reported_at")
        return cls(
            entry["stream"].removeprefix(PREFIX),
            Severity(entry["severity"]),
            datetime.fromisoformat(entry["aware_at"]),
            entry["closed"],
            datetime.fromisoformat(reported) if reported else None,
        )

    def fields(self) -> dict[str, Any]:
        times = {name: getattr(self, name) for name in ("aware_at", "deadline", "reported_at")}
        return {
            "severity": self.severity.value,
            "closed": self.closed,
            "in_time": self.in_time,
            **{name: timestamp(time) for name, time in times.items() if time},
        }

    @property
    def stream(self) -> str:
        return PREFIX + self.id

    @property
    def severity_words(self) -> str:
        return _(SEVERITIES[self.severity])

    @property
    def days(self) -> int | None:
        return DAYS.get(self.severity)

    @property
    def deadline(self) -> datetime | None:
        return self.aware_at + timedelta(days=self.days) if self.days else None

    @property
    def in_time(self) -> bool | None:
        return self.reported_at <= self.deadline if self.reported_at and self.deadline else None

    @property
    def left(self) -> timedelta | None:
        """Negative once overdue. None unless the deadline is counting down."""
        if self.closed or self.reported_at or not self.deadline:
            return None
        return self.deadline - datetime.now(UTC)

    @property
    def overdue_by(self) -> timedelta | None:
        return -left if (left := self.left) is not None and left < timedelta(0) else None

    @property
    def pressing(self) -> bool:
        return (left := self.left) is not None and left <= NEAR


def latest_entries() -> EntryQuerySet:
    """For each incident, the entry that says where it stands."""
    entries = Entry.objects.filter(type__in=STANDING_TYPES)
    later = entries.filter(stream=OuterRef("stream"), seq__gt=OuterRef("seq"))
    return entries.filter(~Exists(later))


def open_entries() -> EntryQuerySet:
    return latest_entries().filter(line__contains='"closed":false')


def by_deadline(entries: EntryQuerySet) -> list[Standing]:
    """Running deadlines first, the soonest on top; then the other open incidents; then the rest."""
    found = [Standing.of(orjson.loads(line)) for line in entries.values_list("line", flat=True)]
    found.sort(key=lambda each: (each.aware_at, each.id), reverse=True)
    never = datetime.max.replace(tzinfo=UTC)
    return sorted(
        found, key=lambda each: (each.closed, (each.left is not None and each.deadline) or never)
    )


def pressing() -> list[Standing]:
    """Every page asks this for compliance, so it is one query and reads no body."""
    entries = open_entries().filter(line__contains='"deadline":')
    return [each for each in by_deadline(entries) if each.pressing]
