"""One attempt to hand a message to the mail server, a chat or a webhook."""

import hmac
import time
from base64 import b64encode
from urllib.parse import urlsplit

from django.utils.translation import gettext_noop

from approvals.models import Message
from approvals.notifications import outbox, wording
from approvals.notifications.destinations import MAIL, Destination
from approvals.notifications.wording import News
from audit.language import speaking
from audit.sending import Undelivered, mail, posted

TIMEOUT = 15


def carry(message: Message, news: News) -> None:
    if message.destination == MAIL:
        _by_mail(message, news)
        return
    to = outbox.configured().shared[message.destination]
    (_to_chat if to.kind == "chat" else _to_webhook)(message, news, to)


def _by_mail(message: Message, news: News) -> None:
    server = outbox.configured().mail
    assert server
    if user := message.user:
        with speaking(user.language, user.time_zone):
            letter = [user.email, wording.subject(message, news), wording.mail_text(message, news)]
    else:
        letter = outbox.letter_in(message)
    headers = {
        # The same on a retry, so that a mail program can fold a repeat.
        "Message-ID": f"<{message.id}@{server.sender.rpartition('@')[2]}>",
        "Auto-Submitted": "auto-generated",
    }
    mail(server, *letter, headers=headers)


def _to_chat(message: Message, news: News, to: Destination) -> None:
    # Slow to import, and only a scheduler with a chat needs it.
    import apprise

    asset = apprise.AppriseAsset(
        app_id="Oversight",
        app_desc="Oversight",
        # Its own icons are links to a third party.
        image_url_mask="",
        image_url_logo="",
        http_redirects=False,
        async_mode=False,
    )
    chat = apprise.Apprise(asset=asset)
    # In a list, because it would split a text at commas.
    if not chat.add([to.url]):
        raise Undelivered(gettext_noop("Apprise does not understand this chat's URL."))
    with speaking(to.language, to.time_zone):
        title, body = wording.subject(message, news), wording.text(message, news)
    if not chat.notify(body, title, body_format=apprise.NotifyFormat.TEXT, timeout=2 * TIMEOUT):
        raise Undelivered(gettext_noop("The chat could not be reached, or refused the message."))


def _to_webhook(message: Message, news: News, to: Destination) -> None:
    """Standard Webhooks 1.0.0, signed with each secret so that one can replace another."""
    name, now, content = f"msg_{message.id}", int(time.time()), wording.payload(message, news)
    signed = f"{name}.{now}.".encode() + content
    signatures = (b64encode(hmac.digest(key, signed, "sha256")).decode() for key in to.keys)
    headers = {
        "webhook-id": name,
        "webhook-timestamp": str(now),
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }
    with posted(urlsplit(to.url), "application/json", content, headers, TIMEOUT):
        pass
