"""Claiming, handing over and commenting. None of them changes who may decide."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.checkpoints import requests
from approvals.checkpoints.decisions import Snapshot
from approvals.models import Checkpoint
from approvals.notifications import outbox
from approvals.teams import events
from approvals.teams.people import Roster, Staffing
from approvals.visibility import get_checkpoint, inbox_for
from audit.access import PEOPLE, Actor, Role
from audit.errors import Forbidden, Invalid, Stale, TooLarge
from audit.events import timestamp
from audit.language import number
from audit.pages.names import names_of

DEFAULT_CLAIM = 30 * 60
MAX_COMMENT = 2000
MAX_EVENTS = 200  # Each decision reads them all.


def claim(actor: Actor, checkpoint_id: str, instead_of: str = "") -> None:
    """Also renews one's own claim. Taking over has to name the person who holds it."""
    actor.require(Role.REVIEWER)
    with _waiting(actor, checkpoint_id) as (row, seen):
        if not Staffing(seen, Roster()).vote_open_to(actor):
            raise Forbidden(_("It is not waiting for your vote, so you cannot claim it."))
        if row.claimant not in ("", actor.id, instead_of):
            name = names_of([row.claimant])[row.claimant]
            raise Stale(_("%(name)s has claimed this. You can take it over.") % {"name": name})
        _give(row, seen, "checkpoint.claimed", actor, actor.id)


def release(actor: Actor, checkpoint_id: str) -> None:
    with _waiting(actor, checkpoint_id) as (row, seen):
        if row.claimant != actor.id:
            raise Stale(_("You hold no claim on this."))
        row.claimed_by, row.claimed_until = "", None
        row.save(update_fields=["claimed_by", "claimed_until"])
        events.note(seen, "checkpoint.released", actor.id)


def may_hand_over(actor: Actor, checkpoint: Checkpoint) -> bool:
    """A requester does not get to pick their reviewer, even as an admin."""
    if actor.id in (checkpoint.run.started_by, checkpoint.run.on_behalf_of):
        return False
    if actor.has(Role.ADMIN):
        return True
    return actor.has(Role.REVIEWER) and inbox_for(actor).filter(id=checkpoint.id).exists()


def hand_over(actor: Actor, checkpoint_id: str, to: str, comment: str = "") -> None:
    """Gives the claim to the colleague with the pseudonym `to`, and tells them."""
    with _waiting(actor, checkpoint_id) as (row, seen):
        if not may_hand_over(actor, row):
            raise Forbidden(_("Only its reviewers and admins can hand this over."))
        chosen = [user for user in Staffing(seen, Roster()).deciders() if user.pseudonym == to]
        if not chosen or to == actor.id:
            raise Invalid(_("Choose a colleague who is present and may decide this."))
        _give(row, seen, "checkpoint.handed_over", actor, to, _checked(comment))
        outbox.notify("handed_over", row, chosen)


def comment(actor: Actor, checkpoint_id: str, text: str) -> None:
    with _waiting(actor, checkpoint_id) as (_row, seen):
        if not text.strip():
            raise Invalid(_("Write a comment first."))
        events.note(seen, "checkpoint.commented", actor.id, _checked(text))


@contextmanager
def _waiting(actor: Actor, checkpoint_id: str) -> Iterator[tuple[Checkpoint, Snapshot]]:
    actor.require(*PEOPLE)
    row = get_checkpoint(actor, checkpoint_id)
    with transaction.atomic():
        seen = events.hold(row)
        if row.closed or not seen.readable or seen.overdue:
            raise Stale(_("This checkpoint is no longer waiting."))
        if events.on(row).count() >= MAX_EVENTS:
            cause = _("This has %(most)s comments and claims already. It can still be decided.")
            raise TooLarge(cause % {"most": MAX_EVENTS})
        yield row, seen


def _give(row: Checkpoint, seen: Snapshot, type: str, by: Actor, to: str, text: str = "") -> None:
    seconds = requests.handling_of(seen.opened).get("claim", DEFAULT_CLAIM)
    until = timezone.now() + timedelta(seconds=seconds)
    taken_from = row.claimant if row.claimant not in ("", by.id, to) else None
    row.claimed_by, row.claimed_until = to, until
    row.save(update_fields=["claimed_by", "claimed_until"])
    events.note(seen, type, by.id, text, to=to, taken_from=taken_from, until=timestamp(until))


def _checked(comment: str) -> str:
    text = comment.replace("\r\n", "\n").strip()
    if len(text) > MAX_COMMENT:
        cause = _("A comment may have at most %(most)s characters.")
        raise TooLarge(cause % {"most": number(MAX_COMMENT)})
    return text
