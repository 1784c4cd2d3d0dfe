"""Tells reviewers of new checkpoints, reminds, escalates, and flags what nobody can decide.

What is owed follows from the row, read under its stream's lock. So looking twice does no harm,
and two schedulers tell nobody twice.
"""

import logging
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from approvals.checkpoints import requests
from approvals.checkpoints.decisions import Snapshot
from approvals.models import Absence, Checkpoint, User
from approvals.notifications.outbox import notify
from approvals.teams import events
from approvals.teams.people import ANYONE, Roster, Staffing
from approvals.words import CheckpointStatus
from audit.access import Actor

logger = logging.getLogger(__name__)

BATCH = 200
MOMENT = timedelta(seconds=2)  # What is decided sooner than this is never looked at.
AFTER_FAILURE = timedelta(minutes=1)
NEVER_ENOUGH = 2**31 - 1


class FollowUps:
    """One scheduler's duty. It remembers only what it can work out again after a restart."""

    def __init__(self) -> None:
        self._present: list[Actor] | None = None
        self._doubtful: list[str] = []

    def follow_up(self) -> None:
        roster, now = Roster(), timezone.now()
        if roster.present != self._present:
            Absence.objects.filter(end__lte=now).delete()
            self._doubtful, self._present = _doubtful(roster), roster.present
        due = Checkpoint.objects.filter(follow_up__lte=now, opened__lte=now - MOMENT)
        again = Checkpoint.objects.filter(id__in=self._doubtful[-BATCH:])
        for row in [*due.order_by("follow_up")[:BATCH], *again]:
            try:
                _look_at(row, roster)
            except Exception as error:  # It would stay first in line, and hold up all the others.
                logger.error("No follow-up of %s: %s: %s", row.id, type(error).__name__, error)
                Checkpoint.objects.filter(id=row.id).update(follow_up=now + AFTER_FAILURE)
        del self._doubtful[-BATCH:]


def _doubtful(roster: Roster) -> list[str]:
    """Those whose flag may be wrong now that people have come or gone."""
    waiting, sizes = Checkpoint.objects.filter(closed=None), roster.sizes()
    found = set(waiting.filter(unfillable=True).values_list("id", flat=True))
    for groups, most in waiting.values_list("groups").annotate(Max("headcount")):
        smallest = min(sizes[group] for group in groups.strip(",").split(","))
        if most and most > smallest:
            short = waiting.filter(groups=groups, headcount__gt=smallest)
            found.update(short.values_list("id", flat=True))
    return sorted(found, reverse=True)


@transaction.atomic
def _look_at(row: Checkpoint, roster: Roster) -> None:
    seen = events.hold(row)
    # Read before any vote is weighed: whatever is due by now then counts in all of them.
    now, owed, row.follow_up = timezone.now(), row.follow_up, None
    if seen.readable and not seen.for_requester:
        if row.status == CheckpointStatus.EXPIRED and owed:
            _tell_of_expiry(row, Staffing(seen, roster))
        elif not (row.closed or seen.overdue):
            _pursue(row, Staffing(seen, roster), now)
    row.save(update_fields=["follow_up", "told", "groups", "escalated", "unfillable", "headcount"])


def _tell_of_expiry(row: Checkpoint, staffing: Staffing) -> None:
    involved = [*staffing.seen.requesters, *(vote["actor"] for vote in staffing.given)]
    people = User.objects.filter(pseudonym__in=involved, is_agent=False)
    notify("expired", row, [*staffing.deciders(), *people])


def _pursue(row: Checkpoint, staffing: Staffing, now: datetime) -> None:
    escalation = escalates_at(row, staffing.seen)
    just_told = _escalate(row, staffing) if escalation and escalation <= now else []
    deciders = [user for user in staffing.deciders() if user not in just_told]
    remind = timedelta(seconds=staffing.handling.get("remind", 0))
    # After a time with too few reviewers, those who have come since have not been told.
    if row.told is None or (row.unfillable and not staffing.unfillable):
        notify("reminder" if row.told else "opened", row, deciders)
        row.told = now
    elif remind and row.told + remind <= now:
        notify("reminder", row, [u for u in deciders if u.pseudonym == row.claimant] or deciders)
        row.told = now
    _flag(row, staffing)
    ahead = [escalates_at(row, staffing.seen), row.told + remind if remind else None]
    row.follow_up = min(filter(None, ahead), default=None)


def escalates_at(row: Checkpoint, seen: Snapshot) -> datetime | None:
    """None also if other rules leave the group nothing to decide, so that it sees nothing."""
    handling = requests.handling_of(seen.opened)
    if row.escalated or "escalate" not in handling or (row.groups and not handling["escalate_for"]):
        return None
    return row.opened + timedelta(seconds=handling["escalate"])


def _escalate(row: Checkpoint, staffing: Staffing) -> list[User]:
    group = staffing.handling["escalate_to"]
    if row.groups and f",{group}," not in row.groups:
        row.groups += f"{group},"
    row.escalated = True
    events.note(staffing.seen, "checkpoint.escalated", group=group)
    members = staffing.deciders(group)
    notify("escalated", row, members)
    return members


def _flag(row: Checkpoint, staffing: Staffing) -> None:
    row.headcount = _headcount(row, staffing)
    if staffing.unfillable == row.unfillable:
        return
    row.unfillable = staffing.unfillable
    events.note(staffing.seen, "checkpoint.unfillable" if row.unfillable else "checkpoint.fillable")
    if row.unfillable and not row.run.drill:
        notify("unfillable", row, User.objects.filter(is_admin=True, is_active=True))


def _headcount(row: Checkpoint, staffing: Staffing) -> int:
    if not row.groups and staffing.needs.keys() != {ANYONE}:
        return NEVER_ENOUGH  # It needs a group that its row does not name.
    left_out = User.objects.filter(pseudonym__in=staffing.seen.spoken_for, is_agent=False)
    return sum(staffing.needs.values()) + left_out.count()
