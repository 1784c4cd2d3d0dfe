"""Adding and changing users. Each change commits together with its event."""

import json
import re
import secrets
from collections.abc import Collection, Iterable
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.models import User
from approvals.words import GROUP
from audit import log
from audit.access import Actor, Role
from audit.errors import Forbidden, Invalid, NotFound, Stale
from audit.events import OPERATOR, SYSTEM, event

# ASCII only: both databases then agree on case, and no name can imitate another in a second script.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.@+_-]{0,149}")
RESERVED = re.compile(rf"{SYSTEM}|{OPERATOR}|u-[0-9a-f]{{16}}", re.IGNORECASE)
MAX_PASSWORD = 256


def stream_of_user(user: User) -> str:
    return f"user/{user.pseudonym}"


def note(by: Actor, user: User, type: str, **body: Any) -> None:
    log.record(stream_of_user(user), event(type, {"name": user.username, **body}, by.id))


def find_user(name: str) -> User | None:
    return User.objects.filter(username__iexact=name).first() if NAME.fullmatch(name) else None


def user_named(name: str) -> User:
    if user := find_user(name):
        return user
    raise NotFound(_("There is no user named %(name)r.") % {"name": name})


def new_password() -> str:
    return "-".join(secrets.token_hex(3) for _part in range(4))


def name_taken(name: str) -> Invalid:
    return Invalid(_("A user named %(name)r already exists.") % {"name": name})


def new_user(
    name: str, roles: Iterable[str], groups: Iterable[str], **fields: str
) -> tuple[User, list[Role], list[str]]:
    """Checks everything and stores nothing. Returns the user, their roles and their groups."""
    if not NAME.fullmatch(name):
        raise Invalid(
            _(
                "A name is 1 to 150 ASCII letters, digits or . @ + _ - "
                "and starts with a letter or a digit."
            )
        )
    if RESERVED.fullmatch(name):
        raise Invalid(_("The name %(name)r is reserved for the log.") % {"name": name})
    user = User(username=name, **fields)
    return user, _give_roles(user, roles), _group_names(user, groups)


def add_user(
    by: Actor,
    name: str,
    roles: Iterable[str],
    groups: Iterable[str] = (),
    password: str | None = None,
    **fields: str,
) -> User:
    """Without a password, the user cannot sign in until one is set."""
    by.require(Role.ADMIN)
    user, held, joined = new_user(name, roles, groups, **fields)
    user.password = make_password(None) if password is None else _hashed(user, password)
    with transaction.atomic():
        try:
            user.save()
        except IntegrityError:
            raise name_taken(name) from None
        _join(user, joined)
        note(by, user, "user.added", roles=held, groups=joined)
    return user


def change_user(
    by: Actor,
    user: User,
    roles: Iterable[str] | None = None,
    groups: Iterable[str] | None = None,
    active: bool | None = None,
    seen: str | None = None,
) -> User:
    """Replaces what is given, keeps the rest, and returns the user as changed.

    `seen` is the `fingerprint` that a form showed, so an old form cannot give a lost role back.
    """
    by.require(Role.ADMIN)
    with transaction.atomic():
        log.lock(stream_of_user(user))
        user = User.objects.get(pk=user.pk)
        if seen not in (None, fingerprint(user)):
            raise Stale(_("Someone changed this account meanwhile. Check it, and save again."))
        before, was_admin = standing(user), Role.ADMIN in user.roles
        _apply(user, roles, groups, active)
        # The operator can always add an admin, and what the provider takes away must go.
        if was_admin and Role.ADMIN not in user.roles and by.id not in (OPERATOR, SYSTEM):
            _keep_an_admin(user)
        user.save(update_fields=["is_active", *(f"is_{role}" for role in Role)])
        if (after := standing(user)) != before:
            note(by, user, "user.changed", before=before, after=after)
            if not after["roles"]:
                _end_sessions(user)
            elif before["active"] and not after["active"]:
                _delete_sessions(user)
    return user


def members_of(group: str) -> QuerySet[User]:
    """Without those that the single sign-on provider puts there."""
    return User.objects.filter(groups__name=group, external_id="").order_by("pk")


def fingerprint_of_group(name: str) -> str:
    return " ".join(user.pseudonym for user in members_of(name))


