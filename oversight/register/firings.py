"""Counts by day how often each control fired, so that no page has to read the log.

Every control is counted, linked or not: a new link shows its history at once.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from datetime import date
from functools import partial
from typing import NamedTuple

from django.db.models import Case, F, Max, Q, Sum, Value, When
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from approvals.attention.rules import Keys
from approvals.attention.votes import entered_in, flows_around
from approvals.following import Follower
from approvals.policy.verdicts import DEFAULT
from approvals.words import Kind
from audit.events import Event
from audit.models import EntryQuerySet
from oversight.register.models import Firing

VERDICTS = ("step.refused", "checkpoint.opened", "guard.ruled")
INTENTS = ("tool.intent", "model.intent")
UNEVENTFUL = ("model.intent", "model.answered", "tool.result")  # Unless a guard has had a say.
TYPES = (*VERDICTS, *UNEVENTFUL, "tool.intent", "model.error")
# Nearly all calls pass untouched, and their bodies need not leave the database.
_REWRITTEN_OR_REDACTED = GreaterThan(StrIndex("body", Value('"did":"re')), 0)
_TELLING = Q(type__in=(*VERDICTS, "model.error")) | Q(_REWRITTEN_OR_REDACTED)


class Fired(NamedTuple):
    times: int = 0
    last: date | None = None


def fired(
    flows: Collection[str], since: date = date.min, until: date = date.max
) -> dict[tuple[str, str], Fired]:
    """By flow and control. A flow's count includes the flows nested in it."""
    days = Firing.objects.filter(flow__in=flows, day__range=(since, until))
    sums = days.values_list("flow", "control").annotate(Sum("count"), Max("day"))
    return {(flow, control): Fired(times, last) for flow, control, times, last in sums}


def _prepare(entries: EntryQuerySet) -> Callable[[], None]:
    rows = entries.with_bodies().annotate(told=Case(When(_TELLING, then="body")))
    keys, found = Keys(), []
    eventful = rows.filter(~Q(type__in=UNEVENTFUL) | Q(_REWRITTEN_OR_REDACTED))
    for line, body in eventful.values_list("line", "told").iterator(500):
        each = Event.parse(line, body)
        if "drill" not in each.entry and "step" in each.entry:
            found += [(each.entry, each.time.date(), key) for key in {*_controls(each, keys)}]
    entered = entered_in({entry["stream"] for entry, *_ in found if entry["step"].count(".") > 1})
    counts = Counter(
        (flow, key, day) for entry, day, key in found for flow in flows_around(entry, entered)
    )
    return partial(_add, counts)


def _add(counts: Counter[tuple[str, str, date]]) -> None:
    """The bookmark's lock keeps other writers out."""
    for (flow, control, day), count in counts.items():
        place = {"flow": flow, "control": control, "day": day}
        if not Firing.objects.filter(**place).update(count=F("count") + count):
            Firing.objects.create(**place, count=count)


def _controls(event: Event, keys: Keys) -> Iterator[str]:
    entry, body = event.entry, event.body
    if event.type in VERDICTS:
        # An entry names the first ground only, which is all that an erasure leaves.
        grounds = {entry.get("rule", ""), *(each["rule"] for each in body.get("why", ()))}
        yield from filter(None, (_behind(ground, event, keys) for ground in grounds))
    if event.type == "checkpoint.opened" and entry["kind"] in (Kind.RESULT, Kind.QUESTION):
        yield from [] if "audience" in entry else [f"{entry['kind']}:{entry['flow']}"]
    if event.type == "model.error" and body.get("cause") == "invalid":
        yield f"answers:{entry['flow']}"
    # A rewrite is noted again with each checkpoint and each further attempt.
    first = "retry" not in entry and (event.type == "tool.intent" or "data" in body)
    if event.type == "tool.intent" and first:
        yield f"calls:{entry.get('tool')}"
    if "guards" in body:
        counted = "rewrite" if event.type in INTENTS and first else "redact"
        yield from (f"guard:{note['name']}" for note in body["guards"] if note["did"] == counted)


def _behind(ground: str, event: Event, keys: Keys) -> str:
    entry = event.entry
    if ground.startswith("guard:"):
        return ground
    if ground in ("plan", "plan_first"):
        return f"plan:{entry['flow']}"
    if ground == "dial":
        return "dial"
    if ground == DEFAULT:
        return f"default:{entry.get('tool')}"
    key = ":" in ground and keys.of(ground, entry["versions"]["policy"], "")
    return f"rule:{key}" if key else ""


follower = Follower("register", TYPES, _prepare)
