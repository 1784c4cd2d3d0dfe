"""The chosen events one by one, oldest first, with what a reader needs beside their entries."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache
from typing import NamedTuple

from django.db.models import Subquery
from django.db.models.functions import Substr
from django.utils.translation import gettext_noop

from audit.articles import paragraphs_of
from audit.export import BATCH, SHORT_BODY
from audit.jobs import Progress
from audit.models import Body, its_body
from audit.pages.conditions import outcome_of
from audit.pages.filters import LogFilter
from audit.pages.missing import Erasures
from audit.pages.names import names_of
from audit.types import TYPES

COLUMNS = ("time", "type", "actor", "root", "flow", "tool", "verdict", "stream", "seq", "line")


class Row(NamedTuple):
    time: datetime
    what: str
    who: str
    flow: str
    tool: str
    outcome: str
    articles: tuple[str, ...]
    root: str
    type: str
    stream: str
    seq: int
    state: str  # Of the body: stored, erased or missing.
    entry: str
    body: str | None


class Selection:
    def __init__(self, parameters: Mapping[str, str], progress: Progress) -> None:
        self.parameters, self.progress, self.count = parameters, progress, 0

    def __iter__(self) -> Iterator[Row]:
        entries = LogFilter(self.parameters).entries(exporting=True)
        total, erasures = entries.count(), Erasures()
        name_of = cache(lambda pseudonym: names_of([pseudonym])[pseudonym])
        start = Subquery(its_body().values(start=Substr("text", 1, SHORT_BODY)))
        # One query sees one state of the log, so no event that commits late is skipped.
        found = entries.order_by("time", "id").values_list(*COLUMNS, start).iterator(BATCH)
        for time, type, actor, root, flow, tool, verdict, stream, seq, line, body in found:
            if body and len(body) == SHORT_BODY:
                body = Body.objects.values_list("text", flat=True).get(stream=stream, seq=seq)
            state = "stored" if body else "erased" if erasures.of(stream, seq) else "missing"
            what = TYPES[type].words if type in TYPES else type
            readable = (what, name_of(actor), flow, tool, outcome_of(type, verdict))
            yield Row(
                time, *readable, paragraphs_of(type), root, type, stream, seq, state, line, body
            )
            self.count += 1
            self.progress(gettext_noop("Writing events"), self.count, max(total, self.count))
