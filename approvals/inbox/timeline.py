"""A stretch of a run's stream, with the events of each step folded into one span."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Left
from django.utils.translation import pgettext_lazy

from approvals.inbox import changes, grounds, wording
from approvals.inbox.nesting import Nesting, in_order
from approvals.models import Checkpoint, Run
from approvals.teams.events import TYPES as TEAM_EVENTS
from approvals.visibility import checkpoints_for
from audit.access import Actor
from audit.events import Event
from audit.models import Entry, its_body
from audit.pages.names import names_of
from audit.pages.paging import page_of
from audit.templatetags.ui import TONE_OF

PAGE_EVENTS = 200
LEADING_EVENTS = 40
MAX_COMPLETING = 1000  # Events from other pages, to complete the steps on this one.
MAX_INLINE = 30_000  # Characters. A longer body is left to its event's own page, with a link.
MAX_INDENT = 4
STAND_IN = "stand-in:"
ASIDE = "~"  # As in "3~1", a guard's step beside step 3.

# The template in approvals/timeline/ that draws each type. Any other is drawn as labelled values.
DRAWN_BY = {
    type: template
    for template, types in {
        "run": "run.started run.completed run.failed run.blocked run.rejected "
        "run.denied run.expired run.stopped run.held run.retried run.restored "
        "flow.entered value.recorded undo.requested",
        "guard": "guard.ruled",
        "model": "model.intent model.answered model.error model.failed",
        "tool": "tool.intent tool.result tool.error tool.failed tool.reconciled step.refused",
        "late": "step.late",
        "outside": "conversation.noted step.unallowed",
        "shape": "branches.opened agent.started procedure.loaded",
        "signal": "wait.started wait.skipped wait.ended signal.sent",
        "wait": "checkpoint.opened checkpoint.voted checkpoint.decided checkpoint.expired "
        "checkpoint.withdrawn checkpoint.answered",
        "team": " ".join(TEAM_EVENTS),
    }.items()
    for type in types.split()
}
# The status of a step whose last event has this type. Otherwise that event's verdict says it.
OUTCOMES = {
    "tool.intent": "started",
    "tool.result": "completed",
    "tool.error": "no_outcome",  # "Failed" would suggest that it had no effect.
    "tool.failed": "failed",
    "model.intent": "asked",
    "model.answered": "answered",
    "model.error": "attempt_failed",
    "model.failed": "failed",
    "checkpoint.opened": "waiting",
    "checkpoint.voted": "waiting",
    "checkpoint.withdrawn": "withdrawn",
    "step.unallowed": "unallowed",
    "wait.started": "started",
    "wait.skipped": "started",
}
PAST = {
    "approve": "approved",
    "reject": "rejected",
    "deny": "denied",
    "send_back": "sent_back",
    "answer": "answered",
}
# Those that `badge` has no words for.
OUTCOME_WORDS = {
    "started": pgettext_lazy("badge", "Started"),
    "asked": pgettext_lazy("badge", "Asked"),
    "no_outcome": pgettext_lazy("badge", "No outcome"),
    "attempt_failed": pgettext_lazy("badge", "Attempt failed"),
    "withdrawn": pgettext_lazy("badge", "Withdrawn"),
    "unallowed": pgettext_lazy("badge", "Ran without being allowed"),
    "result_withheld": pgettext_lazy("badge", "Result withheld"),
}


@dataclass
class Line:
    """One event, with what the events before it add to its meaning."""

    event: Event
    too_long: bool
    checkpoint: Checkpoint | None  # With `visible`: whether the viewer may open it.
    intent: Event | None = None  # The step's latest, up to and including this event.
    attempt: int = 0
    asked: Event | None = None  # For a decision, what it answers.

    @property
    def edits(self) -> list[changes.Changed]:
        return changes.edits(self.asked, self.event)

    @property
    def template(self) -> str:
        whole = not (self.event.erased or self.too_long)
        name = DRAWN_BY.get(self.event.type, "other") if whole else "other"
        return f"approvals/timeline/{name}.html"

    @property
    def stand_in(self) -> bool:
        versions = self.intent.entry.get("versions", {}) if self.intent else {}
        return str(versions.get("model")).startswith(STAND_IN)

    @property
    def redacted(self) -> bool:
        return any(note["did"] == "redact" for note in self.event.body.get("guards", ()))

    @property
    def spent(self) -> dict[str, int] | None:
        """Of an agent's budget, once this turn is answered."""
        before, body = self.intent and self.intent.body.get("spent"), self.event.body
        if not before:
            return None
        tokens = sum(body.get("tokens", {}).values())
        own = {"steps": 1, "tokens": tokens, "spend": body.get("cost"), "ms": body.get("ms")}
        return {name: before[name] + (used or 0) for name, used in own.items()}

    @property
    def waited(self) -> timedelta | None:
        return self.event.time - self.checkpoint.opened if self.checkpoint else None


