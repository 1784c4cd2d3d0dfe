"""Chats and webhooks, from the file that OVERSIGHT_NOTIFY names. Read once, with the settings."""

import re
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import yaml

from approvals.words import GROUP
from audit import addresses
from audit.addresses import MailServer, bad

FILE = "OVERSIGHT_NOTIFY"
MAIL = "mail"  # The one destination that the file does not name.
MAX_DESTINATIONS = 50
KEYS = {
    "chat": ("chat", "groups", "topics", "language", "time_zone"),
    "webhook": ("webhook", "secret", "groups", "topics"),
}


class Topic(StrEnum):
    OPENED = "opened"
    REMINDER = "reminder"
    ESCALATED = "escalated"
    HANDED_OVER = "handed_over"
    UNFILLABLE = "unfillable"
    EXPIRED = "expired"


@dataclass(frozen=True)
class Destination:
    name: str
    kind: str
    url: str = field(repr=False)
    keys: tuple[bytes, ...] = field(repr=False)
    groups: tuple[str, ...]  # Empty: every checkpoint.
    topics: tuple[str, ...]
    language: str
    time_zone: str

    @property
    def masked(self) -> str:
        """Any part after the scheme may be a secret: many chats have a token for a host."""
        return f"{self.url.partition('://')[0]}://••••••"

    def wants(self, topic: str, groups: list[str]) -> bool:
        return topic in self.topics and (not self.groups or not {*groups}.isdisjoint(self.groups))


@dataclass(frozen=True)
class Destinations:
    mail: MailServer | None = None
    shared: Mapping[str, Destination] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [MAIL, *self.shared] if self.mail else [*self.shared]


def from_environment(environment: Mapping[str, str]) -> Destinations:
    path = environment.get(FILE, "").strip()
    found = Destinations(addresses.mail_server(environment), _read(path) if path else {})
    if found.names and not environment.get("OVERSIGHT_URL"):
        raise bad("OVERSIGHT_URL", "is needed too: notifications link to it")
    return found


def _read(path: str) -> dict[str, Destination]:
    try:
        # Every scalar stays text, so a group called `no` or `2024` is read as written.
        given = yaml.load(Path(path).read_bytes(), yaml.BaseLoader) or []
    except OSError as error:
        raise bad(FILE, f"cannot be read: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise bad(FILE, "is not YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
    if not isinstance(given, list) or len(given) > MAX_DESTINATIONS:
        raise bad(FILE, f"must be a list of at most {MAX_DESTINATIONS} destinations")
    found: dict[str, Destination] = {}
    for number, each in enumerate(given, 1):
        where = f"{FILE}, destination {number}:"
        destination = _destination(where, each)
        if destination.name in (MAIL, *found):
            raise bad(where, "its name is taken")
        found[destination.name] = destination
    return found


def _destination(where: str, given: Any) -> Destination:
    kinds = [kind for kind in KEYS if isinstance(given, dict) and kind in given]
    if len(kinds) != 1:
        raise bad(where, "it needs either chat or webhook")
    [kind] = kinds
    if given.keys() - {"name", *KEYS[kind]}:
        raise bad(where, f"a {kind} has only the keys name, {', '.join(KEYS[kind])}")
    name, url, language, zone = (
        _text(f"{where} {key}", given.get(key, ""))
        for key in ("name", kind, "language", "time_zone")
    )
    groups, topics, secrets = (
        _texts(f"{where} {key}", given.get(key, [])) for key in ("groups", "topics", "secret")
    )
    if kind == "webhook":
        addresses.url(f"{where} webhook", url)
    for fine, fault in [
        (GROUP.fullmatch(name), "name must be lower-case letters, digits, - and _"),
        (re.match(r"[a-z0-9]{2,32}://.", url, re.I), f"{kind} must be a URL"),
        (secrets or kind == "chat", "a webhook needs a secret"),
        (all(map(GROUP.fullmatch, groups)), "groups must be names of groups"),
        ({*topics} <= {*Topic}, f"topics must be among {', '.join(Topic)}"),
        (language in ("", "en", "de"), "language must be en or de"),
        (not zone or zone in available_timezones(), "time_zone must be like Europe/Berlin"),
    ]:
        if not fine:
            raise bad(where, fault)
    keys = tuple(_key(where, secret) for secret in secrets)
    return Destination(name, kind, url, keys, groups, topics or (*Topic,), language, zone)


def _text(where: str, value: Any) -> str:
    if not isinstance(value, str):
        raise bad(where, "must be text")
    return value


def _texts(where: str, value: Any) -> tuple[str, ...]:
    return tuple(_text(where, each) for each in (value if isinstance(value, list) else [value]))


def _key(where: str, secret: str) -> bytes:
    try:
        key = b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if not (secret.startswith("whsec_") and 24 <= len(key) <= 64):
        raise bad(where, "secret must be whsec_ and the base64 of 24 to 64 random bytes")
    return key
