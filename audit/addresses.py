"""Reads the settings that say where to send. No refusal repeats a value, as URLs hold secrets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlsplit

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.validators import EmailValidator

SMTP_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}
WEB = ("http", "https")


@dataclass(frozen=True)
class MailServer:
    url: SplitResult = field(repr=False)
    sender: str


def mail_server(environment: Mapping[str, str], prefix: str = "OVERSIGHT_") -> MailServer | None:
    names = (f"{prefix}SMTP", f"{prefix}MAIL_FROM")
    smtp, sender = (environment.get(name, "").strip() for name in names)
    if not (smtp or sender):
        return None
    if not (smtp and sender):
        raise bad(names[bool(smtp)], f"is needed too: {' and '.join(names)} go together")
    server = url(names[0], smtp, tuple(SMTP_PORTS))
    if server.password and server.scheme == "smtp":
        raise bad(names[0], "would send its password unencrypted. Use smtp+tls or smtp+ssl")
    return MailServer(server, mail_address(names[1], sender))


def url(setting: str, text: str, schemes: tuple[str, ...] = WEB) -> SplitResult:
    try:
        parts = urlsplit(text)
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise bad(setting, f"must be a URL with a host, and begin {' or '.join(schemes)}") from None
    return parts


def mail_address(setting: str, text: str) -> str:
    try:
        EmailValidator(message="")(text)
    except ValidationError:
        raise bad(setting, "holds something that is not a plain mail address") from None
    return text


def bad(setting: str, fault: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"{setting} {fault}.")
