"""Who is acting, and the role check that every page goes through."""

from collections.abc import Callable
from dataclasses import dataclass, replace, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponseBase

from audit.errors import Forbidden
from audit.events import OPERATOR

View = Callable[..., HttpResponseBase]
AUTHENTICATED = "authenticated"  # The session's key for `Actor.authenticated`, as a timestamp.


class Role(StrEnum):
    REVIEWER = "reviewer"
    COMPLIANCE = "compliance"
    ADMIN = "admin"
    AGENT = "agent"


PEOPLE = (Role.REVIEWER, Role.COMPLIANCE, Role.ADMIN)


@dataclass(frozen=True)
class Actor:
    id: str  # The pseudonym that entries carry.
    name: str
    roles: frozenset[Role]
    groups: frozenset[str] = frozenset()
    flows: frozenset[str] = frozenset()  # A token's limit. Empty: every flow.
    authenticated: datetime | None = None  # When they last proved who they are, in a browser.
    borrowed: frozenset[str] = frozenset()  # Those of `groups` that they hold as a deputy.
    lent: frozenset[tuple[str, str]] = frozenset()  # From whom, as (pseudonym, group).

    def borrowing(self, lent: frozenset[tuple[str, str]]) -> "Actor":
        """The same person with their own groups, and these in place of any borrowed ones."""
        borrowed = frozenset(group for _, group in lent)
        groups = (self.groups - self.borrowed) | borrowed
        return replace(self, groups=groups, borrowed=borrowed, lent=lent)

    def has(self, *roles: Role) -> bool:
        return not self.roles.isdisjoint(roles)

    def require(self, *roles: Role) -> None:
        if not self.has(*roles):
            raise Forbidden(f"This needs the role {' or '.join(roles)}.")

    def reaches(self, flow: str) -> bool:
        return not self.flows or flow in self.flows


# Whoever runs a command on the server.
operator = Actor(OPERATOR, "The operator", frozenset({Role.ADMIN, Role.COMPLIANCE}))


def actor_of(request: HttpRequest) -> Actor:
    user: Any = request.user
    actor: Actor = user.actor
    proved = request.session.get(AUTHENTICATED)
    return replace(actor, authenticated=datetime.fromtimestamp(proved, UTC)) if proved else actor


def role_required(*roles: Role) -> Callable[[View], View]:
    """Passes the signed-in `Actor` to the view, after the request."""

    def decorate(view: View) -> View:
        @wraps(view)
        def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            actor = actor_of(request)
            actor.require(*roles)
            return view(request, actor, *args, **kwargs)

        checked.roles = roles  # type: ignore[attr-defined]
        return checked

    return decorate
