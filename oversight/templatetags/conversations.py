from django import template

from audit.events import Event
from audit.models import Entry

register = template.Library()

LOOK_BACK = 20  # Notes.


@register.simple_tag
def last_prompt(started: Event, before: Event | str) -> str:
    """`before` is a checkpoint's event, or empty for the conversation's end."""
    notes = Entry.objects.filter(stream=started.entry["stream"], type="conversation.noted")
    if isinstance(before, Event):
        notes = notes.filter(seq__lt=before.entry["seq"])
    bodies = (each.event().body for each in notes.with_bodies().order_by("-seq")[:LOOK_BACK])
    return next((str(body["text"]) for body in bodies if body.get("note") == "prompt"), "")
