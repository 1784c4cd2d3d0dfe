"""Does what only the passing of time calls for."""

from datetime import UTC, datetime, timedelta

from approvals import control
from approvals.checkpoints.decisions import expire
from approvals.models import Checkpoint, Run, Tally

BATCH = 500


def expire_overdue() -> None:
    overdue = Checkpoint.objects.filter(closed=None, deadline__lte=datetime.now(UTC))
    for checkpoint_id in overdue.values_list("id", flat=True)[:BATCH]:
        expire(checkpoint_id)


def prune_tallies() -> None:
    """Amounts that no limit can still count are not kept."""
    rules = (rule for layer in control.current().policy.layers for rule in layer.rules)
    # A window may have been lengthened since a call was counted.
    longest = max((r.within for r in rules if isinstance(r.within, timedelta)), default=timedelta())
    margin = datetime.now(UTC) - timedelta(hours=1)
    Tally.objects.filter(expires__lt=margin, time__lt=margin - longest).delete()


def work_is_due() -> bool:
    """A wake-up was lost, a backoff is over, or a worker's lease has run out."""
    return Run.objects.filter(due__lte=datetime.now(UTC)).exists()
