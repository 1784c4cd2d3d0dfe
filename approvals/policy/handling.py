"""How a checkpoint is followed up and who may stand in, by all the rules that ask for it."""

from collections.abc import Sequence

from approvals.policy.rules import Rule
from audit.values import Json

Asking = Sequence[tuple[str | None, Rule | None]]  # Each ground's group and rule.


def handling_of(asking: Asking) -> dict[str, Json]:
    """The strictest of each key, with durations in seconds. Empty if no rule has any."""
    rules = [rule for _, rule in asking if rule]
    handling: dict[str, Json] = {}
    for name in ("remind", "claim", "authenticated_within"):
        if given := [value for rule in rules if (value := getattr(rule, name))]:
            handling[name] = int(min(given).total_seconds())
    if not all(rule.deputies for rule in rules):
        handling["deputies"] = False
    target = next((rule.escalate_to for rule in rules if rule.escalate_to), None)
    return handling | (_escalation(asking, target) if target else {})


def _escalation(asking: Asking, target: str) -> dict[str, Json]:
    """One rule cannot hand over a decision that another keeps for the same group."""
    willing = [rule for _, rule in asking if rule and rule.escalate_to == target]
    keeping = {group for group, rule in asking if rule not in willing}
    return {
        "escalate": max(int(rule.escalate.total_seconds()) for rule in willing if rule.escalate),
        "escalate_to": target,
        "escalate_for": sorted({r.reviewers for r in willing if r.reviewers} - keeping),
    }
