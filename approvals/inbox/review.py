"""One checkpoint as one person finds it."""

from functools import cached_property

from approvals.checkpoints import decisions
from approvals.inbox import changes, grounds, lookups, timeline, wording
from approvals.summaries import of_checkpoints
from approvals.visibility import get_checkpoint
from audit import log
from audit.access import Actor, Role
from audit.errors import Forbidden, Refused, Stale
from audit.events import Event
from audit.pages.names import names_of


class Review:
    def __init__(self, actor: Actor, checkpoint_id: str) -> None:
        self.actor = actor
        self.checkpoint = get_checkpoint(actor, checkpoint_id)
        self.run = self.checkpoint.run
        _, self.opened, self.run_title = of_checkpoints([self.checkpoint])[0]
        self.votes, self.closing = lookups.answers(self.checkpoint)

    def require_readable(self) -> None:
        if any(event.erased for event in (self.opened, *self.votes)):
            raise Stale("Its content was erased, so nobody can decide it. The run can be stopped.")

    @cached_property
    def obstacle(self) -> str:
        """Why this person cannot decide a checkpoint that is waiting. Empty if they can."""
        try:
            self.require_readable()
            if not self.actor.has(Role.REVIEWER):
                raise Forbidden("Only a reviewer decides, and you do not have that role.")
            seen = decisions.snapshot(self.checkpoint.id)
            decisions.require_decider(self.actor, seen)
        except Refused as refusal:
            return str(refusal)
        return "The deadline has passed, so it can no longer be decided." if seen.overdue else ""

    @property
    def decidable(self) -> bool:
        return not self.closing and not self.obstacle

    @property
    def voted(self) -> bool:
        return any(vote.entry["actor"] == self.actor.id for vote in self.votes)

    @property
    def barred(self) -> bool:
        return self.actor.id in self.opened.body.get("barred", ())

    @property
    def needed(self) -> list[wording.Need]:
        settling = [self.closing] if self.closing else []
        counted = [e for e in settling if e.verdict in ("approve", "happened", "not_happened")]
        return wording.needed(self.opened, [*self.votes, *counted])

    @cached_property
    def edits(self) -> list[changes.Changed]:
        return changes.edits(self.opened, self.closing) if self.closing else []

    @cached_property
    def started(self) -> Event:
        return log.read(self.run.stream, last=1)[0]

    @cached_property
    def visible_runs(self) -> set[str]:
        return grounds.visible_runs(self.actor, [self.opened])

    @cached_property
    def late(self) -> list[Event]:
        return lookups.late_outcomes(self.opened)

    @cached_property
    def earlier(self) -> timeline.Timeline:
        return timeline.leading_to(self.actor, self.checkpoint)

    @cached_property
    def names(self) -> dict[str, str]:
        people = [event.entry["actor"] for event in (*self.votes, self.closing) if event]
        return names_of([*people, self.run.started_by, self.run.on_behalf_of])
