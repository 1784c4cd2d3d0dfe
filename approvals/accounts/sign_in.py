"""Checking a person's password, with a limit on failures that the log itself keeps."""

import math
from datetime import timedelta

from django.contrib import auth
from django.contrib.auth.hashers import check_password, make_password
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from approvals.accounts.users import find_user, note, stream_of_user
from approvals.models import User
from audit import log
from audit.errors import Invalid, Refused
from audit.events import Head, event

MAX_FAILURES = 5
WINDOW = timedelta(minutes=15)
FAILED = "user.sign_in_failed"


class WrongPassword(Invalid):
    pass


class TooManyFailures(Refused):
    status = 429
    code = "too_many_failures"


def sign_in(request: HttpRequest, name: str, password: str) -> None:
    user = confirm(name, password)
    with transaction.atomic():
        note(user.actor, user, "user.signed_in")
        auth.login(request, user)


def sign_out(request: HttpRequest, user: User) -> None:
    with transaction.atomic():
        note(user.actor, user, "user.signed_out")
        auth.logout(request)


def confirm(name: str, password: str) -> User:
    """The person with this name and password. Answers alike whether or not the name exists."""
    user = find_user(name)
    stream = stream_of_user(user) if user else _stream_of_unknown(name)
    _refuse_past_limit(log.head_of(stream))
    # Hashing is slow, so it happens outside the lock, and takes as long for an unknown name.
    right = check_password(password, user.password if user else make_password(None))
    with transaction.atomic():
        # Of many guesses made at once, only those within the limit learn their outcome.
        _refuse_past_limit(log.lock(stream))
        if user and right and user.is_active and not user.is_agent:
            return user
        log.record(stream, event(FAILED, {"name": user.username} if user else {}))
    raise WrongPassword("The name or the password is wrong.")


def _stream_of_unknown(name: str) -> str:
    # An unknown name may be a password typed in the wrong field. Sixteen bits of a keyed hash
    # are enough to count its failures, and too few to confirm a guess at it.
    digest = salted_hmac("unknown name", name.lower(), algorithm="sha256").hexdigest()
    return f"user/unknown-{digest[:4]}"


def _refuse_past_limit(head: Head) -> None:
    latest = log.read(head.stream, head.seq - MAX_FAILURES + 1, head.seq)
    if [past.type for past in latest] != [FAILED] * MAX_FAILURES:
        return
    minutes = math.ceil((latest[0].time + WINDOW - timezone.now()) / timedelta(minutes=1))
    if minutes > 0:
        raise TooManyFailures(f"Too many failed attempts. Try again in {minutes} min.")
