"""Finding runs by the words of their title and references.

The index holds keyed hashes and no words. It follows the sealed log, whose order has no gaps, so
it costs a run's own commits nothing and also reaches the runs that came before it.
"""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.utils.translation import gettext as _

from approvals.following import AT_LEISURE, Follower
from approvals.models import Run, RunWord
from approvals.visibility import FEW
from approvals.words import stream_of
from audit.erasure import lock
from audit.errors import Invalid
from audit.events import Event
from audit.key_files import keyed_hash
from audit.models import EntryQuerySet
from audit.subjects import folded

MAX_TEXT = 600
MAX_WORDS = 12  # In one search.
MAX_INDEXED = 500  # Different words of one run.
ROUND = 2.0  # Seconds.


def words_in(*texts: str) -> list[str]:
    """Letters and digits stand apart, so that "INV-4711" and "inv4711" are found by "4711"."""
    found = (word for text in texts for word in re.findall(r"[^\W\d_]+|\d+", folded(text)))
    return list(dict.fromkeys(found))


def checked_words(text: str) -> list[str]:
    if len(text) > MAX_TEXT or not 1 <= len(words := words_in(text)) <= MAX_WORDS:
        cause = _("Search for 1 to %(words)s words or numbers, in at most %(length)s characters.")
        raise Invalid(cause % {"words": MAX_WORDS, "length": MAX_TEXT})
    return words


def matching(runs: QuerySet[Run], text: str) -> QuerySet[Run]:
    """Those of `runs` that have every word of the text."""
    having = [RunWord.objects.filter(word=_hash(word)) for word in checked_words(text)]
    for rows in having:
        runs = runs.filter(Exists(rows.filter(run=OuterRef("id"))))
    for rows in having:
        if len(ids := list(rows.values_list("run", flat=True)[:FEW])) < FEW:
            return runs.filter(id__in=ids)
    return runs


def follow_log() -> None:
    """The scheduler's duty."""
    until, follower = time.monotonic() + ROUND, Follower("search", ["run.named"], _prepare)
    while follower.behind(by=0) and time.monotonic() < until:
        # No erasure comes between reading a title and storing its words.
        with lock.exporting():
            follower.read_on(AT_LEISURE)


def forget(streams: Sequence[str], **details: Any) -> None:
    RunWord.objects.filter(run__in=_run_ids(streams)).delete()


def _prepare(entries: EntryQuerySet) -> Callable[[], None]:
    latest = {entry.stream: entry.event() for entry in entries.with_bodies().order_by("seq")}
    rows = [
        RunWord(word=word, run=run_id)
        for run_id, named in zip(_run_ids(latest), latest.values(), strict=True)
        for word in _hashes(named)
    ]

    def store() -> None:
        if latest:
            forget([*latest])
            RunWord.objects.bulk_create(rows)

    return store


def _hashes(named: Event) -> set[int]:
    words = words_in(named.body.get("title", ""), *named.body.get("references", ()))
    return set(map(_hash, words[:MAX_INDEXED]))


def _hash(word: str) -> int:
    return int(keyed_hash("search", word)[:15], 16)


def _run_ids(streams: Iterable[str]) -> list[str]:
    return [name.removeprefix(stream_of("")) for name in streams]
