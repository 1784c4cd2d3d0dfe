"""What people do about notifications: choose their mails, and look after the outbox."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.models import Message, Notification, User
from approvals.notifications.delivery import SPACING
from approvals.notifications.destinations import MAIL, Destination, Topic
from approvals.notifications.outbox import TEST, configured
from audit import log
from audit.access import Actor, Role
from audit.errors import Invalid, NotFound, Stale
from audit.events import event

STREAM = "notifications"
PATIENCE = 3  # Attempts before a message counts as failing.


class Health(NamedTuple):
    name: str
    shared: Destination | None  # None for mail.
    failing: bool
    waiting: int
    last_delivered: datetime | None
    overdue: bool  # Nobody is sending what is due.


def choose(actor: Actor, topics: Collection[str]) -> None:
    """The topics that this person wants mail about."""
    muted = [topic for topic in Topic if topic not in topics]
    with transaction.atomic():
        own = User.objects.filter(pseudonym=actor.id).exclude(muted=" ".join(muted))
        if own.update(muted=" ".join(muted)):
            log.record(STREAM, event("notifications.chosen", {"muted": muted}, actor.id))


def failures() -> QuerySet[Message]:
    return Message.objects.filter(destination__in=configured().names, fault__gt="")


def failing() -> list[str]:
    """The destinations that raise the admins' banner. With none configured, no query."""
    lasting = failures().filter(Q(due=None) | Q(attempts__gte=PATIENCE))
    return sorted(lasting.values_list("destination", flat=True).distinct())


def health() -> list[Health]:
    troubled, late = failing(), timezone.now() - 2 * SPACING
    rows = []
    for name in configured().names:
        messages = Message.objects.filter(destination=name).aggregate(
            waiting=Count("due"), next=Min("due"), last=Max("tried", filter=Q(status="delivered"))
        )
        loose = Notification.objects.filter(destination=name, message=None)
        bursts = [*loose.values("user", "topic").annotate(first=Min("created"))]
        since = messages["next"] or min((burst["first"] for burst in bursts), default=None)
        waiting = messages["waiting"] + len(bursts)
        shared, overdue = configured().shared.get(name), bool(since and since < late)
        rows.append(Health(name, shared, name in troubled, waiting, messages["last"], overdue))
    return rows


@transaction.atomic
def send_test(actor: Actor, destination: str) -> None:
    """Through the outbox, so that it tests the scheduler and its settings too."""
    _begin(actor, destination)
    user = User.objects.get(pseudonym=actor.id) if destination == MAIL else None
    if user and not user.email:
        raise Invalid(_("A test mail goes to you, and your account has no mail address."))
    test = {"destination": destination, "user": user, "topic": TEST}
    if Message.objects.filter(**test, due__isnull=False).exists():
        raise Stale(_("A test message is already waiting to be sent."))
    Message.objects.create(**test, due=timezone.now())
    log.record(STREAM, event("notifications.tested", {"to": destination}, actor.id))


@transaction.atomic
def retry(actor: Actor, destination: str) -> None:
    _begin(actor, destination)
    failed, now = failures().filter(destination=destination), timezone.now()
    count = failed.filter(status="pending").update(due=now)
    count += failed.filter(status="failed").update(status="pending", due=now, attempts=0)
    body = {"to": destination, "messages": count}
    log.record(STREAM, event("notifications.retried", body, actor.id))


@transaction.atomic
def discard(actor: Actor, destination: str) -> None:
    _begin(actor, destination)
    failed = failures().filter(destination=destination)
    count = failed.update(status="dropped", due=None, letter="", fault="", detail="")
    body = {"to": destination, "messages": count}
    log.record(STREAM, event("notifications.discarded", body, actor.id))


def _begin(actor: Actor, destination: str) -> None:
    actor.require(Role.ADMIN)
    if destination not in configured().names:
        raise NotFound(_("There is no such destination."))
    log.lock(STREAM)
