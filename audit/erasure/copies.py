"""Other streams that may repeat what a subject's run holds."""

from collections.abc import Iterable

from django.db.models import Q

from audit.erasure import holds
from audit.erasure.deferrals import linked
from audit.erasure.survey import erasable
from audit.models import Hold


def of(stream: str, key: str) -> dict[str, str]:
    """Each with the key to erase it by. An undo has tags; what people wrote goes whole."""
    found = dict.fromkeys(notes_on(stream), "")
    if key:
        found |= dict.fromkeys(of_subject(key), "")
        found |= dict.fromkeys(linked(stream, "undo.requested", "undo"), key)
    return found


def case_of(stream: str) -> str:
    """The stream of the regression case that may have been made from this run."""
    return f"case/{stream.removeprefix('run/')}"


def notes_on(stream: str) -> list[str]:
    """The holds that were on it, and the incidents that placed them."""
    held = Hold.objects.filter(Q(target=stream) | Q(source=stream), released=True)
    pairs = held.values_list("hold", "source")
    return _with_content(
        name for hold_id, source in pairs for name in (holds.stream_of(hold_id), source) if name
    )


def of_subject(key: str) -> list[str]:
    """The holds on the subject. One that is in force is erased once it is released."""
    ids = Hold.objects.filter(target=holds.SUBJECT + key).values_list("hold", flat=True)
    return _with_content(map(holds.stream_of, ids))


def _with_content(streams: Iterable[str]) -> list[str]:
    return [stream for stream in sorted({*streams}) if erasable(stream).exists()]
