"""Invitations. Only a digest of the link is stored, and accepting it is what adds the user."""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.accounts import users
from approvals.accounts.tokens import digest_of
from approvals.models import Invitation, User
from approvals.notifications import outbox
from audit.access import Actor, Role
from audit.errors import Invalid, NotFound

LIFETIME = timedelta(days=7)


def invite(
    by: Actor, site: str, name: str, email: str, roles: Iterable[str], groups: Iterable[str]
) -> str | None:
    """Returns the link, unless it goes by mail: then the admin never sees it."""
    by.require(Role.ADMIN)
    person, held, joined = users.new_user(name, roles, groups)
    if person.is_agent:
        raise Invalid(_("An agent has no password. Give it a token."))
    if users.find_user(name):
        raise users.name_taken(name)
    secret, mailed = secrets.token_urlsafe(32), bool(email) and can_mail()
    link = (settings.OVERSIGHT_URL or site) + reverse("invitation", args=[secret])
    with transaction.atomic():
        try:
            invitation = Invitation.objects.create(
                digest=digest_of(secret),
                username=name,
                email=email,
                roles=held,
                groups=joined,
                invited_by=User.objects.get(pseudonym=by.id),
                expires=timezone.now() + LIFETIME,
            )
        except IntegrityError:
            message = _("“%(name)s” is already invited. Withdraw that invitation first.")
            raise Invalid(message % {"name": name}) from None
        delivery = {"link": "mailed", "to": email} if mailed else {"link": "shown_to_admin"}
        _note(by, invitation, "user.invited", roles=held, groups=joined, **delivery)
        if mailed:
            outbox.send_mail(email, _("Your invitation to Oversight"), _text(by, name, link))
    return None if mailed else link


def can_mail() -> bool:
    return bool(outbox.configured().mail)


def find(secret: str) -> Invitation:
    """An invitation is worth no more than its sender's role is now."""
    live = Invitation.objects.filter(
        expires__gt=timezone.now(), invited_by__is_admin=True, invited_by__is_active=True
    )
    if invitation := live.filter(digest=digest_of(secret)).first():
        return invitation
    raise _gone()


def accept(secret: str, password: str) -> User:
    invitation = find(secret)
    with transaction.atomic():
        _take(invitation.pk)
        user = users.add_user(
            invitation.invited_by.actor,
            invitation.username,
            invitation.roles,
            invitation.groups,
            password,
            pseudonym=invitation.pseudonym,
            email=invitation.email,
        )
        users.note(user.actor, user, "user.invitation_accepted")
    return user


def withdraw(by: Actor, invitation_id: int) -> None:
    by.require(Role.ADMIN)
    with transaction.atomic():
        _note(by, _take(invitation_id), "user.invitation_withdrawn")


def _take(invitation_id: int) -> Invitation:
    """Of two who take it at once, the database lets one delete the row."""
    row = Invitation.objects.filter(pk=invitation_id)
    invitation = row.first()
    if invitation is None or not row.delete()[0]:
        raise _gone()
    return invitation


def _gone() -> NotFound:
    return NotFound(_("This invitation was used, withdrawn or has expired. Ask for a new one."))


def _note(by: Actor, invitation: Invitation, type: str, **body: Any) -> None:
    users.note(by, User(username=invitation.username, pseudonym=invitation.pseudonym), type, **body)


def _text(by: Actor, name: str, link: str) -> str:
    return _(
        "%(admin)s has invited you to Oversight as %(name)s. Choose your password here:\n\n"
        "%(link)s\n\nThe link works once, for %(days)d days."
    ) % {"admin": by.name, "name": name, "link": link, "days": LIFETIME.days}
