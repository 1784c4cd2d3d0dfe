"""Whose vote counts for which group. The gate counts again, by the policy then in force."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from audit.access import Actor
from audit.events import Event

Vote = Mapping[str, Any]
Handling = Mapping[str, Any]  # As in `Ruling.handling`.


def vote_of(actor: Actor, opened: Event) -> dict[str, Any]:
    now = datetime.now(UTC)
    vote = {"actor": actor.id, "groups": sorted(actor.groups), "waited": _since(opened.time, now)}
    if actor.borrowed:
        vote["borrowed"] = sorted(actor.borrowed)
        if opened.body.get("handling", {}).get("deputies", True):
            vote["deputy_for"] = sorted({who for who, _ in actor.lent})
    if actor.authenticated:
        vote["authenticated_ago"] = _since(actor.authenticated, now)
    return vote


def _since(then: datetime, now: datetime) -> int:
    return int((now - then).total_seconds())


def confirmed(vote: Vote, handling: Handling) -> bool:
    limit = handling.get("authenticated_within")
    return limit is None or vote.get("authenticated_ago", math.inf) < limit


def groups_of(vote: Vote, handling: Handling) -> set[str]:
    groups = set(vote["groups"])
    if handling.get("deputies") is False:
        groups -= set(vote.get("borrowed", ()))
    if handling.get("escalate_to") in groups and vote.get("waited", 0) >= handling["escalate"]:
        groups |= set(handling["escalate_for"])
    return groups


def held(vote: Vote, handling: Handling) -> set[str]:
    """The groups that it counts for. The empty name stands for any reviewer."""
    return {"", *groups_of(vote, handling)} if confirmed(vote, handling) else set()


def satisfied(needs: Mapping[str, int], votes: Iterable[Vote], handling: Handling) -> bool:
    counted = [held(vote, handling) for vote in votes]
    return all(sum(group in each for each in counted) >= quorum for group, quorum in needs.items())
