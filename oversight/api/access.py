"""Who is calling. Routes take a token and never the session, so they need no CSRF check."""

import sys

from django.http import HttpRequest
from ninja.security import HttpBearer

from approvals.accounts.tokens import actor_for_token
from audit.access import Actor, Role
from audit.errors import Refused
from oversight.api.bodies import MAX_BYTES, check_length


class Unauthenticated(Refused):
    status = 401
    code = "unauthenticated"


class Call(HttpRequest):
    """A request that `Token` has let through."""

    auth: Actor


class Token(HttpBearer):
    """Lets these roles through, before any of the body is read."""

    def __init__(self, *roles: Role, max_bytes: int = MAX_BYTES) -> None:
        super().__init__()
        self.roles, self.max_bytes = roles, max_bytes

    def __call__(self, request: HttpRequest) -> Actor:
        actor: Actor | None = super().__call__(request)
        if actor is None:
            raise Unauthenticated("Send an API token, as `Authorization: Bearer TOKEN`.")
        actor.require(*self.roles)
        check_length(request, self.max_bytes)
        return actor

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        if actor := actor_for_token(token.strip()):
            return actor
        raise Unauthenticated("The token is unknown or revoked, or its user is disabled.")


def caller(request: Call) -> Actor:
    """Checks the token anew, for a request that has waited."""
    return Token(*request.auth.roles, max_bytes=sys.maxsize)(request)
