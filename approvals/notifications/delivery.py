"""The scheduler's part: bundles notifications into messages, sends them, and tries again."""

import logging
import random
from collections.abc import Callable
from datetime import timedelta

from django.db import close_old_connections, transaction
from django.db.models import Max, Min, Q
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_noop

from approvals.models import Checkpoint, Message, Notification
from approvals.notifications.carriers import carry
from approvals.notifications.destinations import Topic
from approvals.notifications.outbox import LETTER, TEST, configured, wants
from approvals.notifications.wording import IN_WEBHOOK, News
from approvals.visibility import checkpoints_for
from audit.sending import Undelivered

logger = logging.getLogger(__name__)

QUIET = timedelta(seconds=5)  # A burst is over after this long without a notification.
SPACING = timedelta(minutes=1)  # The least between messages, and the most that a burst waits.
LEASE = timedelta(minutes=5)  # Longer than any attempt.
KEPT = timedelta(days=7)
MAX_WAIT = 900
MAX_ATTEMPTS = 300  # About three days.
ROUND = 100
GONE = "410"


def duties() -> list[Callable[[], None]]:
    """One for each destination. Each gets a thread, so a dead one delays no other."""

    def duty(name: str) -> Callable[[], None]:
        def deliver_notifications() -> None:
            deliver(name)

        return deliver_notifications

    if names := configured().names:
        # The first link imports every page. Done later, it could meet files upgraded since.
        reverse("home")
    return [duty(name) for name in names]


def deliver(destination: str) -> None:
    _bundle(destination)
    due = Message.objects.filter(destination=destination, due__lte=timezone.now())
    for message in due.order_by("due")[:ROUND]:
        _attempt(message)


def _bundle(destination: str) -> None:
    now = timezone.now()
    loose = Notification.objects.filter(destination=destination, message=None)
    bursts = loose.values_list("user", "topic").annotate(first=Min("created"), last=Max("created"))
    over = [*bursts.filter(Q(last__lte=now - QUIET) | Q(first__lte=now - SPACING))]
    if not over:
        return
    # During an outage, all that follows the waiting message gathers into one more.
    recent = Q(due__isnull=False) | Q(created__gt=now - SPACING, status="delivered")
    held = {*Message.objects.filter(recent, destination=destination).values_list("user", "topic")}
    for user, topic, *_ in over:
        if (user, topic) in held:
            continue
        with transaction.atomic():
            message = Message.objects.create(
                destination=destination, user_id=user, topic=topic, due=now
            )
            if not loose.filter(user=user, topic=topic).update(message=message):
                message.delete()  # Another scheduler has bundled them.


def _attempt(message: Message) -> None:
    """Recorded after sending: a crash in between sends it twice, and never loses it."""
    now = timezone.now()
    taken = Message.objects.filter(id=message.id, due=message.due)
    if not taken.update(due=now + LEASE, attempts=message.attempts + 1):
        return  # Another scheduler has it.
    message.attempts += 1
    news = _news(message)
    own = Message.objects.filter(id=message.id)
    if not news.total and message.topic not in (LETTER, TEST):
        own.update(status="dropped", due=None)
        return
    close_old_connections()  # A slow destination must not hold one of the pool's connections.
    try:
        carry(message, news)
    except Undelivered as error:
        _failed(message, error)
    except Exception as error:
        # Only its type: a library's own words may quote the destination.
        sentence = gettext_noop("The message could not be sent: %(detail)s.")
        _failed(message, Undelivered(sentence, type(error).__name__))
    else:
        _delivered(message)


def _news(message: Message) -> News:
    """What is still true now, and still this person's to see."""
    user = message.user
    if user and not wants(user, message.topic):
        return News(0, [])
    visible = checkpoints_for(user.actor) if user else Checkpoint.objects.all()
    about = visible.filter(id__in=message.notifications.values("checkpoint"))
    if message.topic != Topic.EXPIRED:
        about = about.filter(Q(deadline=None) | Q(deadline__gt=timezone.now()), status="pending")
    if message.topic == Topic.UNFILLABLE:
        about = about.filter(unfillable=True)
    first = [*about.order_by("deadline", "id")[:IN_WEBHOOK]]
    return News(len(first) if len(first) < IN_WEBHOOK else about.count(), first)


@transaction.atomic
def _delivered(message: Message) -> None:
    now = timezone.now()
    Message.objects.filter(id=message.id).update(
        status="delivered", due=None, tried=now, letter="", fault="", detail=""
    )
    # The destination works again, so what only bore witness to its outage raises no banner.
    same = Message.objects.filter(destination=message.destination, user=message.user)
    same.filter(status="dropped", fault__gt="").update(fault="", detail="")


def _failed(message: Message, error: Undelivered) -> None:
    logger.error("A notification to %s failed. %s", message.destination, error)
    now = timezone.now()
    status, due = "pending", None
    if message.topic == TEST:
        status = "dropped"
    elif message.attempts >= MAX_ATTEMPTS or error.detail == GONE:
        status = "failed"
    else:
        due = now + backoff(message.attempts, error.retry_after)
    # If the lease ran out, the later attempt's outcome stands.
    own = Message.objects.filter(id=message.id, attempts=message.attempts, status="pending")
    own.update(status=status, due=due, tried=now, fault=error.sentence, detail=error.detail)


def backoff(attempts: int, retry_after: int = 0) -> timedelta:
    wait = min(5 * 3 ** (attempts - 1), MAX_WAIT) * random.uniform(0.8, 1.2)
    return timedelta(seconds=max(wait, min(retry_after, 3600)))


def prune() -> None:
    """Also whatever waits for a destination that is no longer configured."""
    old = timezone.now() - KEPT
    over = Q(due=None) | ~Q(destination__in=configured().names)
    Notification.objects.filter(message=None, created__lt=old).delete()
    spent = Message.objects.filter(over, created__lt=old).values_list("id", flat=True)
    while some := [*spent[:500]]:
        Message.objects.filter(id__in=some).delete()
