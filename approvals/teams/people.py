"""Who is there to review, and whether they are enough for a checkpoint."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from approvals.checkpoints import requests, votes
from approvals.checkpoints.decisions import Snapshot
from approvals.models import Absence, User
from approvals.words import Kind
from audit.access import Actor

ANYONE = ""  # In place of a group.


class Roster:
    """The active reviewers at one moment, in three queries."""

    def __init__(self) -> None:
        self.users = {
            user.pseudonym: user
            for user in User.objects.filter(is_active=True, is_reviewer=True).order_by("username")
        }
        held: dict[str, list[tuple[str, str]]] = {}
        for who, group in User.groups.through.objects.values_list("user__pseudonym", "group__name"):
            held.setdefault(who, []).append((who, group))
        away = dict(Absence.objects.lending().values_list("user__pseudonym", "deputy__pseudonym"))
        lent: dict[str | None, list[tuple[str, str]]] = {}
        for who, deputy in away.items():
            lent.setdefault(deputy, []).extend(held.get(who, []))
        self.everyone = [
            user.holding(held.get(who, []) + lent.get(who, [])) for who, user in self.users.items()
        ]
        self.present = [actor for actor in self.everyone if actor.id not in away]

    def sizes(self) -> Counter[str]:
        """How many of each group's own members are present."""
        return Counter(g for each in self.present for g in {ANYONE, *each.groups - each.borrowed})


class Staffing:
    """One checkpoint against one roster."""

    def __init__(self, seen: Snapshot, roster: Roster) -> None:
        self.seen, self.roster = seen, roster
        self.needs: dict[str, int] = seen.opened.body["needs"]
        # Anyone can confirm who they are when the time comes.
        self.handling = requests.handling_of(seen.opened)
        self.handling.pop("authenticated_within", None)
        self.given = seen.given
        self.unmet = {
            group
            for group, quorum in self.needs.items()
            if not votes.satisfied({group: quorum}, self.given, self.handling)
        }
        self.possible = [vote for actor in roster.present if (vote := self.vote_open_to(actor))]

    def vote_open_to(self, actor: Actor) -> Mapping[str, Any] | None:
        """The vote that this reviewer could still give, if it would bring the quorum closer."""
        if self.seen.for_requester or actor.id in self.seen.spoken_for:
            return None
        vote = votes.vote_of(self.seen.seat_of(actor), self.seen.opened)
        held, deciding = votes.held(vote, self.handling), requests.deciding_groups(self.needs)
        return vote if held & self.unmet and held & {*(deciding or [ANYONE])} else None

    def deciders(self, group: str = ANYONE) -> list[User]:
        among = (vote for vote in self.possible if group in (ANYONE, *vote["groups"]))
        return [self.roster.users[vote["actor"]] for vote in among]

    @property
    def unfillable(self) -> bool:
        if self.seen.opened.entry["kind"] in (Kind.IN_DOUBT, Kind.QUESTION):  # One answer settles.
            return not (self.possible or self.seen.for_requester)
        return not votes.satisfied(self.needs, [*self.given, *self.possible], self.handling)
