"""Short labels for the rows of a list of checkpoints."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from approvals.models import Checkpoint
from audit.pages.names import names_of


def of(checkpoints: Iterable[Checkpoint]) -> dict[str, list[str]]:
    """By checkpoint, in one query at most."""
    rows = list(checkpoints)
    names = names_of(row.claimant for row in rows if row.claimant)
    return {row.id: [] if row.closed else _labels(row, names) for row in rows}


def _labels(row: Checkpoint, names: dict[str, str]) -> list[str]:
    labels = []
    if row.claimant:
        labels.append(_("Claimed by %(name)s") % {"name": names[row.claimant]})
    if row.escalated:
        labels.append(_("Escalated"))
    if row.unfillable:
        labels.append(_("Too few reviewers"))
    return labels
