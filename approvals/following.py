"""Feeds an index from the leaves of the sealed tree, which unlike ids never have gaps."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Max, OuterRef, Subquery

from approvals.models import Bookmark
from audit import sealer
from audit.errors import Refused
from audit.models import Entry, Leaf, Unsealed

BATCH = 2000  # Leaves.


@dataclass(frozen=True)
class Follower:
    bookmark: str
    types: Collection[str]
    # Takes each entry's leaf by its id, and returns what writes the rows. That runs exactly once.
    prepare: Callable[[dict[int, int]], Callable[[], object]]

    def follow(self) -> None:
        """Reads until the index covers all that is sealed now."""
        through = _sealed()
        while self.read_on() < through:
            pass

    def freshen(self) -> None:
        """For a page: takes in the last moments. Anything more is the scheduler's work."""
        if not Unsealed.objects.all()[BATCH:].exists():
            with suppress(Refused):  # Every page has a banner for a log that cannot be sealed.
                sealer.seal()
        self.read_on()

    def behind(self, by: int | None = None) -> bool:
        """Whether more than so many leaves, or else than one batch, are still to be read."""
        return _sealed() - self._position() > (BATCH if by is None else by)

    def read_on(self) -> int:
        """One batch. Returns how many leaves the index covers."""
        start = self._position()
        end = min(start + BATCH, _sealed())
        if end <= start:
            return start
        store = self.prepare(_leaves_of(self.types, start, end))
        with transaction.atomic():
            # Of two readers of one batch, the database lets one move the bookmark.
            if Bookmark.objects.filter(name=self.bookmark, position=start).update(position=end):
                store()
        return end

    def _position(self) -> int:
        return Bookmark.objects.get_or_create(name=self.bookmark)[0].position


def _leaves_of(types: Collection[str], start: int, end: int) -> dict[int, int]:
    """By the entry's id. With a join, the database would read every such entry in the log."""
    type = Subquery(Entry.objects.filter(id=OuterRef("entry_id")).values("type"))
    leaves = Leaf.objects.filter(index__gte=start, index__lt=end).alias(type=type)
    return dict(leaves.filter(type__in=types).values_list("entry_id", "index"))


def _sealed() -> int:
    last: int | None = Leaf.objects.aggregate(last=Max("index"))["last"]
    return 0 if last is None else last + 1
