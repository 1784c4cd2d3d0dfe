"""Being away, and lending one's groups to a deputy meanwhile. `User.actor` does the lending."""

from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.accounts.users import note, stream_of_user
from approvals.models import Absence, User
from approvals.words import is_id
from audit import log
from audit.access import Actor, Role
from audit.errors import Invalid, NotFound
from audit.events import timestamp

MAX_DAYS = 366
MAX_AHEAD = 20


def add(by: Actor, user: User, start: datetime, end: datetime, deputy: User | None) -> Absence:
    """One's own, or anyone's by an admin. A start in the past means now."""
    if by.id != user.pseudonym:
        by.require(Role.ADMIN)
    start = max(start, timezone.now())
    _check(user, start, end, deputy)
    with transaction.atomic():
        log.lock(stream_of_user(user))
        others = Absence.objects.ahead().filter(user=user)
        if others.filter(start__lt=end, end__gt=start).exists():
            raise Invalid(_("This overlaps another absence. End that one first."))
        if others.count() >= MAX_AHEAD:
            raise Invalid(_("A person can plan at most %(most)s absences.") % {"most": MAX_AHEAD})
        absence = Absence.objects.create(user=user, deputy=deputy, start=start, end=end)
        _note(by, absence, "absence.added")
    return absence


def end(by: Actor, absence_id: str) -> None:
    """At once, whether it has begun or not. The deputy may end it too."""
    ahead = Absence.objects.ahead().select_related("user", "deputy")
    absence = ahead.filter(id=absence_id).first() if is_id(absence_id) else None
    parties = [each.pseudonym for each in (absence.user, absence.deputy) if each] if absence else []
    if absence is None or not (by.id in parties or by.has(Role.ADMIN)):
        raise NotFound(_("There is no such absence, or it is over."))
    with transaction.atomic():
        if Absence.objects.filter(id=absence_id).delete()[0]:
            _note(by, absence, "absence.ended")


def _check(user: User, start: datetime, end: datetime, deputy: User | None) -> None:
    if Role.REVIEWER not in user.roles:
        raise Invalid(_("Only an active reviewer can be entered as absent."))
    if deputy and (deputy == user or Role.REVIEWER not in deputy.roles):
        raise Invalid(_("The deputy must be another active reviewer."))
    if end <= start:
        raise Invalid(_("The last day must not be in the past, or before the first."))
    if end - start > timedelta(days=MAX_DAYS):
        raise Invalid(_("An absence may last at most %(most)s days.") % {"most": MAX_DAYS})


def _note(by: Actor, absence: Absence, type: str) -> None:
    note(
        by,
        absence.user,
        type,
        start=timestamp(absence.start),
        end=timestamp(absence.end),
        deputy=absence.deputy.username if absence.deputy else None,
        groups=sorted(absence.user.groups.values_list("name", flat=True)),
    )
