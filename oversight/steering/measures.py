"""Halts and freezes, as pages show them. Nothing here reads the policy, which may be large."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from approvals import control
from approvals.control import EVERYTHING, Control
from audit.pages.names import names_of

NOTICE = timedelta(hours=1)  # How long before its start a freeze gets a banner.


class Measure(NamedTuple):
    kind: str  # "halt" or "freeze".
    id: str  # For a halt, its scope.
    scope: str
    reason: str
    by: str
    start: datetime
    end: datetime | None = None
    scheduled: bool = False

    @property
    def flow(self) -> str | None:
        return None if self.scope == EVERYTHING else self.scope


class Banners(NamedTuple):
    measures: list[Measure]
    state: str  # Changes whenever the banners do.


def measures(state: Control) -> list[Measure]:
    """In force or scheduled, halts first. `by` is a pseudonym."""
    now = datetime.now(UTC)
    halts = [
        Measure("halt", scope, scope, h["reason"], h["by"], datetime.fromisoformat(h["time"]))
        for scope, h in sorted(state.halts.items())
    ]
    freezes = [
        Measure("freeze", f.id, f.scope, f.reason, f.by, f.start, f.end, not f.holds(now))
        for f in sorted(state.freezes, key=lambda freeze: freeze.start)
        if not f.over(now)
    ]
    return halts + freezes


def named(found: Sequence[Measure]) -> list[Measure]:
    names = names_of(each.by for each in found)
    return [each._replace(by=names[each.by]) for each in found]


def banners() -> Banners:
    """One query, and one more for names while there is something to show."""
    state, soon = control.current(), datetime.now(UTC) + NOTICE
    shown = [each for each in measures(state) if not each.scheduled or each.start <= soon]
    # The clock starts and ends freezes without a new revision.
    phases = hash(tuple((each.start.timestamp(), each.scheduled) for each in shown))
    return Banners(named(shown), f"{state.revision}{phases:+}")
