"""One attempt to send a mail or an HTTP request, for seals and notifications."""

import smtplib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import SplitResult, unquote

import httpx2
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.utils.translation import gettext_noop

from audit.addresses import SMTP_PORTS, MailServer

TIMEOUT = 10


class Undelivered(Exception):
    """Its text is stored, so it holds no address, and nothing that the other side wrote."""

    def __init__(self, sentence: str, detail: object = "", *, retry_after: int = 0) -> None:
        self.sentence, self.detail, self.retry_after = sentence, str(detail), retry_after
        super().__init__(sentence % {"detail": detail} if detail else sentence)


def mail(server: MailServer, recipient: str, subject: str, text: str, **more: Any) -> None:
    """To one recipient, because a server that refuses only some of several reports success."""
    url = server.url
    backend = EmailBackend(
        url.hostname,
        url.port or SMTP_PORTS[url.scheme],
        unquote(url.username or ""),
        unquote(url.password or ""),
        use_tls=url.scheme == "smtp+tls",
        use_ssl=url.scheme == "smtp+ssl",
        timeout=TIMEOUT,
    )
    try:
        backend.send_messages([EmailMessage(subject, text, server.sender, [recipient], **more)])
    except smtplib.SMTPResponseException as error:
        sentence = gettext_noop("The mail server answered %(detail)s.")
        raise Undelivered(sentence, error.smtp_code) from None
    except (OSError, ValueError) as error:
        sentence = gettext_noop("The mail was not sent: %(detail)s.")
        raise Undelivered(sentence, type(error).__name__) from None


@contextmanager
def posted(
    url: SplitResult | None,
    type: str,
    content: bytes,
    headers: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT,
) -> Iterator[httpx2.Response]:
    """Follows no redirect, so nothing goes anywhere but to the configured address."""
    assert url
    headers = {"Content-Type": type, "Accept-Encoding": "identity", **(headers or {})}
    try:
        with httpx2.stream(
            "POST", url.geturl(), content=content, headers=headers, timeout=timeout
        ) as response:
            if not response.is_success:
                wait = response.headers.get("Retry-After", "")
                raise Undelivered(
                    gettext_noop("The server answered %(detail)s."),
                    response.status_code,
                    retry_after=int(wait[:9]) if wait.isdecimal() else 0,
                )
            yield response
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        sentence = gettext_noop("The request failed: %(detail)s.")
        raise Undelivered(sentence, error.__class__.__name__) from None