def set_members(by: Actor, name: str, members: Collection[User], seen: str) -> None:
    """Replaces `members_of` the group. `seen` is as in `change_user`."""
    by.require(Role.ADMIN)
    with transaction.atomic():
        if seen != fingerprint_of_group(name):
            raise Stale(_("Someone changed this group meanwhile. Check it, and save again."))
        for user in sorted(set(members_of(name)) ^ set(members), key=lambda user: user.pk):
            log.lock(stream_of_user(user))
            others = set(standing(user)["groups"]) - {name}
            change_user(by, user, groups=others | {name} if user in members else others)


def change_profile(by: Actor, user: User, **profile: str) -> None:
    """The log names the fields, and keeps no address."""
    if by.id not in (user.pseudonym, OPERATOR):
        raise Forbidden(_("Only the person themselves can change this."))
    if email := profile.get("email"):
        try:
            User._meta.get_field("email").clean(email, user)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from None
    if changed := sorted(name for name, value in profile.items() if getattr(user, name) != value):
        with transaction.atomic():
            note(by, user, "user.changed", changed="profile", fields=changed)
            for name in changed:
                setattr(user, name, profile[name])
            user.save(update_fields=changed)


def set_password(by: Actor, user: User, password: str) -> None:
    """Ends the user's sessions, since each is bound to the password's hash."""
    if by.id != user.pseudonym:
        by.require(Role.ADMIN)
    user.password = _hashed(user, password)
    with transaction.atomic():
        note(by, user, "user.changed", changed="password")
        user.save(update_fields=["password"])


def standing(user: User) -> dict[str, Any]:
    """What was granted. Unlike `User.roles`, it includes the roles of a disabled user."""
    return {
        "roles": [role for role in Role if getattr(user, f"is_{role}")],
        "groups": sorted(group.name for group in user.groups.all()),
        "active": user.is_active,
    }


def fingerprint(user: User) -> str:
    return json.dumps(standing(user))


def _apply(
    user: User, roles: Iterable[str] | None, groups: Iterable[str] | None, active: bool | None
) -> None:
    was_agent = user.is_agent
    if roles is not None:
        _give_roles(user, roles)
    if user.is_agent != was_agent:
        raise Invalid(_("An agent cannot become a person, nor a person an agent. Add a new user."))
    if groups is not None or not user.is_reviewer:
        _join(user, _group_names(user, groups or ()))
    if active is not None:
        user.is_active = active


def _keep_an_admin(leaving: User) -> None:
    # Locking all their rows stops two admins from removing each other at the same moment.
    admins = User.objects.filter(is_admin=True, is_active=True).order_by("pk")
    if not set(admins.select_for_update(no_key=True)) - {leaving}:
        raise Invalid(_("This is the last admin. Make someone else an admin first."))


def _end_sessions(user: User) -> None:
    """For a person without a password: a session is bound to the random text in its place."""
    user.set_unusable_password()
    user.save(update_fields=["password"])


def _delete_sessions(user: User) -> None:
    """Otherwise enabling the account again would let a stolen session back in."""
    live = Session.objects.filter(expire_date__gt=timezone.now())
    own = [each.pk for each in live if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=own).delete()


def _give_roles(user: User, roles: Iterable[str]) -> list[Role]:
    wanted = set(roles)
    held = [role for role in Role if role in wanted]
    if unknown := wanted.difference(held):
        message = _("There is no role %(name)r. The roles are %(roles)s.")
        raise Invalid(message % {"name": min(unknown), "roles": ", ".join(Role)})
    if not held and not user.external_id:
        raise Invalid(_("A user needs at least one role: %(roles)s.") % {"roles": ", ".join(Role)})
    if Role.AGENT in held and len(held) > 1:
        raise Invalid(_("An agent holds no other role."))
    for role in Role:
        setattr(user, f"is_{role}", role in held)
    return held


def _group_names(user: User, groups: Iterable[str]) -> list[str]:
    names = sorted({name.lower() for name in groups})
    for name in names:
        if not GROUP.fullmatch(name):
            raise Invalid(
                _("The group %(name)r must be 1 to 60 ASCII letters, digits, _ or -.")
                % {"name": name}
            )
    if names and not user.is_reviewer:
        raise Invalid(_("Only a reviewer belongs to groups."))
    return names


def _join(user: User, names: list[str]) -> None:
    user.groups.set([Group.objects.get_or_create(name=name)[0] for name in names])


def _hashed(user: User, password: str) -> str:
    if user.is_agent:
        raise Invalid(_("An agent has no password. Give it a token."))
    if user.external_id:
        raise Invalid(_("This person signs in through single sign-on, and has no password here."))
    if len(password) > MAX_PASSWORD:
        raise Invalid(_("A password has at most %(count)d characters.") % {"count": MAX_PASSWORD})
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from None
    return make_password(password)
