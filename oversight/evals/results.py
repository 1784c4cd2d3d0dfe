"""The results of evals, as the log holds them. They have names and figures, and no content."""

from datetime import datetime
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from audit import log
from audit.errors import NotFound
from audit.events import Event
from audit.models import Entry, EntryQuerySet

FINISHED = "eval.finished"


class Rate(NamedTuple):
    value: float
    low: float
    high: float


class Result(NamedTuple):
    id: str
    time: datetime
    actor: str
    flow: str
    model: str  # As it was named, or "stand-in".
    version: str  # The hash of the source of the flow, or of the candidate.
    candidate: str
    suite: str  # The file's name. Empty: the flow's regression cases.
    cases: int  # Those that had all their trials.
    trials: int  # For each case: the k of pass^k.
    passes: list[Rate]  # pass^1 to pass^k. Empty if no case had all its trials.
    complete: bool  # False if the spending cap cut it short.
    cost: int
    policy: int | None  # The live policy's version. None: a given policy.

    @property
    def pass_k(self) -> float:
        return self.passes[-1].value if self.passes else 0.0

    @classmethod
    def of(cls, finished: Event) -> "Result":
        entry = finished.entry
        told = (entry["stream"].removeprefix(stream_of("")), finished.time, entry["actor"])
        body: dict[str, Any] = {name: finished.body[name] for name in cls._fields[4:]}
        body["passes"] = [Rate(*each) for each in body["passes"]]
        return cls(*told, entry["flow"], **body)


def stream_of(result_id: str) -> str:
    return f"eval/{result_id}"


def entries(flow: str = "") -> EntryQuerySet:
    found = Entry.objects.filter(type=FINISHED).with_bodies()
    return found.filter(flow=flow) if flow else found


def tried() -> list[Result]:
    """Oldest first."""
    return [Result.of(each.event()) for each in entries().order_by("time")]


def latest(flow: str) -> Result | None:
    found = entries(flow).order_by("-time").first()
    return Result.of(found.event()) if found else None


def get(result_id: str) -> tuple[Result, list[dict[str, Any]]]:
    """With a row for each case."""
    events = log.read(stream_of(result_id)) if result_id.isalnum() else []
    if not events:
        raise NotFound(_("There is no such eval."))
    return Result.of(events[0]), [row for each in events[1:] for row in each.body["cases"]]
