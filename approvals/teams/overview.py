"""The groups at a glance, for admins and compliance. Drills are no work, and are left out."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Count, Min, Q, QuerySet

from approvals.models import Checkpoint
from approvals.teams.people import ANYONE, Roster
from approvals.words import GROUP


@dataclass
class Team:
    present: list[str] = field(default_factory=list)
    away: list[str] = field(default_factory=list)
    deputies: list[str] = field(default_factory=list)
    waiting: int = 0
    stuck: int = 0
    oldest: datetime | None = None


def _waiting() -> QuerySet[Checkpoint]:
    return Checkpoint.objects.filter(closed=None, run__drill=False)


def stuck() -> QuerySet[Checkpoint]:
    return _waiting().filter(unfillable=True)


def teams() -> list[tuple[str, Team]]:
    """By name. A checkpoint for two groups counts for both."""
    found: dict[str, Team] = defaultdict(Team)
    roster = Roster()
    present = {actor.id for actor in roster.present}
    for actor in roster.everyone:
        here = actor.id in present
        for group in {ANYONE, *actor.groups - actor.borrowed}:
            (found[group].present if here else found[group].away).append(actor.name)
        for group in actor.borrowed if here else ():
            found[group].deputies.append(actor.name)
    figures = (Count("id"), Min("opened"))
    backlog = _waiting().values_list("groups").annotate(*figures)
    for groups, count, oldest, short in backlog.annotate(n=Count("id", Q(unfillable=True))):
        for group in groups.strip(",").split(","):
            if group == ANYONE or GROUP.fullmatch(group):
                team = found[group]
                team.waiting, team.stuck = team.waiting + count, team.stuck + short
                team.oldest = min(oldest, team.oldest or oldest)
    return sorted(found.items())
