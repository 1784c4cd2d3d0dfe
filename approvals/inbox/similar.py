"""How people decided the latest requests like this one."""

from collections import Counter
from typing import NamedTuple

from approvals.checkpoints import requests
from approvals.models import Checkpoint
from approvals.summaries import CheckpointSummary, of_checkpoints
from approvals.visibility import checkpoints_for
from audit.access import Actor
from audit.events import Event
from audit.models import Entry

LOOKED_AT = 200  # Settled ones, so that the cost is bounded however few of them count.
COUNTED = 20
LISTED = 3


class Case(NamedTuple):
    summary: CheckpointSummary
    decided: Event

    @property
    def outcome(self) -> str:
        return "edited" if self.decided.entry.get("edited") else self.summary.checkpoint.status


class Similar(NamedTuple):
    total: int
    counts: list[tuple[str, int]]  # By outcome, the most frequent first.
    cases: list[Case]


def similar_to(actor: Actor, checkpoint: Checkpoint, opened: Event) -> Similar:
    """The same flow, tool and kind, put to the same groups."""
    # The row's own groups widen when it is escalated.
    groups = requests.marked_groups(opened.body.get("needs", {}))
    alike = Checkpoint.objects.filter(
        flow=checkpoint.flow,
        tool=checkpoint.tool,
        kind=checkpoint.kind,
        groups=groups,
        closed__isnull=False,
    )
    latest = alike.exclude(id=checkpoint.id).order_by("-closed").values("id")[:LOOKED_AT]
    visible = checkpoints_for(actor).filter(id__in=latest, run__drill=False)
    by_people = visible.exclude(status__in=["expired", "withdrawn"]).select_related("run")
    rows = list(by_people.order_by("-closed")[:COUNTED])
    decisions = _decisions(rows)
    cases = [
        Case(each, decisions[each.checkpoint.id])
        for each in of_checkpoints(rows)
        if each.checkpoint.id in decisions
    ]
    counts = Counter(case.outcome for case in cases).most_common()
    # A string of approvals invites one more, so the exceptions are listed first.
    telling = sorted(cases, key=lambda case: case.outcome == "approved")
    return Similar(len(cases), counts, [c for c in telling if not c.decided.erased][:LISTED])


def _decisions(rows: list[Checkpoint]) -> dict[str, Event]:
    # A row is closed at the very time of its event, and the log has an index on that.
    times = [row.closed for row in rows if row.closed]
    found = Entry.objects.filter(type="checkpoint.decided", time__in=times)
    events = (entry.event() for entry in found.with_bodies())
    return {event.entry["checkpoint"]: event for event in events}
