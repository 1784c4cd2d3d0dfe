"""An outside agent's conversation is a run that stays `running`, and that no worker claims."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Value
from django.db.models.functions import Concat

from approvals import outside, runs, sql
from approvals.gate.starting import begin
from approvals.models import Run
from approvals.words import Status, stream_of
from audit import database
from audit.access import Actor, Role
from audit.errors import Forbidden, Invalid
from audit.events import SYSTEM, event
from audit.key_files import keyed_hash
from audit.models import Entry
from audit.statements import Conflict
from audit.subjects import WHOLE_RUN, subject_key
from oversight.gateway import journal

MAX_ID = 200
IDLE = timedelta(days=1)
BATCH = 100


def of(
    actor: Actor,
    agent: str,
    conversation_id: str,
    *,
    subjects: Sequence[str] = (),
    on_behalf_of: str | None = None,
) -> str:
    """The run's id. An id whose run has completed gets a new one; a stopped run stays its run."""
    while not (found := find(actor, agent, conversation_id)):
        key = _key(actor, agent, conversation_id)
        runs.check_names(subjects, None)
        requester = "" if on_behalf_of is None else runs.pseudonym_of(on_behalf_of)
        body = {"input": {"conversation": conversation_id}, "subjects": sorted({*subjects})}
        tags = {(subject_key(name), WHOLE_RUN) for name in subjects}
        outside.enrol(agent)
        try:
            with transaction.atomic():
                run_id = begin(agent, body, actor.id, requester, key, tags, outside=True)
                Run.objects.filter(id=run_id).update(status=Status.RUNNING, due=None)
        except Conflict:
            continue
        return run_id
    return found


def find(actor: Actor, agent: str, conversation_id: str) -> str | None:
    actor.require(Role.AGENT)
    outside.check_name(agent)
    if not actor.reaches(agent):
        raise Forbidden(f"This token is not valid for the agent {agent}.")
    check_id(conversation_id, "A conversation's id")
    found = database.rows(sql.FIND_RUN, _key(actor, agent, conversation_id))
    return found[0][0] if found else None


def _key(actor: Actor, agent: str, conversation_id: str) -> str:
    return keyed_hash("conversation", f"{actor.id}/{agent}/{conversation_id}")


def check_id(text: str, what: str) -> None:
    if not text.strip() or len(text) > MAX_ID:
        raise Invalid(f"{what} must have 1 to {MAX_ID} characters.")


def end(actor: Actor, run: str) -> None:
    """Completes the run, and withdraws whatever it still has in the inbox."""
    _complete(journal.own(actor, run), actor.id)


def end_idle() -> None:
    """A conversation that waits for a person is not idle: its checkpoint has a deadline."""
    since = datetime.now(UTC) - IDLE
    stream = Concat(Value(stream_of("")), OuterRef("id"))
    lately = Entry.objects.filter(stream=stream, time__gt=since)
    talking = Run.objects.filter(status=Status.RUNNING, due=None, created__lt=since)
    idle = talking.exclude(Exists(lately)).exclude(checkpoints__status="pending")
    for run_id in idle.values_list("id", flat=True)[:BATCH]:
        if talk := journal.load(run_id):
            _complete(talk, SYSTEM)


def _complete(talk: journal.Conversation, actor: str) -> None:
    def complete() -> None:
        if not talk.ended:
            about = {"root": talk.agent, "flow": talk.agent}
            talk.commit(event("run.completed", {"result": None}, actor, **about))

    talk.change(complete)
    Run.objects.filter(id=talk.run_id, status=Status.COMPLETED).update(idempotency_key="")
