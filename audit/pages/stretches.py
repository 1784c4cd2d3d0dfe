"""How far back one page of the log searches.

Two filters that are both common may seldom meet. A page therefore looks through a stretch of the
rarer one's events, and says where it stopped. No index finds the whole runs of a common flow, so
alone it is looked for in a stretch of all events.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, cast

from django.db.models import Q

from audit.models import Entry
from audit.pages.conditions import is_rare
from audit.pages.filters import LogFilter
from audit.pages.paging import SEPARATOR, Page, page_of, values_of

FIRST, FURTHER = 5000, 500_000  # Events, without and with a request to search further.
FLOW_COST = 10  # To tell whether a flow took part in a scattered event, its run is read too.
DAYS = ("since", "until")


def search(form: LogFilter, query: Mapping[str, Any]) -> tuple[Page[Entry], datetime | None]:
    """A page, and the time at which the search stopped if that was before the page was full."""
    rows, order = form.entries().defer("line"), form.newest_first()
    if (start := _start(form, query)) is None:
        return page_of(rows, order, query), None
    page = page_of(rows.filter(time__gte=start), order, query)
    if page.next:
        return page, None
    return replace(page, further=f"{start}{SEPARATOR}0"), start


def _start(form: LogFilter, query: Mapping[str, Any]) -> datetime | None:
    chosen = form.conditions()
    within = Entry.objects.filter(*(chosen.pop(name) for name in DAYS if name in chosen))
    by_flow = chosen.pop("flow", None)
    if chosen.keys() & {"stream", "subject"}:
        return None
    if is_rare(form.cleaned_data["flow"]) if by_flow else len(chosen) < 2:
        return None
    if before := query.get("before"):  # Going back, over ground that the reader has covered.
        return cast(datetime, values_of(Entry, form.newest_first(), before)[0])
    if after := query.get("after"):
        within = within.filter(time__lt=values_of(Entry, form.newest_first(), after)[0])
    most = (FURTHER if query.get("further") else FIRST) // (FLOW_COST if by_flow and chosen else 1)
    times = within.order_by("-time").values_list("time", flat=True)
    starts = [times.filter(condition)[most:].first() for condition in chosen.values() or [Q()]]
    return min(filter(None, starts)) if all(starts) else None
