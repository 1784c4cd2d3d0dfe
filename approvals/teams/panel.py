"""What the team has done about one checkpoint, and what one person can do next."""

from datetime import datetime

from approvals.checkpoints import decisions
from approvals.models import Checkpoint, User
from approvals.teams import events, follow_ups, sharing
from approvals.teams.people import Roster, Staffing
from audit.access import Actor, Role
from audit.pages.names import names_of

_NAMED = ("actor", "to", "taken_from")


class Panel:
    def __init__(self, actor: Actor, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.history = events.history(checkpoint)
        self.waiting = self.may_claim = self.unfillable = False
        self.deciders: list[User] = []
        self.colleagues: list[User] = []
        self.deputy_for: list[str] = []
        self.escalates_at: datetime | None = None
        seen = None if checkpoint.closed else decisions.snapshot(checkpoint.id)
        if seen and seen.readable and not (seen.overdue or seen.for_requester):
            self._offer(actor, Staffing(seen, Roster()))
        named = (event.entry.get(field) for event in self.history for field in _NAMED)
        self.names = names_of(filter(None, [*named, *self.deputy_for, checkpoint.claimant]))

    def _offer(self, actor: Actor, staffing: Staffing) -> None:
        self.waiting, self.unfillable = True, staffing.unfillable
        self.deciders = staffing.deciders()
        self.escalates_at = follow_ups.escalates_at(self.checkpoint, staffing.seen)
        self.escalates_to = staffing.handling.get("escalate_to")
        if actor.has(Role.REVIEWER) and (vote := staffing.vote_open_to(actor)):
            self.may_claim, self.deputy_for = True, vote.get("deputy_for", [])
        if sharing.may_hand_over(actor, self.checkpoint):
            self.colleagues = [user for user in self.deciders if user.pseudonym != actor.id]
