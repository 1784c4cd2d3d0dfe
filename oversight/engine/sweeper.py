"""Does what only the passing of time calls for."""

from datetime import UTC, datetime, timedelta

from approvals import control, sql
from approvals.checkpoints.decisions import expire
from approvals.models import Tally
from audit import database

BATCH = 500


def expire_overdue() -> None:
    for (checkpoint_id,) in database.rows(sql.OVERDUE_CHECKPOINTS, datetime.now(UTC), BATCH):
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
    return bool(database.rows(sql.ANY_RUN_DUE, datetime.now(UTC)))
