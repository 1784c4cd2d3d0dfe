"""The demo's users, and their sign-ins."""

import itertools
import json
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.utils.translation import gettext as _

from approvals.accounts import tokens, users
from approvals.models import User
from audit.access import Actor, Role, operator
from audit.errors import Refused
from audit.files import write_private
from oversight.shop.flows import support
from oversight.shop.models import DemoAccount

AGENT = "shop-agent"
ACCOUNTS: dict[str, tuple[Role, list[str]]] = {
    "reviewer": (Role.REVIEWER, []),
    "finance1": (Role.REVIEWER, ["finance"]),
    "finance2": (Role.REVIEWER, ["finance"]),
    "compliance": (Role.COMPLIANCE, []),
    "admin": (Role.ADMIN, []),
    "admin2": (Role.ADMIN, []),  # Loosening the policy takes two.
    AGENT: (Role.AGENT, []),
}


class SignIn(NamedTuple):
    user: User
    secret: str  # A password, or the agent's token.


def sign_ins() -> list[SignIn]:
    """Adds the users that are missing. A disabled one stays so, and is left out."""
    # The database has only hashes. Without this file, each start would have to sign everyone out.
    file = settings.OVERSIGHT_HOME / "keys" / "demo-sign-ins.json"
    known = json.loads(file.read_bytes()) if file.exists() else {}
    with transaction.atomic():
        active = [user for name in ACCOUNTS if (user := _user(name)).is_active]
        working = [SignIn(user, _secret(user, known.get(user.pseudonym, ""))) for user in active]
        write_private(file, json.dumps({u.pseudonym: secret for u, secret in working}).encode())
    return working


def agent() -> Actor:
    account = DemoAccount.objects.filter(name=AGENT, user__is_active=True).first()
    if account is None:
        raise Refused(_("The shop's agent is missing or disabled. `oversight demo` creates it."))
    return account.user.actor


def _user(name: str) -> User:
    if account := DemoAccount.objects.filter(name=name).first():
        return account.user
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    free = next(each for each in names if users.find_user(each) is None)
    role, groups = ACCOUNTS[name]
    user = users.add_user(operator, free, [role], groups)
    DemoAccount.objects.create(name=name, user=user)
    return user


def _secret(user: User, known: str) -> str:
    if user.is_agent:
        works = tokens.actor_for_token(known)
        return known if works else tokens.add_token(operator, user, [support.name])
    if known and user.check_password(known):
        return known
    password = users.new_password()
    users.set_password(operator, user, password)
    return password
