from collections.abc import Iterable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from audit import log
from audit.access import Actor, Role, role_required
from audit.errors import NotFound
from audit.events import entry_hash
from audit.models import Entry, Leaf
from audit.pages.filters import LogFilter, suggestions
from audit.pages.names import names_of
from audit.pages.paging import page_of

# The fields of an entry that have a place of their own on its page. The others are listed.
PLACED = {"v", "type", "stream", "seq", "time", "actor", "verdict", "prev", "body"}


@role_required(Role.COMPLIANCE, Role.ADMIN)
@require_safe
def events(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = LogFilter(request.GET)
    context: dict[str, Any] = {"form": form, "suggestions": suggestions()}
    if form.is_valid():
        page = page_of(form.entries().defer("line"), form.newest_first(), request.GET)
        context |= {"page": page, "rows": _described(page.items)}
    return render(request, "audit/log.html", context, status=422 if form.errors else 200)


@role_required(Role.COMPLIANCE, Role.ADMIN)
@require_safe
def event(request: HttpRequest, actor: Actor, stream: str, seq: int) -> HttpResponse:
    entry = Entry.objects.with_bodies().filter(stream=stream, seq=seq).first()
    if entry is None:
        raise NotFound(f"The log has no event {seq} in the stream {stream}.")
    shown = entry.event()
    context = {
        **_described([entry])[0],
        "event": shown,
        "details": [field for field in shown.entry.items() if field[0] not in PLACED],
        "hash": entry_hash(entry.line.encode()),
        "leaf": Leaf.objects.filter(entry=entry).first(),
        "last_seq": log.head_of(stream).seq,
        "run_id": stream.removeprefix("run/") if stream.startswith("run/") else None,
    }
    return render(request, "audit/event.html", context)


def _described(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """Each entry with the names of its actor and of its stream."""
    streams = {entry: entry.stream.partition("/") for entry in entries}
    users = [key for kind, _, key in streams.values() if kind == "user"]
    names = names_of([*users, *(entry.actor for entry in streams)])
    return [
        {"entry": entry, "actor": names[entry.actor], "kind": kind, "key": names.get(key, key)}
        for entry, (kind, _, key) in streams.items()
    ]
