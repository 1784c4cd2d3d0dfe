"""What a reviewer decided, and what became of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from approvals.models import Checkpoint
from approvals.summaries import CheckpointSummary, of_checkpoints
from approvals.visibility import checkpoints_for
from approvals.words import LIVE, CheckpointStatus, Kind
from audit import database
from audit.access import Actor
from audit.events import SYSTEM, Event
from audit.models import Entry
from audit.pages.paging import Page, page_of

_GO_AHEAD = (CheckpointStatus.APPROVED, CheckpointStatus.NOT_HAPPENED)
# A step's last event, or the one that says it took effect: a guard may still object after that.
_LAST_OF_STEP = """SELECT ? AS id, (
    SELECT line FROM audit_entry
    WHERE stream = ? AND seq >= ? AND type <> 'step.late' AND line LIKE ?
    ORDER BY (type = 'tool.result' OR verdict = 'happened') DESC, seq DESC LIMIT 1)"""


class Became(NamedTuple):
    words: str
    tone: str = "plain"


class Decided(NamedTuple):
    summary: CheckpointSummary
    answer: Event  # This reviewer's own, without its body.
    became: Became

    @property
    def outcome(self) -> str:
        """The reviewer's own: others may have gone on to reject what they approved."""
        if self.answer.entry.get("edited"):
            return "edited"
        return self.summary.checkpoint.status if self.answer.verdict else "approved"


def decided_by(actor: Actor, query: Mapping[str, Any]) -> tuple[list[Decided], Page[Entry]]:
    """The latest first, without those that the reviewer may no longer see."""
    # Repeating the index's condition lets SQLite use it.
    own = Entry.objects.filter(actor=actor.id).exclude(actor=SYSTEM)
    given = own.filter(type__in=["checkpoint.voted", "checkpoint.decided"])
    page = page_of(given, ["-time", "-id"], query)
    answers: dict[str, Event] = {}
    for entry in page.items:
        answer = Event.parse(entry.line, None)
        answers.setdefault(answer.entry["checkpoint"], answer)
    rows = checkpoints_for(actor).select_related("run").in_bulk(answers)
    summaries = of_checkpoints([rows[each] for each in answers if each in rows])
    pairs = zip(summaries, what_became_of(summaries), strict=True)
    return [Decided(each, answers[each.checkpoint.id], became) for each, became in pairs], page


def what_became_of(summaries: Sequence[CheckpointSummary]) -> list[Became]:
    """In one query, which reads no bodies."""
    if not summaries:
        return []
    params = [
        part
        for row, opened, _title in summaries
        for part in (row.id, row.stream, row.seq, f'%"step":"{opened.entry["step"]}"%')
    ]
    sql = " UNION ALL ".join([_LAST_OF_STEP] * len(summaries))
    lines: dict[str, str] = dict(database.rows(sql, *params))
    return [_became(row, Event.parse(lines[row.id], None)) for row, *_rest in summaries]


def _became(row: Checkpoint, last: Event) -> Became:
    if row.status == CheckpointStatus.PENDING:
        return Became(_("Waits for another reviewer"), "warn")
    if row.run.drill:
        return Became(_("This was a drill"), "info")
    if row.tool:
        return _of_call(row, last)
    if last.entry.get("checkpoint") != row.id and last.type == "checkpoint.opened":
        return Became(_("A person is asked again"), "warn")
    return _of_run(row.run.status)


def _of_call(row: Checkpoint, last: Event) -> Became:
    if last.type == "tool.result" or last.verdict == "happened":
        return Became(_("The call ran"), "good")
    if last.type == "step.unallowed":
        return Became(_("The call ran without being allowed"), "bad")
    if last.type == "tool.failed":
        return Became(_("The call failed"), "bad")
    if last.type in ("tool.intent", "tool.error", "tool.reconciled"):
        return Became(_("The call has no outcome yet"), "warn")
    if last.entry.get("kind") == Kind.IN_DOUBT and last.verdict != "not_happened":
        return Became(_("The call is in doubt"), "warn")
    if last.type == "step.refused" and row.status in _GO_AHEAD:
        return Became(_("The call was refused after all"), "bad")
    if row.run.status in LIVE and last.type in ("checkpoint.opened", "checkpoint.voted"):
        return Became(_("A person is asked again"), "warn")
    if row.run.status in LIVE and last.verdict in ("approve", "not_happened"):
        return Became(_("The call has yet to run"), "info")
    return Became(_("The call did not run"))


def _of_run(status: str) -> Became:
    if status in LIVE:
        return Became(_("The run has not ended yet"), "info")
    if status == "completed":
        return Became(_("The run completed"), "good")
    return Became(_("The run ended early"))
