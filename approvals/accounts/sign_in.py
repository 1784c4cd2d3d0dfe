"""Checking a password, and what a session knows of how its person was identified."""

import time
from datetime import timedelta
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.hashers import check_password, make_password
from django.contrib.auth.views import redirect_to_login
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac
from django.utils.translation import gettext as _

from approvals.accounts import throttle
from approvals.accounts.throttle import Counter
from approvals.accounts.users import find_user, note
from approvals.models import User
from audit.access import AUTHENTICATED, Actor, View
from audit.errors import Invalid

KNOWN_BROWSER = "known_browser"
KNOWN_FOR = timedelta(days=365)
HALFWAY = "halfway"
HALFWAY_SECONDS = 300
FRESH = timedelta(minutes=10)


class WrongPassword(Invalid):
    pass


def identify(name: str, password: str, counter: Counter) -> User:
    """The person with this name and password. Answers alike whether or not the name exists."""
    user = find_user(name)
    throttle.refuse_past_limit(user or name, counter)
    # Hashing is slow, so it happens outside the lock, and takes as long for an unknown name.
    right = check_password(password, user.password if user else make_password(None))
    allowed = right and user is not None and user.is_active and not user.is_agent
    if throttle.attempt(user or name, counter, lambda: allowed) and user:
        return user
    raise WrongPassword(_("The name or the password is wrong."))


def counter_for(request: HttpRequest, name: str) -> Counter:
    user = find_user(name)
    known = user and constant_time_compare(request.COOKIES.get(KNOWN_BROWSER, ""), _mark(user))
    return Counter.KNOWN_BROWSER if known else Counter.NEW_BROWSER


def mark_as_known(response: HttpResponseBase, user: User) -> None:
    """The cookie grants nothing but its own count of failures, and ends with the password."""
    response.set_cookie(
        KNOWN_BROWSER,
        _mark(user),
        max_age=KNOWN_FOR,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def _mark(user: User) -> str:
    return salted_hmac(KNOWN_BROWSER, user.password, algorithm="sha256").hexdigest()


def await_second_factor(request: HttpRequest, user: User) -> None:
    """The password was right. The session stays anonymous until the second factor is too."""
    request.session.cycle_key()
    request.session[HALFWAY] = [user.pk, user.get_session_auth_hash(), time.time()]


def halfway(request: HttpRequest) -> User | None:
    pk, password_hash, since = request.session.get(HALFWAY, (0, "", 0))
    user = User.objects.filter(pk=pk, is_active=True).first()
    in_time = time.time() - since < HALFWAY_SECONDS
    return user if user and in_time and user.get_session_auth_hash() == password_hash else None


def sign_in(request: HttpRequest, user: User, methods: list[str], proved: float | None) -> None:
    """`proved` is when the person proved who they are. A provider may leave that unsaid."""
    with transaction.atomic():
        note(user.actor, user, "user.signed_in", methods=methods)
        auth.login(request, user)
    request.session.pop(HALFWAY, None)
    request.session[AUTHENTICATED] = proved


def confirm(request: HttpRequest, user: User, method: str, proved: float) -> None:
    note(user.actor, user, "user.confirmed", methods=[method])
    request.session[AUTHENTICATED] = proved


def sign_out(request: HttpRequest, user: User) -> None:
    with transaction.atomic():
        note(user.actor, user, "user.signed_out")
        auth.logout(request)


def is_fresh(request: HttpRequest, actor: Actor) -> bool:
    # A form that opened in time can still be sent, so what was typed into it is not lost.
    limit = 2 * FRESH if request.method == "POST" else FRESH
    return actor.authenticated is not None and timezone.now() - actor.authenticated <= limit


def freshly_authenticated(view: View) -> View:
    """For pages that grant access. Goes below `role_required`."""

    @wraps(view)
    def checked(request: HttpRequest, actor: Actor, **kwargs: Any) -> HttpResponseBase:
        if not is_fresh(request, actor):
            return redirect_to_login(request.get_full_path(), "confirm")
        return view(request, actor, **kwargs)

    return checked
