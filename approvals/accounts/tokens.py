"""API tokens. Only a digest is stored, so a token is shown once."""

import re
import secrets
from collections.abc import Iterable
from hashlib import sha256

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from approvals.accounts.users import note
from approvals.models import Token, User
from audit.access import Actor, Role
from audit.errors import Invalid, NotFound, Stale

# The prefix lets people and secret scanners recognise a token.
PREFIX = "ovs_"
SHAPE = re.compile(rf"{PREFIX}[0-9a-f]{{64}}")


def add_token(by: Actor, user: User, flows: Iterable[str] = ()) -> str:
    """Returns the secret. With `flows`, the token reaches no other flow."""
    by.require(Role.ADMIN)
    if not user.is_active:
        raise Invalid(f"The user {user.username!r} is disabled.")
    limit = sorted(set(flows))
    for flow in limit:
        if not flow.isidentifier():
            raise Invalid(f"{flow!r} cannot be the name of a flow.")
    secret = PREFIX + secrets.token_hex(32)
    with transaction.atomic():
        token = Token.objects.create(user=user, digest=_digest(secret), flows=limit)
        note(by, user, "token.added", token=token.pk, flows=limit)
    return secret


def revoke_token(by: Actor, token_id: int) -> None:
    by.require(Role.ADMIN)
    token = Token.objects.select_related("user").filter(pk=token_id).first()
    if token is None:
        raise NotFound(f"There is no token {token_id}.")
    with transaction.atomic():
        if not Token.objects.filter(pk=token_id, revoked=None).update(revoked=timezone.now()):
            raise Stale(f"Token {token_id} is already revoked.")
        note(by, token.user, "token.revoked", token=token_id)


def actor_for_token(secret: str) -> Actor | None:
    """One query and no cache, so a revocation or a lost role holds from the next request."""
    if not SHAPE.fullmatch(secret):
        return None
    live = Token.objects.filter(digest=_digest(secret), revoked=None, user__is_active=True)
    rows = list(live.select_related("user").annotate(group=F("user__groups__name")))
    if not rows:
        return None
    user, groups = rows[0].user, frozenset(row.group for row in rows if row.group)
    return Actor(user.pseudonym, user.username, user.roles, groups, frozenset(rows[0].flows))


def _digest(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow or salted hash would add nothing.
    return sha256(secret.encode()).hexdigest()
