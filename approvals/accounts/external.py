"""People whose account, roles and groups come from the single sign-on provider."""

from hashlib import sha256
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from approvals.accounts import factors, users
from approvals.accounts.oidc_settings import Provider
from approvals.models import User
from audit import log
from audit.access import Actor, Role
from audit.errors import Forbidden, Invalid, NotFound
from audit.events import SYSTEM

provider = Actor(SYSTEM, "Single sign-on", frozenset({Role.ADMIN}))


def configured() -> Provider:
    if settings.OVERSIGHT_OIDC is None:
        raise NotFound(_("Single sign-on is not set up."))
    return settings.OVERSIGHT_OIDC


def external_id(sub: str) -> str:
    """Only issuer and `sub` identify a person. Names and addresses can be chosen or reassigned."""
    return sha256(f"{configured().issuer} {sub}".encode()).hexdigest()


def admit(claims: dict[str, Any]) -> User:
    """Adds the person or brings their roles and groups up to date, even if that leaves none."""
    roles, groups = granted(claims)
    identity = external_id(claims["sub"])
    user = User.objects.filter(external_id=identity).first()
    if user:
        user = users.change_user(provider, user, roles, groups)
    elif roles:
        user = _add(claims, identity, roles, groups)
    if not user or not user.roles:
        raise Forbidden(_("You have no access to Oversight. Ask an admin."))
    return user


def granted(claims: dict[str, Any]) -> tuple[set[str], set[str]]:
    given = configured()
    theirs = claims.get(given.groups_claim)
    theirs = theirs if isinstance(theirs, list) else [theirs]
    grants = [grant for name, grant in given.groups.items() if name in theirs]
    roles: set[str] = {role for grant in grants for role in grant.roles}
    groups = {group for grant in grants for group in grant.groups}
    return roles, groups if Role.REVIEWER in roles else set()


def link(by: Actor, user: User, sub: str) -> None:
    """Hands an account to the provider, and ends its password, second factors and sessions."""
    if user.is_agent:
        raise Invalid(_("An agent cannot sign in."))
    with transaction.atomic():
        log.lock(users.stream_of_user(user))
        if User.objects.filter(external_id=external_id(sub)).exists():
            raise Invalid(_("This identity already belongs to a user."))
        factors.reset(by, user)
        user.external_id = external_id(sub)
        user.set_unusable_password()
        user.save(update_fields=["external_id", "password"])
        users.note(by, user, "user.changed", changed="single_sign_on")


def _add(claims: dict[str, Any], identity: str, roles: set[str], groups: set[str]) -> User:
    name = str(claims.get("preferred_username") or claims.get("email") or "")
    if users.find_user(name):
        message = _(
            "Another account is already named “%(name)s”. If it is yours, ask whoever operates "
            "this server to link it to the identity %(sub)s."
        )
        raise Forbidden(message % {"name": name, "sub": claims["sub"]})
    return users.add_user(provider, name, roles, groups, external_id=identity, email=_email(claims))


def _email(claims: dict[str, Any]) -> str:
    if claims.get("email_verified") in (False, "false"):
        return ""
    try:
        return str(User._meta.get_field("email").clean(claims.get("email"), None))
    except ValidationError:
        return ""