@dataclass
class Span:
    """A step, or an event that belongs to none."""

    key: str | None
    lines: list[Line] = field(default_factory=list)
    under_step: bool = False  # A guard's question, drawn right after the step that it is about.
    forks: int = 0  # How many are around it.
    opens_branch: str = ""  # The branch's number, if it is the first of that branch on the page.
    in_agent: bool = False

    def add(self, line: Line) -> None:
        if self.lines:
            line.intent, line.attempt = self.lines[-1].intent, self.lines[-1].attempt
        if line.event.type in ("tool.intent", "model.intent"):
            line.intent, line.attempt = line.event, line.attempt + 1
        if line.event.type == "checkpoint.decided":
            asked = (e for e in reversed(self.events) if e.type == "checkpoint.opened")
            line.asked = next(asked, None)
        self.lines.append(line)

    @property
    def events(self) -> list[Event]:
        return [line.event for line in self.lines]

    @property
    def first(self) -> Event:
        return self.lines[0].event

    @property
    def call(self) -> Event | None:
        """The latest event that holds the call as it stood before the gate."""
        return next((e for e in reversed(self.events) if {"tool", "arguments"} <= {*e.body}), None)

    @property
    def for_guard(self) -> bool:
        """Whether it is a guard's own question to a model."""
        return ASIDE in (self.key or "") and self.first.type != "guard.ruled"

    @property
    def asks_model(self) -> bool:
        first = self.first
        refused = first.type == "step.refused" and "model" in first.body
        return first.type.startswith("model.") or refused or wording.asks_model(first)

    @property
    def is_turn(self) -> bool:
        return self.in_agent and self.asks_model and not self.for_guard

    @property
    def turn(self) -> int | None:
        return next((e.body["turn"] for e in self.events if "turn" in e.body), None)

    @property
    def effect(self) -> str | None:
        if self.asks_model:
            return None
        return next((e.entry["effect"] for e in self.events if "effect" in e.entry), None)

    @property
    def outcome(self) -> str:
        # The run never acts on a late result or on a team's notes, so they change nothing here.
        aside = ("step.late", *TEAM_EVENTS)
        last = next((e for e in reversed(self.events) if e.type not in aside), self.first)
        verdict = last.verdict or ""
        took_effect = last.type == "tool.result" or verdict == "happened"
        if last.body.get("withheld") or (took_effect and "error" in last.body):
            return "result_withheld"
        if (last.type, verdict) in (("guard.ruled", "allow"), ("wait.ended", "")):
            return "completed"
        return OUTCOMES.get(last.type) or PAST.get(verdict, verdict)

    @property
    def outcome_words(self) -> str:
        return str(OUTCOME_WORDS.get(self.outcome, ""))

    @property
    def tone(self) -> str:
        return TONE_OF.get(self.outcome or self.first.type.removeprefix("run."), "")

    @property
    def indent(self) -> int:
        # A branch adds a number to the key and is no step. A call stands under its turn.
        depth = (self.key or "").count(".") - self.forks + (self.in_agent and not self.is_turn)
        return min(depth + self.under_step, MAX_INDENT)

    @property
    def took(self) -> timedelta:
        own = (event for event in reversed(self.events) if event.type not in TEAM_EVENTS)
        return next(own, self.first).time - self.first.time


@dataclass
class Timeline:
    run_id: str
    spans: list[Span]
    names: dict[str, str]
    previous: int | None  # As on a `Page`, for the pager.
    next: int | None
    visible_runs: set[str]


def of_run(actor: Actor, run: Run, last_seq: int, query: Mapping[str, Any]) -> Timeline:
    page = page_of(_entries(run.stream), ["seq"], query, PAGE_EVENTS)
    entries = page.items
    if page.previous and query.get("before"):
        entries = _without_last_step(entries[::-1])[::-1]
    elif page.next:
        entries = _without_last_step(entries)
    following = entries[-1].seq if entries and entries[-1].seq < last_seq else None
    preceding, nesting = _preceding(entries), Nesting.of(run.stream)
    if nesting.forks and (preceding or following):
        entries = _with_whole_steps(run.stream, entries, nesting)
    return _fold(actor, run.id, entries, (preceding, following), nesting)


def _preceding(entries: list[Entry]) -> int | None:
    return entries[0].seq if entries and entries[0].seq > 1 else None


def _with_whole_steps(stream: str, entries: list[Entry], nesting: Nesting) -> list[Entry]:
    """No cut passes between the steps of all branches, so one that it splits is on both pages."""
    keys = {Event.parse(entry.line, None).entry.get("step", "") for entry in entries}
    split = "|".join(re.escape(key) for key in keys if nesting.branches(key))
    outside = _entries(stream).exclude(seq__range=(entries[0].seq, entries[-1].seq))
    rest = outside.filter(line__regex=f'"step":"({split})"').order_by("seq")[:MAX_COMPLETING]
    return sorted([*entries, *rest], key=lambda entry: entry.seq) if split else entries


