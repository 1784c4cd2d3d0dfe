"""Plays ended runs again with a candidate, on a private database.

What it finds goes into the stream of the run that it played, where erasure, retention and legal
holds reach it like the rest of that run.
"""

import threading
import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NoReturn

import orjson
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet, Value
from django.db.models.functions import Concat
from django.utils.translation import gettext_noop

from approvals import catalog, control
from approvals.control import Control
from approvals.gate.history import spend_of
from approvals.gate.starting import begin
from approvals.gate.versions import is_loaded
from approvals.models import Run
from approvals.private import private_database
from approvals.words import STAND_IN, stream_of
from audit import jobs, log
from audit.events import SYSTEM, Event
from audit.models import Entry, EntryQuerySet, FileUse, Job, Outstanding, its_body
from audit.proof.entries import ERASURE
from audit.signals import job_ready
from audit.stored_files import store
from audit.values import Json
from oversight import playing
from oversight.candidates import trials
from oversight.candidates.canary import GONE
from oversight.candidates.recording import UNFINISHED, Recording
from oversight.candidates.trials import SHADOW, Trial
from oversight.engine.replay import Surroundings
from oversight.errors import NotDone
from oversight.providers.base import Model, ProviderError, Question, Reply

KIND = "shadow"
COMPARED = "shadow.compared"
TURN_SECONDS = 15  # A worker does one job at a time, so a shadow takes turns with the others.
BATCH = 200
DONE = gettext_noop("All of its runs have been compared.")
CAPPED = gettext_noop("It has reached its spending cap.")
STUCK = gettext_noop("The candidate did not end one of its runs in time. It may be in a loop.")
BROKEN = gettext_noop("Its job failed. The worker's output has the details.")


def comparisons(trial: Trial) -> EntryQuerySet:
    entries = Entry.objects.filter(type=COMPARED, time__gte=trial.started.time)
    return entries.filter(line__contains=trial.id)


def compared(trial: Trial) -> list[dict[str, Any]]:
    """The entries, which hold no content and outlast an erasure."""
    return [*map(orjson.loads, comparisons(trial).values_list("line", flat=True))]


def queue() -> None:
    """The scheduler's duty: a job for each shadow that has runs left, or is due to end."""
    for trial in trials.running(SHADOW):
        last = jobs.latest(KIND, trial.id)
        if last and last.status == Job.Status.FAILED:
            trials.end(trial, "shadow.ended", {"reason": BROKEN})
        elif not ((last and last.live) or _halted(trial) or _ends(trial)) and _left(trial).exists():
            due = datetime.now(UTC)
            Job.objects.create(
                kind=KIND, about=trial.id, owner=SYSTEM, parameters=trial.id, due=due
            )
            job_ready.send(None)


def job(surroundings: Surroundings, trial_id: Json, progress: jobs.Progress) -> Json:
    trial, until = trials.get(str(trial_id)), time.monotonic() + TURN_SECONDS
    if _ends(trial):
        return None
    done = compared(trial)
    allowance = trial.terms["cap"] - sum(entry["spend"] for entry in done)
    room = min(trial.terms["runs"] - len(done), BATCH)
    for count, run_id in enumerate([*_left(trial).values_list("id", flat=True)[:room]], len(done)):
        in_force = control.current().state[SHADOW].get(trial.flow, {}).get("id") == trial.id
        if allowance <= 0 or time.monotonic() > until or not in_force or _halted(trial):
            break
        progress("", count, trial.terms["runs"])
        allowance -= _compare(trial, stream_of(run_id), surroundings, allowance)
    _ends(trial)
    return None


def _ends(trial: Trial) -> bool:
    """Ends it if it is over."""
    done, past = compared(trial), "first" in trial.terms
    if not is_loaded(trial.candidate, trial.version):
        reason = GONE
    elif sum(entry["spend"] for entry in done) >= trial.terms["cap"]:
        reason = CAPPED
    elif len(done) >= trial.terms["runs"] or (past and not _left(trial).exists()):
        reason = DONE
    else:
        return False
    trials.end(trial, "shadow.ended", {"reason": reason})
    return True


def _halted(trial: Trial) -> bool:
    root: Any = catalog.flows.get(trial.flow)
    halts = control.current().halts
    return any(
        scope in (control.EVERYTHING, trial.flow) or (root and root.reaches(scope))
        for scope in halts
    )


