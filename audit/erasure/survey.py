"""Whose each event of a stream is, and so what goes when one subject is erased."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

from django.db.models import Exists, OuterRef

from audit.events import Event
from audit.models import Entry, EntryQuerySet, Subject, its_body
from audit.proof.entries import ERASURE
from audit.subjects import MAX_NAME, WHOLE_RUN, covering, subject_key

# Named one by one, so that a new field cannot bring a reviewer's name into an access request.
CONTENT = (
    *("input", "title", "references", "result", "error", "reason", "comment"),
    *("arguments", "proposed", "preview", "plan", "instruction", "data", "value", "reply"),
    *("question", "before", "objection", "goal"),
)


class Tags:
    """One stream's subjects, by their keys."""

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._by_step: dict[str, set[str]] = {}
        for key, step in Subject.objects.filter(stream=stream).values_list("key", "step"):
            self._by_step.setdefault(step, set()).add(key)
        self.whole = self._by_step.get(WHOLE_RUN, set())
        self.everyone = {key for keys in self._by_step.values() for key in keys}
        self._key_of = cache(subject_key)

    def of(self, event: Event) -> set[str]:
        """Whose step it is. Nobody's, if it may quote other steps."""
        entry = event.entry
        step = entry.get("step", "")
        # A write outside the plan shows all of it, and a refusal may repeat another step's reason.
        quotes_plan = "tool" in entry and "plan" in (entry.get("kind"), entry.get("rule"))
        # A guard that asks a model is given the run's earlier calls.
        if quotes_plan or ("~" in step and not event.type.startswith("guard.")):
            return set()
        return self.of_step(step)

    def of_step(self, step: str) -> set[str]:
        return {key for tag in covering(step) for key in self._by_step.get(tag, ())}

    @cached_property
    def _agents(self) -> set[str]:
        started = Entry.objects.filter(stream=self._stream, type="agent.started")
        return {Event.parse(entry.line, None).entry["step"] for entry in started}

    def unit_of(self, step: str) -> str:
        """What stays or goes as one. Any turn of an agent may repeat what an earlier one heard."""
        return next((key for key in covering(step) if key in self._agents), step)

    def named_in(self, event: Event) -> set[str]:
        """Those whose name is a value in the event's content."""
        return {
            self._key_of(text) for text in _texts([*content_of(event).values()])
        } & self.everyone


def content_of(event: Event) -> dict[str, Any]:
    """What flows, tools, models and people put into the body, without our own bookkeeping."""
    return {name: event.body[name] for name in CONTENT if name in event.body}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str | int) and len(str(value)) <= MAX_NAME:
        yield str(value)


def erasable(stream: str | OuterRef) -> EntryQuerySet:
    """The entries that still have a body which may go."""
    stored = Entry.objects.filter(Exists(its_body()), stream=stream)
    return stored.exclude(type=ERASURE).order_by("seq")


def events_in(stream: str) -> Iterator[Event]:
    return (entry.event() for entry in erasable(stream).with_bodies().iterator(100))


def what_goes(stream: str, key: str) -> list[int]:
    """Sequence numbers. Without a key, all of them.

    What belongs to no step, such as the input and the result, may be about anyone, and so may an
    untagged step. Only a step that is tagged with others, and does not name this subject, stays.
    """
    tags = Tags(stream)
    if not key or key in tags.whole:
        return list(erasable(stream).values_list("seq", flat=True))
    if key not in tags.everyone:
        return []
    going: list[int] = []
    others: dict[str, list[int]] = {}
    naming: set[str] = set()
    for event in events_in(stream):
        owners = tags.of(event)
        if key in owners or not owners:
            going.append(event.entry["seq"])
            continue
        unit = tags.unit_of(event.entry["step"])
        others.setdefault(unit, []).append(event.entry["seq"])
        if key in tags.named_in(event):
            naming.add(unit)
    return sorted([*going, *(seq for step in naming for seq in others[step])])
