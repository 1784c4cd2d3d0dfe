"""A reviewer's inbox in order: the highest risk first, then the nearest deadline.

The index keeps one ordered queue for each set of groups. An inbox merges the heads of those that
are the reviewer's, so neither a backlog nor other groups' work adds to its cost.
"""

from collections.abc import Sequence
from functools import cached_property

from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce, Concat
from django.utils import timezone

from approvals.models import Checkpoint
from approvals.visibility import inbox_for, sets_with
from approvals.words import stream_of
from audit.access import Actor
from audit.models import Entry
from audit.pages.paging import PAGE_SIZE

# What has no deadline holds up its run until someone answers, so it is due from the start.
_DUE = Coalesce("deadline", "opened")
_ORDER = ("-risk", _DUE, "id")


class Queue:
    def __init__(self, actor: Actor) -> None:
        self.actor = actor

    def page(self, after: Checkpoint | None = None) -> tuple[list[Checkpoint], bool]:
        """The rows, each saying whether the reviewer has `voted`, and whether more follow."""
        found = self._first(PAGE_SIZE + 1, inbox_for(self.actor), after)
        return found[:PAGE_SIZE], len(found) > PAGE_SIZE

    def following(self, decided: Checkpoint) -> Checkpoint | None:
        """The next one down the inbox that needs this reviewer and is unclaimed, or the first."""
        now = timezone.now()
        in_time = Q(deadline=None) | Q(deadline__gt=now)
        free = Q(claimed_until=None) | Q(claimed_until__lte=now) | Q(claimed_by=self.actor.id)
        rest = inbox_for(self.actor).filter(in_time, free, ~self._voted)
        return next(iter(self._first(1, rest, decided) or self._first(1, rest, None)), None)

    def still_waiting(self, ids: Sequence[str]) -> list[str]:
        return list(inbox_for(self.actor).filter(id__in=ids).values_list("id", flat=True))

    @cached_property
    def _queues(self) -> list[str]:
        return sets_with(self.actor, "c.status = 'pending' AND c.closed IS NULL")

    @property
    def _voted(self) -> Exists:
        votes = Entry.objects.filter(
            stream=Concat(Value(stream_of("")), OuterRef("run_id")),
            seq__gt=OuterRef("seq"),
            type="checkpoint.voted",
            actor=self.actor.id,
            line__contains=OuterRef("id"),
        )
        return Exists(votes)

    def _first(
        self, count: int, rows: QuerySet[Checkpoint], after: Checkpoint | None
    ) -> list[Checkpoint]:
        ordered = rows.filter(closed=None).alias(due=_DUE).order_by(*_ORDER).values("id")
        # SQLite takes no LIMIT directly inside a UNION.
        heads = [
            Checkpoint.objects.filter(id__in=ordered.filter(part, groups=name)[:count]).values("id")
            for name in self._queues
            for part in _beyond(after)
        ]
        if not heads:
            return []
        merged = Checkpoint.objects.filter(id__in=heads[0].union(*heads[1:], all=True))
        merged = merged.select_related("run").annotate(voted=self._voted)
        return list(merged.order_by(*_ORDER)[:count])


def _beyond(row: Checkpoint | None) -> list[Q]:
    """What comes after this row, in parts that are each one range of the index."""
    if row is None:
        return [Q()]
    due = row.deadline or row.opened
    later = Q(due__gte=due) & (Q(due__gt=due) | Q(id__gt=row.id))
    return [Q(risk=row.risk) & later, Q(risk__lt=row.risk)]