def leading_to(actor: Actor, checkpoint: Checkpoint, step: str) -> Timeline:
    """The last steps before a checkpoint, without those of the branches beside its own."""
    earlier = _entries(checkpoint.stream).filter(seq__lt=checkpoint.seq)
    nesting = Nesting.of(checkpoint.stream)
    for branch in nesting.branches(step):
        earlier = earlier.filter(_below(branch) | ~_below(branch.rpartition(".")[0]))
    entries = list(earlier.order_by("-seq")[:LEADING_EVENTS])
    if entries[-1].seq > 1:
        entries = _without_last_step(entries)
    entries.reverse()
    return _fold(actor, checkpoint.run_id, entries, (_preceding(entries), None), nesting)


def _below(key: str) -> Q:
    return Q(line__contains=f'"step":"{key}.')


def _entries(stream: str) -> QuerySet[Entry]:
    beginning = {"body": Subquery(its_body().values(beginning=Left("text", MAX_INLINE + 1)))}
    return Entry.objects.filter(stream=stream).annotate(**beginning)


def _without_last_step(entries: list[Entry]) -> list[Entry]:
    """Leaves a step that may be cut off to the neighbouring page, unless it fills this one."""
    keys = [_beside(Event.parse(entry.line, None).entry.get("step")) for entry in entries]
    others = [n for n, key in enumerate(keys) if key is None or key != keys[-1]]
    return entries[: others[-1] + 1] if others else entries


def _fold(
    actor: Actor,
    run_id: str,
    entries: Sequence[Entry],
    ends: tuple[int | None, int | None],
    nesting: Nesting,
) -> Timeline:
    # Naming a run is no step, and the title already heads the page.
    lines = [_line(entry) for entry in entries if entry.type != "run.named"]
    ids = {line.event.entry.get("checkpoint") for line in lines} - {None}
    visible = Exists(checkpoints_for(actor).filter(id=OuterRef("id")))
    checkpoints = Checkpoint.objects.annotate(visible=visible).in_bulk(ids)
    spans: dict[str | int, Span] = {}
    asking: dict[str, str] = {}  # A team's notes name no step, only its checkpoint.
    for line in lines:
        entry = line.event.entry
        line.checkpoint = checkpoints.get(entry.get("checkpoint"))
        if line.event.type == "checkpoint.opened":
            asking[entry["checkpoint"]] = entry["step"]
        step = entry.get("step") or asking.get(entry.get("checkpoint", ""))
        spans.setdefault(step or entry["seq"], Span(step)).add(line)
    people = (line.event.entry.get(n) for line in lines for n in ("actor", "to", "taken_from"))
    names = names_of(filter(None, people))
    runs = grounds.visible_runs(actor, (line.event for line in lines))
    placed = _by_branch(_guards_under_steps(spans), nesting)
    return Timeline(run_id, placed, names, *ends, runs)


def _by_branch(spans: list[Span], nesting: Nesting) -> list[Span]:
    """Branches write their events in turns. Each is drawn whole, where the first of them began."""
    together: dict[str | int, list[Span]] = {}
    for place, span in enumerate(spans):
        around = nesting.branches(span.key or "")
        span.forks, span.in_agent = len(around), nesting.in_agent(span.key or "")
        together.setdefault(around[0].rpartition(".")[0] if around else place, []).append(span)
    opened: set[str] = set()
    for group in together.values():
        group.sort(key=lambda span: in_order(_beside(span.key) or ""))
        for span in group:
            for branch in {*nesting.branches(span.key or "")[-1:]} - opened:
                span.opens_branch = branch.rpartition(".")[2]
                opened.add(branch)
    return [span for group in together.values() for span in group]


def _beside(key: str | None) -> str | None:
    """The step that a guard's step belongs to. Any other step belongs to itself."""
    return key and key.partition(ASIDE)[0]


def _guards_under_steps(spans: Mapping[str | int, Span]) -> list[Span]:
    """A guard asks its questions before the step that it guards has an event."""
    together: dict[str | int, list[Span]] = {}
    for place, span in spans.items():
        together.setdefault(_beside(span.key) or place, []).append(span)
    for group in together.values():
        group.sort(key=lambda span: span.for_guard)
        for span in group[1:]:
            span.under_step = not group[0].for_guard
    return [span for group in together.values() for span in group]


def _line(entry: Entry) -> Line:
    too_long = len(entry.body or "") > MAX_INLINE
    return Line(Event.parse(entry.line, "{}" if too_long else entry.body), too_long, None)
