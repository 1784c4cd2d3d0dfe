"""What a reviewer is told once a drill is over, and not before."""

from typing import Any

from django.urls import reverse

from approvals.models import Checkpoint, Run
from audit import log
from audit.events import Event


def stream_about(run_id: str) -> str:
    """Apart from the run's own stream, which its reviewers can read."""
    return f"drill/{run_id}"


def explanation(checkpoint: Checkpoint) -> str | None:
    """Why it should have been refused, if it was a drill and is settled by now."""
    if not checkpoint.run.drill or _waiting(checkpoint.run):
        return None
    return str(log.read(stream_about(checkpoint.run_id), last=1)[0].body.get("explanation", ""))


def url_after(checkpoint: Checkpoint) -> str:
    """Where to go after a decision. Empty unless it settled a drill."""
    return "" if explanation(checkpoint) is None else reverse("drill", args=[checkpoint.id])


def _waiting(run: Run) -> bool:
    return run.checkpoints.filter(closed=None).exists()


def entry_shown(run: Run, event: Event) -> dict[str, Any]:
    """On a run's own pages, a drill that is waiting does not show its mark."""
    if run.drill and _waiting(run):
        return {name: value for name, value in event.entry.items() if name != "drill"}
    return event.entry
