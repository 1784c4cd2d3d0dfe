"""A limit on wrong guesses. The log itself keeps the count, so it holds across processes."""

import math
from collections.abc import Callable
from datetime import timedelta
from enum import StrEnum

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from approvals.accounts.users import stream_of_user
from approvals.models import User
from audit import log
from audit.errors import Refused
from audit.events import Event, event
from audit.models import Entry

MAX_FAILURES = 5
WINDOW = timedelta(minutes=15)
FAILED = "user.sign_in_failed"
PROVED = ("user.signed_in", "user.confirmed")


class Counter(StrEnum):
    """Failures count apart, so that a stranger's guesses cannot use up the owner's attempts."""

    NEW_BROWSER = "new_browser"
    KNOWN_BROWSER = "known_browser"
    SECOND_FACTOR = "second_factor"
    SESSION = "session"


class TooManyFailures(Refused):
    status = 429
    code = "too_many_failures"


def attempt(who: User | str, counter: Counter, is_right: Callable[[], bool]) -> bool:
    """Runs the check under the user's lock, and logs its failure. `who` may be an unknown name."""
    with transaction.atomic():
        # Of many guesses made at once, only those within the limit learn their outcome.
        log.lock(_stream(who))
        refuse_past_limit(who, counter)
        if is_right():
            return True
        name = {"name": who.username} if isinstance(who, User) else {}
        log.record(_stream(who), event(FAILED, {**name, "counter": counter}))
    return False


def refuse_past_limit(who: User | str, counter: Counter) -> None:
    stream, now = _stream(who), timezone.now()
    recent = Entry.objects.filter(
        stream=stream, time__gt=now - WINDOW, type__in=(FAILED, "user.changed", *PROVED)
    )
    failures: list[Event] = []
    for past in (entry.event() for entry in recent.with_bodies().order_by("seq")):
        if past.type in PROVED or _is_reset(past):
            failures.clear()
        elif past.type == FAILED and past.body.get("counter", counter) == counter:
            failures.append(past)
    if len(failures) >= MAX_FAILURES:
        minutes = math.ceil((failures[-MAX_FAILURES].time + WINDOW - now) / timedelta(minutes=1))
        message = _("Too many failed attempts. Try again in %(minutes)d min.")
        raise TooManyFailures(message % {"minutes": minutes})


def _is_reset(past: Event) -> bool:
    # Changing one's own password must not buy more guesses at the second factor.
    own = past.entry["stream"] == f"user/{past.entry['actor']}"
    return past.body.get("changed") == "password" and not own


def _stream(who: User | str) -> str:
    if isinstance(who, User):
        return stream_of_user(who)
    # An unknown name may be a password typed in the wrong field. Sixteen bits of a keyed hash
    # are enough to count its failures, and too few to confirm a guess at it.
    digest = salted_hmac("unknown name", who.lower(), algorithm="sha256").hexdigest()
    return f"user/unknown-{digest[:4]}"
