"""Judges recorded calls by a draft and by the policy in force. It runs none of the user's code."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from approvals import control
from approvals.control import Control
from approvals.gate.tallies import RunPast
from approvals.models import Draft, Run
from approvals.policy.parse import parse
from approvals.policy.verdicts import Ground, Proposal, Ruling
from approvals.private import private_database
from approvals.trials.recorded import Recorded, calls_of_runs
from approvals.trials.report import Report
from approvals.words import Verdict
from audit import database, jobs
from audit.access import Actor, Role
from audit.errors import Invalid
from audit.events import Event
from audit.jobs import Progress
from audit.models import Job
from audit.values import Json, canonical

KIND = "policy.replay"
MAX_DAYS = 3660
DEFAULT_DAYS = 30
# What no draft changes, and only the log can tell.
_BEYOND_POLICY = ("guard:", "once", "freeze", "plan_first", "definition")

_CREATE = "CREATE TABLE returned (key PRIMARY KEY) WITHOUT ROWID"
_ADD = "INSERT OR IGNORE INTO returned VALUES (?)"
_HAS = "SELECT 1 FROM returned WHERE key = ?"


def last_days(days: int) -> tuple[datetime, datetime]:
    if not 1 <= days <= MAX_DAYS:
        raise Invalid(_("A period is from 1 to %(most)s days.") % {"most": intcomma(MAX_DAYS)})
    now = datetime.now(UTC)
    return now - timedelta(days=days), now


def start(by: Actor, draft: Draft, days: int) -> Job:
    """Replaces a replay of the same draft that is still under way."""
    by.require(Role.ADMIN)
    last_days(days)
    parse(draft.text, draft.layer)
    if earlier := jobs.latest(KIND, draft.id):
        jobs.cancel(by, earlier)
    return jobs.start(by, KIND, {"text": draft.text, "layer": draft.layer, "days": days}, draft.id)


def job(parameters: Json, progress: Progress) -> Json:
    return replay(parameters["text"], parameters["layer"], *last_days(parameters["days"]), progress)


def staleness(job: Job, draft: Draft) -> str:
    """Why the job's result no longer describes this draft, if so."""
    if job.parameters["text"] != draft.text:
        return _("The draft has changed since this replay.")
    if job.result and job.result["version"] != control.current().policy.version:
        return _("The policy in force has changed since this replay.")
    return ""


def replay(text: str, layer: str, since: datetime, until: datetime, progress: Progress) -> Json:
    state = control.current()
    states = (state, state.with_layer(layer, text))
    rules = [rule for each in states for part in each.policy.layers for rule in part.rules]
    # Calls shortly before the period still count against limits within it.
    windows = [rule.within for rule in rules if isinstance(rule.within, timedelta)]
    start = since - max(windows, default=timedelta())
    began = Run.objects.order_by("id").values_list("created", flat=True).first() or until
    report = Report(max(since, began), until, state.policy.version)
    with (
        calls_of_runs(start, until, progress) as calls,
        _world(states[0]) as before,
        _world(states[1]) as after,
    ):
        for done, call in enumerate(calls, 1):
            progress(gettext_noop("Judging calls"), done, calls.count)
            reported = call.proposed.time >= since
            if call.proposed.erased:
                report.erased += reported
                continue
            rulings = before.judge(call), after.judge(call)
            if reported:
                report.add(call, *rulings)
    return report.stored()


@contextmanager
def _world(state: Control) -> Iterator["_World"]:
    with private_database():
        database.rows(_CREATE)
        yield _World(state)


class _World:
    """The totals and earlier steps that there would have been under one policy."""

    def __init__(self, state: Control) -> None:
        self.state, self._context = state, copy_context()
        self._awaited: dict[str, set[str]] = {}  # The arguments in `same`, by `unless_after`.
        for rule in (rule for layer in state.policy.layers for rule in layer.rules):
            if rule.unless_after:
                names = self._awaited.setdefault(rule.unless_after.casefold(), set())
                names.update([rule.same.removeprefix("args.")] if rule.same else [])

    def judge(self, call: Recorded) -> Ruling:
        return self._context.run(self._judge, call)

    def _judge(self, call: Recorded) -> Ruling:
        event = call.proposed
        proposal, past = Proposal.recorded(event.entry, event.body), _Past.at(event)
        ruling = self.state.judge(proposal, past).with_grounds(_beyond_policy(event))
        if "proposed" in event.body:  # The gate judges both forms of a call that a guard rewrote.
            original = proposal._replace(args=_typed_like(event.body["proposed"], proposal.args))
            ruling = ruling.with_grounds(self.state.judge(original, _Past.at(event)).grounds)
        if ruling.verdict is Verdict.ALLOW and not call.stopped_by_plan:
            self._count(proposal, past, call.returned or not call.intent)
        elif ruling.verdict is Verdict.ASK and call.intent:
            if not call.intent.erased and call.intent.body["arguments"] != event.body["arguments"]:
                proposal = Proposal.recorded(call.intent.entry, call.intent.body)
                self.state.judge(proposal, past := _Past.at(event))  # A reviewer edited it.
            self._count(proposal, past, call.returned)
        return ruling

    def _count(self, call: Proposal, past: "_Past", returned: bool) -> None:
        if changes := past.changes():
            database.apply(changes)
        if returned and (names := self._awaited.get(call.tool.casefold())) is not None:
            for same in ({}, *({name: call.args[name]} for name in names if name in call.args)):
                database.rows(_ADD, past.key(call.tool, same))


class _Past(RunPast):
    """Keeps earlier steps on disk, because any number of runs may be under way at once."""

    @classmethod
    def at(cls, event: Event) -> "_Past":
        return cls(event.entry["stream"].removeprefix("run/"), {}, event.time)

    def has_returned(self, tool: str, same: dict[str, Json]) -> bool:
        return bool(database.rows(_HAS, self.key(tool, same)))

    def key(self, tool: str, same: dict[str, Json]) -> bytes:
        alike = {n: int(v) if type(v) is float and v.is_integer() else v for n, v in same.items()}
        values = {name: repr(v) if type(v) is int else [v] for name, v in alike.items()}
        return sha256(canonical([self.run_id, tool.casefold(), values])).digest()


def _beyond_policy(event: Event) -> list[Ground]:
    rules = (ground["rule"] for ground in event.body.get("why", ()))
    held = (rule for rule in rules if rule.startswith(_BEYOND_POLICY))
    return [Ground(Verdict(event.entry["verdict"]), rule, "") for rule in held]


def _typed_like(stored: Any, model: Any) -> Json:
    """Turns decimals, which are stored as text, into numbers wherever `model` has one."""
    if isinstance(stored, dict) and isinstance(model, dict):
        return {name: _typed_like(value, model.get(name)) for name, value in stored.items()}
    if isinstance(stored, list) and isinstance(model, list) and model:
        return [_typed_like(each, model[min(n, len(model) - 1)]) for n, each in enumerate(stored)]
    if isinstance(stored, str) and isinstance(model, float):
        with suppress(ValueError):
            return float(stored)
    return stored
