"""Signals: values that whoever started a run sends to it, for `wait_for` to pick up."""

from django.db import transaction

from approvals import sql
from approvals.checkpoints.edits import fitting
from approvals.gate.history import History
from approvals.runs import OPERATING
from approvals.signals import run_ready
from approvals.visibility import get_run
from approvals.words import LIVE, check_signal_name
from audit import log
from audit.access import Actor, Role
from audit.errors import Forbidden, Invalid, Stale, TooLarge
from audit.events import Event, event
from audit.models import Entry
from audit.statements import Change
from audit.stored_files.lifetime import brought_by
from audit.stored_files.store import use
from audit.subjects import MAX_NAME
from audit.values import Json, canonical

MAX_SIGNALS = 1000
_ABOUT_SIGNALS = ("signal.sent", "wait.started", "wait.skipped", "wait.ended")


def send(actor: Actor, run_id: str, name: str, value: Json, key: str | None = None) -> None:
    """Repeating a `key` sends nothing."""
    actor.require(*OPERATING)
    check_signal_name(name)
    if key is not None and not 0 < len(key) <= MAX_NAME:
        raise Invalid(f"An Idempotency-Key must have 1 to {MAX_NAME} characters.")
    run = get_run(actor, run_id)
    if run.drill or not (actor.has(Role.ADMIN) or actor.id in (run.started_by, run.on_behalf_of)):
        raise Forbidden("Only whoever started a run, or an admin, sends it a signal.")
    sent = event("signal.sent", {"name": name, "value": value, "key": key}, actor.id)
    sent.entry |= {"root": run.flow, "flow": run.flow}
    with transaction.atomic():
        head = log.lock(run.stream)
        entries = Entry.objects.filter(stream=run.stream, type__in=_ABOUT_SIGNALS).with_bodies()
        earlier = [entry.event() for entry in entries.order_by("seq")]
        if _is_repeat(sent, [each for each in earlier if each.type == "signal.sent"]):
            return
        run.refresh_from_db()
        if run.status not in LIVE:
            raise Stale(f"This run has already ended as {run.status}.")
        waits = (s[0] for s in History(earlier).steps.values() if s[-1].type != "wait.ended")
        schema: Json = next((w.body["schema"] for w in waits if w.body.get("signal") == name), {})
        fitting(schema, value, "value")
        woken = Change(sql.WAKE_RUN, (sent.time, head.seq + 1, run.id))
        uses = [use(digest, run.stream) for digest in brought_by(actor, value)]
        log.append(head, log.chain(head, [sent]), woken, *uses)
    run_ready.send(None)


def _is_repeat(sent: Event, earlier: list[Event]) -> bool:
    for each in earlier if sent.body["key"] else ():
        if each.body.get("key") == sent.body["key"]:
            if canonical(each.body) != canonical(sent.body):
                raise Stale("This Idempotency-Key was used before, with another signal.")
            return True
    if len(earlier) >= MAX_SIGNALS:
        raise TooLarge(f"A run takes at most {MAX_SIGNALS:,} signals.")
    return False
