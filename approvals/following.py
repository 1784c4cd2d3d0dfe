"""Feeds an index from the leaves of the sealed tree, which unlike ids never have gaps."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction
from django.db.models import F, OuterRef, Subquery

from approvals.models import Bookmark
from audit import database, sealer
from audit.errors import Refused
from audit.models import Entry, EntryQuerySet, Leaf, Unsealed
from audit.statements import marks

BATCH = 2000  # Leaves, while a page waits.
AT_LEISURE = 5  # Batches at once where nobody does, since each reading has its fixed cost.

PLACES = f"SELECT (SELECT position FROM approvals_bookmark WHERE name = ?), ({sealer.TREE_SIZE})"
IDS_OF_TYPES = f"""
    SELECT min(id + 0), max(id + 0) FROM audit_entry
    WHERE id {sealer.AMONG_THEIR_IDS} AND type || '' IN """


@dataclass(frozen=True)
class Follower:
    bookmark: str
    types: Collection[str]
    # Takes entries with the `position` of their leaves, and returns what writes the rows.
    # That runs exactly once.
    prepare: Callable[[EntryQuerySet], Callable[[], object]]

    def follow(self, batches: int = AT_LEISURE) -> None:
        """Reads until the index covers all that is sealed now."""
        through = self._places()[1]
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
        position, sealed = self._places()
        return sealed - position > (BATCH if by is None else by)

    def read_on(self, batches: int = 1) -> int:
        """Returns how many leaves the index covers."""
        start, sealed = self._places()
        end = min(start + batches * BATCH, sealed)
        if end <= start:
            return start
        entries = _entries(self.types, start, end)
        store = None if entries is None else self.prepare(entries)
        # Of two readers of one batch, the database lets one move the bookmark.
        unmoved = Bookmark.objects.filter(name=self.bookmark, position=start)
        with transaction.atomic():
            if unmoved.update(position=end) and store:
                store()
        return end

    def _places(self) -> tuple[int, int]:
        """How many leaves the index covers, and how many there are."""
        [(position, sealed)] = database.rows(PLACES, self.bookmark)
        if position is None:
            position = Bookmark.objects.get_or_create(name=self.bookmark)[0].position
        return position, sealed


def _entries(types: Collection[str], start: int, end: int) -> EntryQuerySet | None:
    [ids] = database.rows(IDS_OF_TYPES + marks(len(types)), start, end, start, end, *types)
    if None in ids:
        return None
    leaf = Leaf.objects.filter(entry=OuterRef("id")).alias(place=F("index") + 0)
    position = Subquery(leaf.filter(place__gte=start, place__lt=end).values("index"))
    own = Entry.objects.filter(id__range=ids).sifted(*types)
    return own.annotate(position=position).exclude(position=None)
