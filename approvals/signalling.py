"""Signals: values that whoever started a run sends to it, for `wait_for` to pick up."""

import orjson
from django.db import transaction
from django.db.models import Q

from approvals import sql
from approvals.checkpoints.edits import fitting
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
        if _is_repeat(sent, run.stream):
            return
        run.refresh_from_db()
        if run.status not in LIVE:
            raise Stale(f"This run has already ended as {run.status}.")
        waits = _open_waits(run.stream)
        schema: Json = next((w.body["schema"] for w in waits if w.body.get("signal") == name), {})
        fitting(schema, value, "value")
        woken = Change(sql.WAKE_RUN, (sent.time, head.seq + 1, run.id))
        uses = [use(digest, run.stream) for digest in brought_by(actor, value)]
        log.append(head, log.chain(head, [sent]), woken, *uses)
    run_ready.send(None)


def _open_waits(stream: str) -> list[Event]:
    waits = Entry.objects.filter(stream=stream, type__in=("wait.started", "wait.ended"))
    entries = map(orjson.loads, waits.order_by("seq").values_list("line", flat=True))
    last = {entry["step"]: entry for entry in entries}.values()
    places = [(stream, entry["seq"]) for entry in last if entry["type"] == "wait.started"]
    started = log.pick(places)
    return [started[place] for place in places]


def _is_repeat(sent: Event, stream: str) -> bool:
    earlier = Entry.objects.filter(stream=stream, type="signal.sent")
    # The database picks the likely ones, since all of their values may come to a gigabyte.
    mark = canonical({"key": sent.body["key"]}).decode().strip("{}")
    alike = earlier.with_bodies().filter(Q(body__contains=mark))
    for each in map(Entry.event, alike.iterator(1) if sent.body["key"] else ()):
        if each.body.get("key") == sent.body["key"]:
            if canonical(each.body) != canonical(sent.body):
                raise Stale("This Idempotency-Key was used before, with another signal.")
            return True
    if earlier.count() >= MAX_SIGNALS:
        raise TooLarge(f"A run takes at most {MAX_SIGNALS:,} signals.")
    return False
