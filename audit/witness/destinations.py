"""Where seals go, as the environment says. No refusal repeats a value, as URLs hold secrets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult

from cryptography import x509
from django.core.exceptions import ImproperlyConfigured

from audit import addresses
from audit.addresses import MailServer

PREFIX = "OVERSIGHT_SEAL_"
NAMES = ("SECONDS", "FOLDER", "WEBHOOK", "SMTP", "MAIL_FROM", "MAIL_TO", "TSA", "TSA_ROOTS")
MAX_SECONDS = 366 * 86_400


@dataclass(frozen=True)
class Destinations:
    seconds: int = 3600
    folder: Path | None = None
    webhook: SplitResult | None = field(default=None, repr=False)
    mail: MailServer | None = None
    mail_to: tuple[str, ...] = ()
    tsa: SplitResult | None = field(default=None, repr=False)
    tsa_roots: tuple[x509.Certificate, ...] = ()

    @property
    def kinds(self) -> list[str]:
        given = {
            "timestamp": self.tsa,
            "folder": self.folder,
            "webhook": self.webhook,
            "mail": self.mail,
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
    if ("TSA" in given) != ("TSA_ROOTS" in given):
        absent = "TSA_ROOTS" if "TSA" in given else "TSA"
        raise _bad(absent, "is needed too: TSA, TSA_ROOTS go together")
    seconds = given.get("SECONDS", str(Destinations.seconds))
    if not (seconds.isdecimal() and len(seconds) < 10 and 0 < int(seconds) <= MAX_SECONDS):
        raise _bad("SECONDS", f"must be a whole number from 1 to {MAX_SECONDS}")
    folder = Path(given["FOLDER"]) if "FOLDER" in given else None
    if folder and not folder.is_absolute():
        raise _bad("FOLDER", "must be an absolute path")
    mail = _mail(environment, "MAIL_TO" in given)
    recipients = given["MAIL_TO"].split(",") if mail else []
    return Destinations(
        int(seconds),
        folder,
        _url(given, "WEBHOOK"),
        mail,
        tuple(addresses.mail_address(f"{PREFIX}MAIL_TO", each.strip()) for each in recipients),
        _url(given, "TSA"),
        _roots(given["TSA_ROOTS"]) if "TSA" in given else (),
    )


def _mail(environment: Mapping[str, str], wanted: bool) -> MailServer | None:
    """The seals' own mail server, or else the site's."""
    own = addresses.mail_server(environment, PREFIX)
    if not wanted:
        if own:
            raise _bad("MAIL_TO", "is needed too: SMTP, MAIL_FROM, MAIL_TO go together")
        return None
    if server := own or addresses.mail_server(environment):
        return server
    raise _bad("SMTP", "is needed too, or OVERSIGHT_SMTP: MAIL_TO needs a mail server")


def _url(given: Mapping[str, str], name: str) -> SplitResult | None:
    return addresses.url(PREFIX + name, given[name]) if name in given else None


def _roots(path: str) -> tuple[x509.Certificate, ...]:
    try:
        return tuple(x509.load_pem_x509_certificates(Path(path).read_bytes()))
    except (OSError, ValueError):
        raise _bad("TSA_ROOTS", "must be a readable file of PEM certificates") from None


def _bad(name: str, fault: str) -> ImproperlyConfigured:
    return addresses.bad(PREFIX + name, fault)
