"""Gives every failure of the API one shape: a status, a code and a message."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from ninja.errors import HttpError

from audit.errors import Refused
from oversight.api.access import Unauthenticated
from oversight.site.views import refused

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponse]


class WrongMethod(Refused):
    status = 405
    code = "method_not_allowed"


class Broken(Refused):
    status = 500
    code = "error"


class Unavailable(Refused):
    status = 503
    code = "unavailable"


def reply_to(request: HttpRequest, error: BaseException | type[BaseException]) -> HttpResponse:
    reply = refused(request, _refusal(request, error))
    if isinstance(error, Unauthenticated):
        reply["WWW-Authenticate"] = "Bearer"
    return reply


def _refusal(request: HttpRequest, error: Any) -> Refused:
    # Ninja wraps whatever the parser raises.
    cause = error.__cause__ if isinstance(error, HttpError) else error
    if isinstance(cause, Refused):
        return cause
    logger.error("%s %r failed", request.method, request.path, exc_info=error)
    if isinstance(error, OperationalError | InterfaceError):
        return Unavailable("The database cannot be used. Try again shortly.")
    return Broken("The server failed. Its error output has the cause.")


def explaining_methods(view: View) -> View:
    """Ninja and Django answer a wrong method themselves, in plain text."""

    @wraps(view)
    def explained(request: HttpRequest, **parts: str) -> HttpResponse:
        reply = view(request, **parts)
        if reply.status_code != WrongMethod.status:
            return reply
        allowed = sorted(reply["Allow"].split(", "))
        reply = refused(request, WrongMethod(f"This address takes {' or '.join(allowed)}."))
        reply["Allow"] = ", ".join(allowed)
        return reply

    return explained
