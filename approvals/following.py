"""Feeds an index from the leaves of the sealed tree, which unlike ids never have gaps."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction
from django.db.models import F, Max, Min, OuterRef, Subquery

from approvals.models import Bookmark
from audit import sealer
from audit.errors import Refused
from audit.models import Entry, EntryQuerySet, Leaf, Unsealed

BATCH = 2000  # Leaves, while a page waits.
AT_LEISURE = 5  # Batches at once where nobody does, since each reading has its fixed cost.


@dataclass(frozen=True)
class Follower:
    bookmark: str
    types: Collection[str]
    # Takes entries with the `position` of their leaves, and returns what writes the rows.
    # That runs exactly once.
    prepare: Callable[[EntryQuerySet], Callable[[], object]]

    def follow(self, batches: int = AT_LEISURE) -> None:
        """Reads until the index covers all that is sealed now."""
        through = _sealed()
        while self.read_on(batches) < through:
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

    def read_on(self, batches: int = 1) -> int:
        """Returns how many leaves the index covers."""
        start = self._position()
        end = min(start + batches * BATCH, _sealed())
        if end <= start:
            return start
        store = self.prepare(_entries(self.types, (start, end - 1)))
        with transaction.atomic():
            # Of two readers of one batch, the database lets one move the bookmark.
            if Bookmark.objects.filter(name=self.bookmark, position=start).update(position=end):
                store()
        return end

    def _position(self) -> int:
        return Bookmark.objects.get_or_create(name=self.bookmark)[0].position


def _entries(types: Collection[str], span: tuple[int, int]) -> EntryQuerySet:
    """By their ids, which lie close together."""
    id = F("entry") + 0  # The sum keeps the planner from searching the index of every leaf.
    ids = Leaf.objects.filter(index__range=span).aggregate(
        first=Min(id, default=0), last=Max(id, default=0)
    )
    position = Subquery(Leaf.objects.filter(entry=OuterRef("id")).values("index"))
    own = Entry.objects.filter(id__range=(ids["first"], ids["last"])).sifted(*types)
    return own.annotate(position=position).filter(position__range=span)


def _sealed() -> int:
    last: int | None = Leaf.objects.aggregate(last=Max("index"))["last"]
    return 0 if last is None else last + 1
