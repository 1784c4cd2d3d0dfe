"""What a reviewer is told once a drill is over, and not before."""

from typing import Any

from django.urls import reverse

from approvals.models import Checkpoint, Run
from audit import log
from audit.events import Event


def stream_about(run_id: str) -> str:
    """Apart from the run's own stream, which its reviewers can read."""
    return f"drill/{run_id}"


def planting(checkpoint_id: str) -> Event | None:
    """The `drill.planted` event, if this checkpoint was a drill and is settled."""
    over = Checkpoint.objects.filter(id=checkpoint_id, run__drill=True, closed__isnull=False)
    run_id = over.values_list("run_id", flat=True).first()
    return log.read(stream_about(run_id), last=1)[0] if run_id else None


def url_after(checkpoint: Checkpoint) -> str:
    """Where to go after a decision. Empty unless it settled a drill."""
    told = checkpoint.run.drill and planting(checkpoint.id)
    return reverse("drill", args=[checkpoint.id]) if told else ""


def entry_shown(run: Run, event: Event) -> dict[str, Any]:
    """On a run's own pages, a drill that is waiting does not show its mark."""
    if run.drill and run.checkpoints.filter(closed=None).exists():
        return {name: value for name, value in event.entry.items() if name != "drill"}
    return event.entry
