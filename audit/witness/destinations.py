"""Where seals go, as the environment says. No refusal repeats a value, as URLs hold secrets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from cryptography import x509
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.validators import EmailValidator

PREFIX = "OVERSIGHT_SEAL_"
NAMES = ("SECONDS", "FOLDER", "WEBHOOK", "SMTP", "MAIL_FROM", "MAIL_TO", "TSA", "TSA_ROOTS")
TOGETHER = (("SMTP", "MAIL_FROM", "MAIL_TO"), ("TSA", "TSA_ROOTS"))
SMTP_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}
WEB = ("http", "https")
MAX_SECONDS = 366 * 86_400


@dataclass(frozen=True)
class Destinations:
    seconds: int = 3600
    folder: Path | None = None
    webhook: SplitResult | None = field(default=None, repr=False)
    smtp: SplitResult | None = field(default=None, repr=False)
    mail_from: str = ""
    mail_to: tuple[str, ...] = ()
    tsa: SplitResult | None = field(default=None, repr=False)
    tsa_roots: tuple[x509.Certificate, ...] = ()

    @property
    def kinds(self) -> list[str]:
        given = {
            "timestamp": self.tsa,
            "folder": self.folder,
            "webhook": self.webhook,
            "mail": self.smtp,
        }
        return [kind for kind, value in given.items() if value]


def from_environment(environment: Mapping[str, str]) -> Destinations:
    given = {
        name.removeprefix(PREFIX): value.strip()
        for name, value in environment.items()
        if name.startswith(PREFIX) and value.strip()
    }
    # A misspelt name would silently deliver nothing.
    for name in given.keys() - NAMES:
        raise _bad(name, f"is not a setting. After {PREFIX} comes one of {', '.join(NAMES)}")
    for group in TOGETHER:
        absent = [name for name in group if name not in given]
        if 0 < len(absent) < len(group):
            raise _bad(absent[0], f"is needed too: {', '.join(group)} go together")
    seconds = given.get("SECONDS", str(Destinations.seconds))
    if not (seconds.isdecimal() and len(seconds) < 10 and 0 < int(seconds) <= MAX_SECONDS):
        raise _bad("SECONDS", f"must be a whole number from 1 to {MAX_SECONDS}")
    folder = Path(given["FOLDER"]) if "FOLDER" in given else None
    if folder and not folder.is_absolute():
        raise _bad("FOLDER", "must be an absolute path")
    smtp = _url(given, "SMTP", tuple(SMTP_PORTS))
    if smtp and smtp.password and smtp.scheme == "smtp":
        raise _bad("SMTP", "would send its password unencrypted. Use smtp+tls or smtp+ssl")
    recipients = given["MAIL_TO"].split(",") if smtp else []
    return Destinations(
        int(seconds),
        folder,
        _url(given, "WEBHOOK", WEB),
        smtp,
        _address("MAIL_FROM", given["MAIL_FROM"]) if smtp else "",
        tuple(_address("MAIL_TO", each.strip()) for each in recipients),
        _url(given, "TSA", WEB),
        _roots(given["TSA_ROOTS"]) if "TSA" in given else (),
    )


def _url(given: Mapping[str, str], name: str, schemes: tuple[str, ...]) -> SplitResult | None:
    if name not in given:
        return None
    try:
        url = urlsplit(given[name])
        if url.scheme not in schemes or not url.hostname or url.port == 0:
            raise ValueError
    except ValueError:
        raise _bad(name, f"must be a URL with a host, and begin {' or '.join(schemes)}") from None
    return url


def _address(name: str, text: str) -> str:
    try:
        EmailValidator(message="")(text)
    except ValidationError:
        raise _bad(name, "holds something that is not a plain mail address") from None
    return text


def _roots(path: str) -> tuple[x509.Certificate, ...]:
    try:
        return tuple(x509.load_pem_x509_certificates(Path(path).read_bytes()))
    except (OSError, ValueError):
        raise _bad("TSA_ROOTS", "must be a readable file of PEM certificates") from None


def _bad(name: str, fault: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"{PREFIX}{name} {fault}.")
