"""The record of what a person was shown of a waiting checkpoint.

It has a stream of its own, so that looking never moves the head that a worker or a decision
commits against. It names content and holds none, so erasure has nothing to find in it.
"""

from datetime import UTC, datetime

from django.db import transaction

from audit import log
from audit.access import Actor
from audit.events import Event, event
from audit.values import Json

_NAMED = ("root", "flow", "tool", "checkpoint", "kind", "digest", "drill")


def stream_of(checkpoint_id: str) -> str:
    return f"seen/{checkpoint_id}"


def note(actor: Actor, role: str, opened: Event, shown: dict[str, Json]) -> None:
    """Call it before showing the page. Showing the same person the same again logs nothing."""
    body = {"role": role, "stream": opened.entry["stream"], "seq": opened.entry["seq"], **shown}
    named = {name: opened.entry.get(name) for name in _NAMED}
    showing = event("checkpoint.seen", body, actor.id, role=role, **named)
    checkpoint_id = opened.entry["checkpoint"]
    with transaction.atomic():
        log.lock(stream_of(checkpoint_id))
        if [each.body for each in _showings(actor, checkpoint_id)[-1:]] != [showing.body]:
            log.record(stream_of(checkpoint_id), showing)


def context_of(actor: Actor, checkpoint_id: str) -> dict[str, Json]:
    """What a decision in the browser records about itself. The time is the server's own."""
    context: dict[str, Json] = {"via": "browser"}
    if showings := _showings(actor, checkpoint_id):
        since = datetime.now(UTC) - showings[0].time
        context["seen_ms"] = max(0, int(since.total_seconds() * 1000))
    return context


def _showings(actor: Actor, checkpoint_id: str) -> list[Event]:
    return [each for each in log.read(stream_of(checkpoint_id)) if each.entry["actor"] == actor.id]
