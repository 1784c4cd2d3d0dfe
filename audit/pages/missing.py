"""Why a body is not there. Only an erasure event that names it excuses it."""

from functools import lru_cache

from audit.models import Entry
from audit.proof.entries import ERASURE

STREAMS_KEPT = 256  # So many may take turns, as concurrent runs do, before one is read again.


class Erasures:
    """For a pass over many events."""

    def __init__(self) -> None:
        self._erased_in = lru_cache(STREAMS_KEPT)(erased_in)

    def of(self, stream: str, seq: int) -> tuple[str, int] | None:
        """Where the erasure is that names this body."""
        erasure = self._erased_in(stream).get(seq)
        return (stream, erasure) if erasure else None


def erased_in(stream: str) -> dict[int, int]:
    """For each erased body of a stream, the number of the erasure, which is in the same stream."""
    # Ordered, so that the stream's index is used and not that of every erasure.
    erasures = Entry.objects.filter(stream=stream, type=ERASURE).order_by("seq").with_bodies()
    return {
        seq: erasure.seq
        for erasure in erasures
        for seq in erasure.event().body.get("erased", {}).get(stream, ())
    }
