"""Judges what a storm left behind. It shares no code with Oversight, its verifier included."""

from chaos.checker import authority, effects, outcomes, proof
from chaos.checker.history import History, read

__all__ = ["KINDS", "History", "check", "read"]

KINDS = {
    "unrecorded": effects.unrecorded,
    "repeated": effects.repeated,
    "invented": effects.invented,
    "unauthorised": authority.unauthorised,
    "unplanned": authority.unplanned,
    "after a halt": authority.after_a_halt,
    "after the end": outcomes.after_the_end,
    "settled twice": outcomes.settled_twice,
    "lost": outcomes.lost,
    "stuck": outcomes.stuck,
    "unverified": proof.unverified,
}


def check(history: History) -> dict[str, list[str]]:
    """The findings, by kind."""
    return {kind: found for kind, find in KINDS.items() if (found := list(find(history)))}
