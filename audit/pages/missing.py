"""Why a body is not there. As for the verifier, only an erasure event that names it excuses it."""

from functools import cached_property, lru_cache

from audit import log
from audit.models import Entry
from audit.proof.verify import ERASURE

Place = tuple[str, int]


class Erasures:
    """Reads the erasure events when first asked, and keeps only which streams each one names."""

    def __init__(self) -> None:
        self._named = lru_cache(maxsize=64)(_named_by)

    def of(self, stream: str, seq: int) -> Place | None:
        """Where the erasure event is that names this body."""
        places = self._by_stream.get(stream, ())
        return next((place for place in places if seq in self._named(place)[stream]), None)

    @cached_property
    def _by_stream(self) -> dict[str, list[Place]]:
        found: dict[str, list[Place]] = {}
        for erasure in Entry.objects.filter(type=ERASURE).with_bodies().iterator(20):
            for stream in erasure.event().body.get("erased", ()):
                found.setdefault(stream, []).append((erasure.stream, erasure.seq))
        return found


def _named_by(place: Place) -> dict[str, list[int]]:
    stream, seq = place
    named: dict[str, list[int]] = log.read(stream, seq, seq)[0].body["erased"]
    return named
