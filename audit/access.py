"""Who is acting, and the role check that every page goes through."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from django.utils.translation import gettext as _
from django.utils.translation import pgettext, pgettext_lazy

from audit.errors import Forbidden
from audit.events import OPERATOR

View = Callable[..., HttpResponseBase]
AUTHENTICATED = "authenticated"  # The session's key for `Actor.authenticated`, as a timestamp.


class Role(StrEnum):
    REVIEWER = "reviewer"
    COMPLIANCE = "compliance"
    ADMIN = "admin"
    AGENT = "agent"


ROLE_WORDS = {
    Role.REVIEWER: pgettext_lazy("role", "reviewer"),
    Role.COMPLIANCE: pgettext_lazy("role", "compliance"),
    Role.ADMIN: pgettext_lazy("role", "admin"),
    Role.AGENT: pgettext_lazy("role", "agent"),
}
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
            names = pgettext("between roles", " or ").join(str(ROLE_WORDS[role]) for role in roles)
            raise Forbidden(_("This needs the role %(roles)s.") % {"roles": names})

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
