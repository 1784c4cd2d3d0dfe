"""Checkpoints that have waited a while, and absences."""

from datetime import timedelta
from unittest.mock import patch

from django.utils import timezone

from approvals.models import Checkpoint, User
from approvals.teams import absences
from audit import events
from tests.support.driving import AGENT, run
from tests.support.flows import payment


def waited(hours=0.01, by=AGENT, flow=payment, **input):
    """A run whose events are dated this long ago, with its checkpoint's id as `checkpoint`."""
    exact = events.timestamp
    with patch.object(events, "timestamp", lambda at: exact(at - timedelta(hours=hours))):
        waiting = run(flow, by, **(input or {"order": 7, "amount": 50}))
    waiting.checkpoint = waiting.pending.entry["checkpoint"]
    return waiting


def row(waiting):
    return Checkpoint.objects.get(id=waiting.checkpoint)


def now(user):
    """Their actor as the next request would find it."""
    return User.objects.get(pk=user.pk).actor


def away(user, deputy=None, in_days=0):
    start = timezone.now() + timedelta(days=in_days)
    return absences.add(user.actor, user, start, start + timedelta(days=1), deputy)
