"""Reviewers' groups as the log shows them. No figure may single out one person."""

from collections import defaultdict
from itertools import permutations

from audit.reports.scope import Scope

MIN_MEMBERS = 3
OTHERS = ""


def reviewers(scope: Scope) -> dict[str, list[str] | None]:
    """Everyone who has been a reviewer, with their groups. None: no longer one at the end."""
    found: dict[str, list[str] | None] = {}
    changes = scope.so_far().filter(type__in=("user.added", "user.changed")).with_bodies()
    for entry in changes.order_by("stream", "seq").iterator():
        body, user = entry.event().body, entry.stream.removeprefix("user/")
        standing = body.get("after", body)
        if "reviewer" in standing.get("roles", ()) and standing.get("active", True):
            found[user] = standing["groups"]
        elif "roles" in standing and user in found:
            found[user] = None
    return found


def _few(users: set[str]) -> bool:
    return 0 < len(users) < MIN_MEMBERS


def _nested(teams: dict[str, set[str]]) -> bool:
    """Whether one team less another inside it would leave only a few."""
    return any(
        inner < outer and _few(outer - inner) for inner, outer in permutations(teams.values(), 2)
    )


def at_end_of(scope: Scope, among: set[str] | None = None) -> dict[str, set[str]]:
    """Each team's members. Those of small teams, and of none, are pooled under `OTHERS`."""
    everyone, members = reviewers(scope), defaultdict(set)
    if among is not None:
        everyone = {user: everyone.get(user) for user in among}
    for user, groups in everyone.items():
        for group in groups or ():
            members[group].add(user)
    large = {team: users for team, users in sorted(members.items()) if len(users) >= MIN_MEMBERS}
    others = set(everyone).difference(*large.values())
    # The total less the teams would give away a small remainder, so it takes in a team.
    while large and (
        _nested(large)
        or _few(others)
        or _few({user for user in others if everyone[user] is not None})
    ):
        del large[min(large, key=lambda team: len(large[team]))]
        others = set(everyone).difference(*large.values())
    return large | {OTHERS: others} if large and others else large
