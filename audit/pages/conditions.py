"""What each filter asks of an entry, in a way that an index can answer."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from typing import Any

import orjson
from django.db.models import Exists, OuterRef, Q, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import Exact
from django.utils import timezone

from audit.articles import types_for
from audit.events import SYSTEM
from audit.models import OF_CHECKPOINTS, Entry, KindOf
from audit.subjects import entries_of

VERDICTS = (
    "allow",
    "ask",
    "deny",
    "approve",
    "reject",
    "expired",
    "happened",
    "not_happened",
    "answer",
    "send_back",
)
ENDINGS = ("completed", "rejected", "denied", "expired", "stopped", "failed", "blocked")
KINDS = ("plan", "action", "result", "question", "in_doubt")
CONTROL = "control"
RARE = 2000  # Entries. So few are sorted faster than they are found in the order of time.


def outcome_of(type: str, verdict: str) -> str:
    """How a run ended, or else the verdict."""
    ending = type.removeprefix("run.")
    return ending if ending in ENDINGS else verdict


def _moment(day: date, moment: time) -> datetime:
    return timezone.make_aware(datetime.combine(day, moment))


def _filled(column: str, value: str) -> Q:
    # SQLite uses a partial index only for a query that repeats the index's condition.
    return Q((column, value), (f"{column}__gt", ""))


def _actor(pseudonym: str) -> Q:
    return Q(actor=pseudonym) & (Q() if pseudonym == SYSTEM else ~Q(actor=SYSTEM))


def _outcome(outcome: str) -> Q:
    decided = _filled("verdict", outcome) if outcome in VERDICTS else Q()
    return decided | (Q(type=f"run.{outcome}") if outcome in ENDINGS else Q())


def _kind(kind: str) -> Q:
    return OF_CHECKPOINTS & Q(Exact(KindOf("line"), kind[: KindOf.LETTERS]))


def is_rare(flows: Sequence[str]) -> bool:
    return not Entry.objects.filter(flow__in=flows).order_by("flow", "time")[RARE:].exists()


def _flows(names: Sequence[str]) -> Q:
    """Whole runs in which a flow took part, and the dials, halts and freezes that cover it.

    A nested flow's own events lack the request that led to it and the way the run ended.
    """
    if is_rare(names):
        own = Entry.objects.filter(flow__in=names).values_list("stream", flat=True)
        streams = Q(stream__in={CONTROL, *own})
    else:
        # The cast keeps SQLite from searching the flow's index anew for each entry.
        same_run = Entry.objects.filter(stream=OuterRef("stream"))
        nested = Exists(same_run.alias(name=Cast("flow", TextField())).filter(name__in=names))
        streams = Q(root__in=names) | Q(flow__in=names) | Q(stream=CONTROL) | Q(nested)
    return streams & (Q(stream__startswith="run/") | Q(flow__in=[*names, ""]))


def with_showings(stream: str) -> Q:
    """A run, and the streams that say who was shown its checkpoints."""
    lines = Entry.objects.filter(stream=stream, type="checkpoint.opened").values_list("line")
    ids = (orjson.loads(line).get("checkpoint") for (line,) in lines)
    return Q(stream__in=[stream, *(f"seen/{each}" for each in ids)])


CONDITIONS: dict[str, Callable[[Any], Q]] = {
    "since": lambda day: Q(time__gte=_moment(day, time.min)),
    "until": lambda day: Q(time__lte=_moment(day, time.max)),
    "flow": _flows,
    "tool": lambda name: _filled("tool", name),
    "outcome": _outcome,
    "verdict": lambda word: _filled("verdict", word),
    "kind": _kind,
    "article": lambda part: Q(type__in=types_for(part)),
    "type": lambda names: Q(type__in=names),
    "subject": lambda key: Q(id__in=entries_of(key).values("id")),
    "actor": _actor,
    "stream": lambda name: Q(stream=name),
}
