"""Whether the page may show figures for each person. Works councils often have a say in that."""

from django.db import transaction
from django.utils.translation import gettext

from audit import log
from audit.access import Actor, Role
from audit.errors import Stale
from audit.events import event
from audit.models import Entry
from audit.reasons import checked_reason

STREAM = "attention"


def is_on() -> bool:
    last = Entry.objects.filter(stream=STREAM).order_by("-seq").values_list("type", flat=True)
    return last.first() == "attention.per_person_on"


def turn(by: Actor, on: bool, reason: str) -> None:
    by.require(Role.ADMIN)
    reason = checked_reason(reason)
    with transaction.atomic():
        log.lock(STREAM)
        if is_on() == on:
            raise Stale(gettext("Another admin has just made this change."))
        type = "attention.per_person_on" if on else "attention.per_person_off"
        log.record(STREAM, event(type, {"reason": reason}, by.id))
