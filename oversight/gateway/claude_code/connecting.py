"""What a connection needs besides hooks: an address, a token and a policy."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from django.conf import settings
from django.db import transaction

from approvals import catalog
from approvals.accounts import tokens, users
from approvals.policy import splicing, versions
from approvals.policy.outside import EDITORS, SHELLS
from approvals.policy.rules import ORGANISATION
from audit.access import Role, operator
from audit.errors import Invalid, Refused
from audit.files import write_private
from audit.models import Entry
from oversight.gateway.claude_code import AGENT
from oversight_client.claude_code_hook import Failure, Server

TOKEN_FILE = "~/.config/oversight/claude-code-token"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
STARTER = files("approvals.policy") / "starter.yaml"


def checked_url(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        safe = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)
        bare = "@" not in parts.netloc and not (parts.query or parts.fragment)
        if safe and bare and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    raise Invalid("--url takes the site's address: https://HOST, or http:// on loopback only.")


def is_here(url: str) -> bool:
    """Whether the server at this address can be taken to use our own database."""
    return urlsplit(url).hostname in LOOPBACK or url == settings.OVERSIGHT_URL


def stored_token() -> str:
    try:
        return Path(TOKEN_FILE).expanduser().read_text(errors="replace").strip()
    except FileNotFoundError:
        return ""


def store_token(token: str) -> None:
    if not tokens.SHAPE.fullmatch(token):
        raise Invalid("That is not a token. `oversight token add NAME` prints one.")
    try:
        write_private(Path(TOKEN_FILE).expanduser(), f"{token}\n".encode())
    except OSError as error:
        raise Refused(f"Cannot write {TOKEN_FILE}: {error.strerror}.") from None


def issue_token(name: str) -> bool:
    """Stores a token of this agent, unless the stored one is. True if it is new."""
    with transaction.atomic():
        user = users.find_user(name) or users.add_user(operator, name, [Role.AGENT])
        if not user.is_agent:
            raise Invalid(f"{name} is a person. Claude Code needs a user with the agent role.")
        held = tokens.actor_for_token(stored_token())
        if held and held.id == user.pseudonym:
            return False
        store_token(tokens.add_token(operator, user, [AGENT]))
    return True


def fault_of(url: str) -> str | None:
    """Asks the server the way the hook will, with an event that is not logged."""
    try:
        Server(url, TOKEN_FILE).post({"hook_event_name": "Setup"})
    except Failure as failure:
        return str(failure)
    return None


def served_from_elsewhere(url: str) -> bool:
    """Whether the stored token works, and is of another database than this command's."""
    return tokens.actor_for_token(stored_token()) is None and fault_of(url) is None


def tool_of_others() -> str | None:
    """A tool of a flow or of another agent to which the starter's allow rules would apply."""
    called = Entry.objects.exclude(flow=AGENT).values_list("tool", flat=True).order_by().distinct()
    ours = {name.casefold() for name in (*SHELLS, *EDITORS)}
    return next((name for name in (*catalog.tools, *called) if str(name).casefold() in ours), None)


def has_policy() -> bool:
    return versions.latest(ORGANISATION) is not None


def add_starter_policy() -> int | None:
    """Adds those of its rules that are missing. Returns the new version, if there is one."""
    starter, before = STARTER.read_text(), versions.in_force(ORGANISATION)
    text = before if has_policy() else starter
    present = (yaml.safe_load(text) or {}).get("rules") or []
    for rule in yaml.safe_load(starter)["rules"]:
        text = text if rule in present else splicing.add_rule(text, rule)
    if text == before:
        return None
    return versions.publish(operator, text, "The starter policy for Claude Code.")
