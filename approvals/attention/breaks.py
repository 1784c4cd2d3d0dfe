"""Notices a long run of fast approvals. Only the reviewer is told, and nothing is logged."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from django.utils.translation import gettext

from audit.access import Actor
from audit.events import SYSTEM
from audit.models import Entry
from audit.reports.figures import QUICK

VOTES = ("checkpoint.voted", "checkpoint.decided")
LONG_RUN = 10
BREAK = timedelta(minutes=5)  # A pause this long ends a sitting.


def due(actor: Actor) -> str:
    """What to tell this reviewer. Empty if they need no break."""
    now = datetime.now(UTC)
    # Repeating the index's condition lets SQLite use it.
    own = Entry.objects.filter(actor=actor.id).exclude(actor=SYSTEM)
    recent = own.filter(type__in=VOTES, time__gt=now - BREAK - QUICK * LONG_RUN)
    latest = list(recent.order_by("-time")[:LONG_RUN])
    if len(latest) < LONG_RUN or latest[0].time <= now - BREAK:
        return ""
    if not all(each.verdict in ("approve", "") and '"edited":' not in each.line for each in latest):
        return ""
    if any(later.time - earlier.time > QUICK for later, earlier in pairwise(latest)):
        return ""
    return gettext(
        "You have approved %(count)s requests in a row, each within seconds. "
        "Attention fades in a long run, so take a break of a few minutes."
    ) % {"count": LONG_RUN}
