"""Asking for an undo."""

from django.db import transaction
from django.db.models import Q
from django.utils.translation import gettext as _

from approvals.checkpoints.decisions import MAX_REASON
from approvals.gate.starting import begin
from approvals.models import Run
from approvals.visibility import get_run
from audit import log
from audit.access import Actor, Role
from audit.erasure.survey import Tags
from audit.errors import Stale
from audit.events import event
from audit.models import Entry
from audit.reasons import checked_reason
from audit.stored_files.references import references_in
from audit.stored_files.store import held_by
from audit.subjects import WHOLE_RUN
from oversight.undo.flow import UNDO
from oversight.undo.survey import Survey, survey

UNDOERS = (Role.REVIEWER, Role.ADMIN)


def request_undo(actor: Actor, run_id: str, digest: str, reason: str) -> str:
    """Starts the undo and returns its id. `digest` is that of the survey that the person saw."""
    actor.require(*UNDOERS)
    run, reason = get_run(actor, run_id), checked_reason(reason.strip(), MAX_REASON)
    with transaction.atomic():
        log.lock(run.stream)  # Of two requests at once, the second finds the first.
        found = survey(run)
        if found.obstacle or not found.undoings:
            raise Stale(found.obstacle or _("Nothing is left that can be undone."))
        if found.digest != digest:
            raise Stale(_("What would be undone has changed. Look at it again."))
        names = log.read(run.stream, last=1)[0].body.get("subjects", [])
        started = {"input": {"reason": reason}, "subjects": names, "calls": found.calls}
        files = held_by(run.stream, references_in(found.calls))
        tags = _tags(run, found)
        undo_id = begin(UNDO, started, actor.id, subjects=tags, undoes=run.id, files=files)
        body = {"reason": reason, "steps": [call["step"] for call in found.calls]}
        fields = {"root": run.flow, "flow": run.flow, "undo": undo_id}
        log.record(run.stream, event("undo.requested", body, actor.id, **fields))
    return undo_id


def _tags(run: Run, found: Survey) -> set[tuple[str, str]]:
    """Each call is about whomever the step that it undoes was about."""
    tags = Tags(run.stream)
    # No step has the key 0. It stands for the reason and the list of calls, which all share.
    shared = {(key, WHOLE_RUN if key in tags.whole else "0") for key in tags.everyone}
    steps = enumerate((undoing.write.step for undoing in found.undoings), 1)
    return shared | {(key, str(place)) for place, step in steps for key in tags.of_step(step)}


def has_writes(run: Run) -> bool:
    intents = Entry.objects.filter(Q(type="tool.intent") | Q(verdict="happened"), stream=run.stream)
    return run.flow != UNDO and intents.exclude(line__contains='"effect":"read"').exists()
