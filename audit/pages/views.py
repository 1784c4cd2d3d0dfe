from collections.abc import Iterable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from audit import log
from audit.access import Actor, role_required
from audit.articles import PARAGRAPHS, articles_of, paragraphs_of
from audit.errors import NotFound
from audit.events import entry_hash
from audit.exports.formats import labels
from audit.models import Entry, Leaf
from audit.pages.conditions import outcome_of
from audit.pages.filters import INCOMPLETE, describe, suggestions
from audit.pages.missing import erased_in
from audit.pages.names import names_of
from audit.pages.search import LogSearch
from audit.pages.stretches import search
from audit.reading import READERS, note_read

# The fields of an entry that have a place of their own on its page. The others are listed.
PLACED = {"v", "type", "stream", "seq", "time", "actor", "verdict", "prev", "body"}


@role_required(*READERS)
@require_http_methods(["GET", "HEAD", "POST"])
def events(request: HttpRequest, actor: Actor) -> HttpResponse:
    """The list shows entries and no content, so reading it is not logged."""
    posted = request.method == "POST"
    form = LogSearch(request.POST if posted else request.GET)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        if posted:
            return redirect(f"{request.path}?{urlencode(form.address())}".rstrip("?"))
        page, context["searched_to"] = search(form, request.GET)
        parameters = form.parameters()
        context |= {"page": page, "rows": _described(page.items), "parameters": parameters}
        context |= {"chosen": describe(parameters), "incomplete": _(INCOMPLETE)}
    context |= {"suggestions": suggestions(), "formats": labels()}
    return render(request, "audit/log.html", context, status=422 if form.errors else 200)


@role_required(*READERS)
@require_safe
@never_cache
def event(request: HttpRequest, actor: Actor, stream: str, seq: int) -> HttpResponse:
    entry = Entry.objects.with_bodies().filter(stream=stream, seq=seq).first()
    if entry is None:
        raise NotFound(
            _("The log has no event %(seq)s in the stream %(stream)s.")
            % {"seq": seq, "stream": stream}
        )
    note_read(actor, "event", stream=stream, seq=seq)
    shown = entry.event()
    context = {
        **_described([entry])[0],
        "event": shown,
        "erasure": erased_in(stream).get(seq) if shown.erased else None,
        "evidence": {each: _(PARAGRAPHS[each]) for each in paragraphs_of(entry.type)},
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
    users = [key for kind, _slash, key in streams.values() if kind in ("user", "readings")]
    names = names_of([*users, *(entry.actor for entry in streams)])
    return [
        {
            "entry": entry,
            "actor": names[entry.actor],
            "outcome": outcome_of(entry.type, entry.verdict),
            "paragraphs": paragraphs_of(entry.type),
            "articles": articles_of(entry.type),
            "kind": kind,
            "key": names.get(key, key),
        }
        for entry, (kind, _slash, key) in streams.items()
    ]
