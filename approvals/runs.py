"""Starting and stopping runs, as a person or an agent."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from django.contrib.humanize.templatetags.humanize import intcomma
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from approvals import catalog, control, sql
from approvals.accounts.users import find_user
from approvals.checkpoints import requests
from approvals.checkpoints.decisions import MAX_REASON
from approvals.gate.starting import begin
from approvals.models import Run
from approvals.signals import run_ready
from approvals.visibility import get_run
from approvals.words import LIVE, Status
from audit import log
from audit.access import Actor, Role
from audit.errors import Forbidden, Invalid, Stale, TooLarge
from audit.events import event
from audit.key_files import keyed_hash
from audit.statements import Change, Conflict
from audit.stored_files.lifetime import brought_by
from audit.subjects import MAX_NAME, MAX_SUBJECTS, WHOLE_RUN, subject_key
from audit.templatetags.ui import BADGES
from audit.values import canonical, plain

MAX_INPUT_BYTES = 2**20
OPERATING = (Role.AGENT, Role.REVIEWER, Role.ADMIN)


def start(
    actor: Actor,
    flow: str,
    input: Mapping[str, Any],
    *,
    subjects: Sequence[str] = (),
    on_behalf_of: str | None = None,
    idempotency_key: str | None = None,
) -> str:
    """Returns the id of the new run, or of the one that this key has started before."""
    actor.require(*OPERATING)
    check_names(subjects, idempotency_key)
    body = {"input": _flow(actor, flow).stored_input(input), "subjects": sorted({*subjects})}
    if len(canonical(body["input"])) > MAX_INPUT_BYTES:
        raise TooLarge(
            _("A run's input may have at most %(most)s bytes.")
            % {"most": intcomma(MAX_INPUT_BYTES)}
        )
    requester = pseudonym_of(on_behalf_of) if on_behalf_of is not None else ""
    key = ""
    if idempotency_key is not None:
        key = keyed_hash("idempotency", f"{actor.id}/{idempotency_key}")
        # Of the input as given: validation may fill in a different default each time.
        request = [flow, plain(input), plain(body["subjects"]), requester]
        body["request"] = sha256(canonical(request)).hexdigest()
    tags = {(subject_key(name), WHOLE_RUN) for name in subjects}
    files = brought_by(actor, body["input"])
    state = control.remembered()
    while True:
        try:
            return begin(flow, body, actor.id, requester, key, tags, files=files, state=state)
        except Conflict as conflict:
            if conflict.statement is not sql.CONTROL_AS_SEEN:
                break
            state = control.current()
    earlier = Run.objects.get(idempotency_key=key, idempotency_key__gt="")
    if log.read(earlier.stream, last=1)[0].body.get("request") != body["request"]:
        raise Stale(_("This Idempotency-Key was used before, with other input."))
    return earlier.id


def stop(actor: Actor, run_id: str, reason: str = "") -> None:
    """Final. A call that is already in flight finishes, and its result is kept as evidence."""
    actor.require(*OPERATING)
    if len(reason) > MAX_REASON:
        raise Invalid(
            _("A reason may have at most %(most)s characters.") % {"most": intcomma(MAX_REASON)}
        )
    run = get_run(actor, run_id)
    with transaction.atomic():
        head = log.lock(run.stream)
        run.refresh_from_db()
        if run.status == Status.STOPPED:
            return
        if run.status not in LIVE:
            raise Stale(
                _("This run has already ended as %(status)s.")
                % {"status": BADGES[run.status].lower()}
            )
        pending = log.pick((run.stream, each.seq) for each in run.checkpoints.filter(closed=None))
        withdrawn = [
            requests.about(
                opened, "checkpoint.withdrawn", {"reason": gettext_noop("The run was stopped.")}
            )
            for opened in pending.values()
        ]
        about = {"root": run.flow, "flow": run.flow, "drill": run.drill or None}
        stopped = event("run.stopped", {"error": reason}, actor.id, **about)
        links = log.chain(head, [*withdrawn, stopped])
        row = (stopped.time, Status.STOPPED.value, None, links[-1].head.seq, run.id)
        log.append(head, links, Change(sql.TAKE_RUN, row), *map(requests.close_row, withdrawn))


def retry(actor: Actor, run_id: str) -> None:
    """Replays a blocked run. If its cause is still there, it is blocked again."""
    actor.require(Role.ADMIN)
    run = get_run(actor, run_id)
    with transaction.atomic():
        head = log.lock(run.stream)
        run.refresh_from_db()
        if run.status != Status.BLOCKED:
            raise Stale(
                _("This run is %(status)s, not blocked.") % {"status": BADGES[run.status].lower()}
            )
        retried = event("run.retried", {}, actor.id, root=run.flow, flow=run.flow)
        row = (retried.time, Status.QUEUED.value, retried.time, head.seq + 1, run.id)
        log.append(head, log.chain(head, [retried]), Change(sql.TAKE_RUN, row))
    run_ready.send(None)


def _flow(actor: Actor, name: str) -> catalog.FlowSpec:
    if not actor.reaches(name):
        raise Forbidden(_("This token is not valid for that flow."))
    if name not in catalog.flows:
        known = [each.name for each in catalog.flows.values() if each.entry]
        offer = ", ".join(sorted(filter(actor.reaches, known))) or "none; set OVERSIGHT_FLOWS"
        raise Invalid(
            _("There is no flow %(name)s. Flows that can be started: %(offer)s.")
            % {"name": repr(name[:MAX_NAME]), "offer": offer}
        )
    if not catalog.flows[name].entry:
        raise Invalid(
            _("%(name)s cannot be started from outside. A nested flow needs entry=True.")
            % {"name": name}
        )
    return catalog.flows[name]


def check_names(subjects: Sequence[str], idempotency_key: str | None) -> None:
    if len(subjects) > MAX_SUBJECTS:
        raise Invalid(_("A run may start with at most %(most)s subjects.") % {"most": MAX_SUBJECTS})
    for name in (*subjects, *([] if idempotency_key is None else [idempotency_key])):
        if not name.strip() or len(name) > MAX_NAME:
            raise Invalid(
                _("A subject or Idempotency-Key must have 1 to %(most)s characters.")
                % {"most": MAX_NAME}
            )


def pseudonym_of(username: str) -> str:
    # A misspelt name would quietly let that person decide their own request.
    if user := find_user(username.strip()):
        return user.pseudonym
    raise Invalid(_("on_behalf_of must name a user of Oversight. Name customers in `subjects`."))
