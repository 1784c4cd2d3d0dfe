"""Finds one subject's notes in the log."""

from functools import cache
from itertools import islice

from audit import log
from audit.models import Entry, Outstanding, Subject
from audit.subjects import WHOLE_RUN, folded, subject_key


def latest(subject: str, tool: str, most: int) -> list[str]:
    @cache
    def started_for_subject(stream: str) -> bool:
        # A run that was started for someone else may have tagged this subject later.
        subjects = log.read(stream, last=1)[0].body.get("subjects", [])
        return [*map(folded, subjects)] == [folded(subject)]

    tagged = Subject.objects.filter(key=subject_key(subject), step=WHOLE_RUN).values("stream")
    # Reading these would copy them into a run that the erasure does not cover.
    to_be_erased = Outstanding.objects.exclude(erasure="").values("stream")
    results = (
        Entry.objects.filter(stream__in=tagged, tool=tool, type="tool.result")
        .exclude(stream__in=to_be_erased)
        .order_by("-time", "-seq")
    )
    found = results.with_bodies().iterator(100)
    texts = (each.event().body.get("result") for each in found if started_for_subject(each.stream))
    return [*islice(filter(None, texts), most)][::-1]
