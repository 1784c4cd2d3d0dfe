"""The list that stands beside a checkpoint: what is waiting, or what the reviewer has decided."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from approvals.inbox.aftermath import decided_by
from approvals.inbox.queue import Queue
from approvals.summaries import of_checkpoints
from approvals.teams import marks
from approvals.visibility import checkpoints_for
from audit.access import Actor


def listing(actor: Actor, query: Mapping[str, Any]) -> dict[str, Any]:
    """`place` is the query string that keeps this page of the list when a row is opened."""
    place = {name: query[name] for name in ("list", "after") if query.get(name)}
    shown = _decided(actor, place) if place.get("list") == "decided" else _waiting(actor, place)
    return shown | {"place": f"?{urlencode(place)}" if place else "", "later": "after" in place}


def _waiting(actor: Actor, place: Mapping[str, str]) -> dict[str, Any]:
    after = checkpoints_for(actor).filter(id=place["after"]).first() if "after" in place else None
    found, more = Queue(actor).page(after)
    labels = marks.of(found)
    rows = [(*each, labels.get(each.checkpoint.id, ())) for each in of_checkpoints(found)]
    return {"rows": rows, "next": found[-1].id if more else None}


def _decided(actor: Actor, place: Mapping[str, str]) -> dict[str, Any]:
    rows, page = decided_by(actor, place)
    return {"decided": True, "rows": rows, "next": page.next}
