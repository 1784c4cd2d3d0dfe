"""API tokens. Only a digest is stored, so a token is shown once."""

import re
import secrets
from collections.abc import Iterable
from hashlib import sha256

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.accounts.users import note
from approvals.models import Token, User
from audit.access import Actor, Role
from audit.errors import Forbidden, Invalid, NotFound, Stale
from audit.events import OPERATOR

# The prefix lets people and secret scanners recognise a token.
PREFIX = "ovs_"
SHAPE = re.compile(rf"{PREFIX}[0-9a-f]{{64}}")


def add_token(by: Actor, user: User, flows: Iterable[str] = ()) -> str:
    """Returns the secret. With `flows`, the token reaches no other flow."""
    by.require(Role.ADMIN)
    if not user.is_agent and by.id not in (user.pseudonym, OPERATOR):
        raise Forbidden(_("An admin cannot create a token that acts as another person."))
    if not user.is_active:
        raise Invalid(_("The user %(name)r is disabled.") % {"name": user.username})
    limit = sorted(set(flows))
    for flow in limit:
        if not flow.isidentifier():
            raise Invalid(_("%(name)r cannot be the name of a flow.") % {"name": flow})
    secret = PREFIX + secrets.token_hex(32)
    with transaction.atomic():
        token = Token.objects.create(user=user, digest=digest_of(secret), flows=limit)
        note(by, user, "token.added", token=token.pk, flows=limit)
    return secret


def revoke_token(by: Actor, token_id: int) -> None:
    by.require(Role.ADMIN)
    token = Token.objects.select_related("user").filter(pk=token_id).first()
    if token is None:
        raise NotFound(_("There is no token %(id)d.") % {"id": token_id})
    with transaction.atomic():
        if not Token.objects.filter(pk=token_id, revoked=None).update(revoked=timezone.now()):
            raise Stale(_("Token %(id)d is already revoked.") % {"id": token_id})
        note(by, token.user, "token.revoked", token=token_id)


def actor_for_token(secret: str) -> Actor | None:
    """One query and no cache, so a revocation or a lost role holds from the next request."""
    if not SHAPE.fullmatch(secret):
        return None
    live = Token.objects.filter(digest=digest_of(secret), revoked=None, user__is_active=True)
    rows = list(live.select_related("user").annotate(group=F("user__groups__name")))
    if not rows:
        return None
    user, groups = rows[0].user, frozenset(row.group for row in rows if row.group)
    return Actor(user.pseudonym, user.username, user.roles, groups, frozenset(rows[0].flows))


def digest_of(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow or salted hash would add nothing.
    return sha256(secret.encode()).hexdigest()
