"""How a run and its undos point to each other."""

from typing import NamedTuple

from approvals.models import Run
from approvals.visibility import runs_for
from audit.access import Actor
from audit.events import Event
from audit.models import Entry
from oversight.undo.flow import UNDO


class Link(NamedTuple):
    run: Run
    visible: bool  # Whether the viewer may open it.


def links_of(actor: Actor, run: Run) -> list[Link]:
    """For an undo, the run that it undoes. For any other run, its undos, oldest first."""
    type, field = ("run.started", "undoes") if run.flow == UNDO else ("undo.requested", "undo")
    lines = Entry.objects.filter(stream=run.stream, type=type).values_list("line", flat=True)
    ids = [Event.parse(line, None).entry[field] for line in lines]
    visible = runs_for(actor).in_bulk(ids)
    return [
        Link(each, each.id in visible) for each in Run.objects.filter(id__in=ids).order_by("id")
    ]
