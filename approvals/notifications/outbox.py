"""Puts notifications into the outbox, in the caller's transaction. Nothing is sent from here."""

from base64 import urlsafe_b64encode
from collections.abc import Iterable

import orjson
from cryptography.fernet import Fernet
from django.conf import settings
from django.utils import timezone
from django.utils.crypto import salted_hmac

from approvals.models import Checkpoint, Message, Notification, User
from approvals.notifications.destinations import MAIL, Destinations, Topic
from approvals.words import REQUESTER

# The topics of messages that are about no checkpoint.
LETTER, TEST = "letter", "test"


def configured() -> Destinations:
    to: Destinations = settings.OVERSIGHT_NOTIFY
    return to


def notify(topic: str, checkpoint: Checkpoint, users: Iterable[User]) -> None:
    """Tells these people by mail, and the chats and webhooks of the checkpoint's groups."""
    topic, to = Topic(topic), configured()
    places: list[tuple[str, User | None]] = []
    if to.mail:
        places += [(MAIL, user) for user in users if wants(user, topic)]
    groups = checkpoint.groups.split(",")
    shared = [each.name for each in to.shared.values() if each.wants(topic, groups)]
    # A question to the requester is for no reviewer.
    if shared and REQUESTER not in groups:
        places += [(name, None) for name in shared]
    Notification.objects.bulk_create(
        Notification(destination=name, user=user, topic=topic, checkpoint_id=checkpoint.id)
        for name, user in places
    )


def wants(user: User, topic: str) -> bool:
    return bool(user.is_active and user.email) and topic not in user.muted.split()


def send_mail(address: str, subject: str, text: str) -> bool:
    """Queues a finished mail. False if there is no mail server, and so nothing will be sent."""
    if not configured().mail:
        return False
    letter = _cipher().encrypt(orjson.dumps([address, subject, text])).decode()
    Message.objects.create(destination=MAIL, topic=LETTER, letter=letter, due=timezone.now())
    return True


def letter_in(message: Message) -> list[str]:
    """Its address, subject and text."""
    letter: list[str] = orjson.loads(_cipher().decrypt(message.letter))
    return letter


def _cipher() -> Fernet:
    """An invitation's link signs its holder in, so a copy of the database must not show it."""
    key = salted_hmac("outbox", "letter", algorithm="sha256").digest()
    return Fernet(urlsafe_b64encode(key))
