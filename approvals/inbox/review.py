"""One checkpoint as one person finds it."""

from functools import cached_property

from django.utils.translation import get_language
from django.utils.translation import gettext as _

from approvals.checkpoints import decisions, requests
from approvals.inbox import aftermath, changes, grounds, lookups, timeline, wording
from approvals.inbox.similar import Similar, similar_to
from approvals.summaries import of_checkpoints
from approvals.visibility import SEE_ALL, get_checkpoint
from audit import log
from audit.access import Actor, Role
from audit.errors import Forbidden, Refused, Stale, Unconfirmed
from audit.events import Event
from audit.pages.names import names_of
from audit.values import Json

_COUNTED = ("approve", "answer", "happened", "not_happened")
# The fields of a `checkpoint.opened` body that the page draws, if they are there.
_DRAWN = (
    *("arguments", "proposed", "preview", "plan", "departure", "reopened", "cause"),
    *("title", "value", "before", "question", "data", "why", "guards"),
    *("origins", "chosen_by", "free_choice"),
)


class Review:
    def __init__(self, actor: Actor, checkpoint_id: str) -> None:
        self.actor = actor
        self.checkpoint = get_checkpoint(actor, checkpoint_id)
        self.run = self.checkpoint.run
        self.summary = of_checkpoints([self.checkpoint])[0]
        self.opened, self.run_title = self.summary.opened, self.summary.run_title
        self.votes, self.closing = lookups.answers(self.checkpoint)

    def require_readable(self) -> None:
        if any(event.erased for event in (self.opened, *self.votes)):
            raise Stale(
                _("Its content was erased, so nobody can decide it. The run can be stopped.")
            )

    @cached_property
    def obstacle(self) -> str:
        """Why this person cannot decide a checkpoint that is waiting. Empty if they can."""
        try:
            self.require_readable()
            if "audience" in self.opened.entry:
                raise Forbidden(_("Whoever started the run answers this, through the API."))
            if not self.actor.has(Role.REVIEWER):
                raise Forbidden(_("Only a reviewer decides, and you do not have that role."))
            seen = decisions.snapshot(self.checkpoint.id)
            decisions.require_decider(self.actor, seen)
        except Refused as refusal:
            return str(refusal)
        return _("The deadline has passed, so it can no longer be decided.") if seen.overdue else ""

    @property
    def decidable(self) -> bool:
        return not self.closing and not self.obstacle

    @property
    def role(self) -> str:
        """The one in which this person is shown it."""
        held = [str(role) for role in SEE_ALL if self.actor.has(role)]
        if held and not self.decidable:
            return held[0]
        own = self.actor.id in (self.run.started_by, self.run.on_behalf_of)
        return "requester" if own else str(Role.REVIEWER)

    @property
    def contents(self) -> dict[str, Json]:
        """What the page shows, by reference."""
        earlier = [event for span in self.earlier.spans for event in span.events]
        return {
            "parts": [name for name in _DRAWN if self.opened.body.get(name) is not None],
            "earlier": min((event.entry["seq"] for event in earlier), default=None),
            "votes": [vote.entry["seq"] for vote in self.votes],
            "similar": dict(self.similar.counts) if self.similar else {},
            "cases": [c.summary.checkpoint.id for c in self.similar.cases] if self.similar else [],
            "decidable": self.decidable,
            "language": get_language(),
        }

    @property
    def confirm_within(self) -> int | None:
        """Seconds, if a rule wants the reviewer to have just proved who they are."""
        return requests.handling_of(self.opened).get("authenticated_within")

    @property
    def confirmed(self) -> bool:
        try:
            decisions.require_confirmed(self.actor, self.opened)
        except Unconfirmed:
            return False
        return True

    @cached_property
    def similar(self) -> Similar | None:
        if self.closing or self.opened.erased or "audience" in self.opened.entry:
            return None
        return similar_to(self.actor, self.checkpoint, self.opened)

    @cached_property
    def became(self) -> aftermath.Became:
        return aftermath.what_became_of([self.summary])[0]

    @property
    def voted(self) -> bool:
        return any(vote.entry["actor"] == self.actor.id for vote in self.votes)

    @property
    def barred(self) -> bool:
        return self.actor.id in self.opened.body.get("barred", ())

    @property
    def needed(self) -> list[wording.Need]:
        settling = [self.closing] if self.closing else []
        counted = [e for e in settling if e.verdict in _COUNTED]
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
        return timeline.leading_to(self.actor, self.checkpoint, self.opened.entry["step"])

    @cached_property
    def names(self) -> dict[str, str]:
        people = [event.entry["actor"] for event in (*self.votes, self.closing) if event]
        return names_of([*people, self.run.started_by, self.run.on_behalf_of])