def _left(trial: Trial) -> QuerySet[Run]:
    runs, first = trials.comparable(trial.flow), trial.terms.get("first")
    runs = runs.filter(id__gte=first, id__lt=trial.id) if first else runs.filter(id__gt=trial.id)
    own = Entry.objects.filter(stream=OuterRef("name"))
    passed_over = (
        own.filter(type=COMPARED, line__contains=trial.id),
        own.filter(seq=1, line__contains='"candidate":'),  # A canary's run is no baseline.
        own.filter(~Exists(its_body())),
        Outstanding.objects.filter(stream=OuterRef("name")),  # Its erasure is on the way.
    )
    named = runs.alias(name=Concat(Value(stream_of("")), "id"))
    return named.filter(*(~Exists(each) for each in passed_over)).order_by("id")


def _compare(trial: Trial, stream: str, surroundings: Surroundings, allowance: int) -> int:
    """Returns what it spent."""
    recording = Recording(log.read(stream))
    if not recording.history.whole:  # Erased just now.
        return 0
    meter = _Meter(trial, stream, allowance)
    # No call gets past the recording. Should one ever, it still finds nothing to execute.
    nothing = dict.fromkeys(catalog.tools, _refuse)
    around = replace(surroundings, tools=nothing, previews=nothing, reconciles=nothing)
    around = replace(around, recall=recording.recall)
    around = replace(around, double=partial(_Metered, meter), closing=threading.Event())
    played, stuck = _play(trial, recording.events[0], around)
    fields, body = recording.compare(played)
    if meter.refused or stuck:
        fields |= {"outcome": UNFINISHED, "whole": False}
    with transaction.atomic():
        log.lock(stream)
        if not Entry.objects.filter(stream=stream, type=COMPARED, line__contains=trial.id).exists():
            content = {} if _erased(stream) else body
            found = trial.event(COMPARED, content, root=trial.flow, spend=meter.spent, **fields)
            log.record(stream, found)
    if stuck:
        trials.end(trial, "shadow.ended", {"reason": STUCK})
    return meter.spent


def _play(trial: Trial, started: Event, surroundings: Surroundings) -> tuple[list[Event], bool]:
    """The events, and whether the run had to be abandoned."""
    state = control.current()
    every_run = {"candidate": trial.candidate, "version": trial.version, "share": 100}
    drawing = Control(state.revision, state.state | {"canary": {trial.flow: every_run}})
    held = FileUse.objects.filter(stream=started.entry["stream"]).values_list("file_id", flat=True)
    _files = store.lend(held)
    with private_database():
        control.adopt(state)
        body = {"input": started.body["input"], "subjects": []}
        run_id = begin(trial.flow, body, started.entry["actor"], state=drawing)
        try:
            playing.work(surroundings, playing.MOST_SECONDS)
        except playing.Overrun:
            return log.read(stream_of(run_id)), True
        return log.read(stream_of(run_id)), False


def _refuse(**arguments: Any) -> NoReturn:
    raise NotDone("A shadow executes no tool.")


def _erased(stream: str) -> bool:
    return Entry.objects.filter(stream=stream, type=ERASURE).exists()


class _Meter:
    """What one run's requests have cost, and which models were given its data."""

    def __init__(self, trial: Trial, stream: str, allowance: int) -> None:
        self.trial, self.stream, self.allowance = trial, stream, allowance
        self.spent, self.refused = 0, False
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def admit(self, model: str) -> None:
        """A model is asked outside the private database, so this is the real log."""
        with self._lock:
            if self.spent >= self.allowance or _erased(self.stream):
                self.refused = True
                raise ProviderError("The shadow may make no more requests for this run.")
            if model not in self._told:
                sent = self.trial.event("shadow.sent", {}, root=self.trial.flow, model=model)
                log.record(self.stream, sent)
                self._told.add(model)

    def count(self, reply: Reply) -> None:
        with self._lock:
            self.spent += spend_of({"tokens": reply.tokens, "cost": reply.cost})


class _Metered:
    def __init__(self, meter: _Meter, model: Model) -> None:
        self.meter, self.model = meter, model
        self.provider, self.name = model.provider, model.name

    def answer(self, question: Question) -> Reply:
        if self.provider != STAND_IN:
            self.meter.admit(f"{self.provider}:{self.name}")
        try:
            reply = self.model.answer(question)
        except ProviderError as error:
            if error.transient:  # A private run skips its backoffs, and must not flood a provider.
                time.sleep(min(error.retry_after or 2, 30))
            raise
        self.meter.count(reply)
        return reply
