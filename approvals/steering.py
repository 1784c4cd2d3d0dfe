"""The dial, halts and freezes. Each takes hold in the transaction that logs it."""

from datetime import UTC, datetime
from typing import Any

from django.utils.translation import gettext as _

from approvals import catalog, control, outside
from approvals.control import EVERYTHING, Freeze
from approvals.models import Run
from approvals.signals import run_ready
from approvals.words import Dial, Status, new_id
from audit import log, reasons
from audit.access import Actor, Role
from audit.errors import Invalid, Stale
from audit.events import event, timestamp
from audit.models import Entry

STREAM = "control"
MAX_FREEZES = 200


def set_dial(by: Actor, flow: str, dial: Dial, reason: str) -> None:
    reason = checked_reason(by, reason)
    if not outside.is_agent(flow) and _flow(flow).plan_first and dial is Dial.POLICY:
        raise Invalid(
            _("The code of %(flow)s demands a plan first, and the dial cannot lift that.")
            % {"flow": flow}
        )
    with control.changing() as state:
        dials = state.setdefault("dials", {})
        before, dials[flow] = dials.get(flow, Dial.POLICY.value), dial.value
        _log(by, "dial.set", flow, reason, before=before, after=dial.value)


def halt(by: Actor, scope: str, reason: str) -> None:
    """No intent in the scope commits after this does. Runs are held, and calls in flight finish."""
    reason = checked_reason(by, reason)
    _require_scope(scope)
    with control.changing() as state:
        time = timestamp(datetime.now(UTC))
        state.setdefault("halts", {})[scope] = {"reason": reason, "by": by.id, "time": time}
        _log(by, "halt.set", scope, reason)


def lift_halt(by: Actor, scope: str, reason: str) -> None:
    reason = checked_reason(by, reason)
    with control.changing() as state:
        if state.get("halts", {}).pop(scope, None) is None:
            raise Stale(_("That halt has been lifted already."))
        # The gate holds again those that another halt still covers.
        if EVERYTHING not in state["halts"]:
            Run.objects.filter(status=Status.QUEUED, due=None).update(due=datetime.now(UTC))
        _log(by, "halt.lifted", scope, reason)
    run_ready.send(None)


def freeze(
    by: Actor, scope: str, reason: str, start: datetime | None = None, end: datetime | None = None
) -> str:
    """Denies writes from `start`, or from now, until `end` or until it is lifted."""
    reason, now = checked_reason(by, reason), datetime.now(UTC)
    _require_scope(scope)
    start = max(start or now, now)
    if end and end <= start:
        raise Invalid(_("A freeze must end after it starts, and in the future."))
    period = {"id": new_id(), "start": timestamp(start), "end": end and timestamp(end)}
    with control.changing() as state:
        kept = [each for each in state.get("freezes", []) if not Freeze.read(each).over(now)]
        if len(kept) >= MAX_FREEZES:
            raise Invalid(
                _("At most %(most)s freezes can be in force or scheduled.") % {"most": MAX_FREEZES}
            )
        state["freezes"] = [*kept, {**period, "scope": scope, "reason": reason, "by": by.id}]
        _log(by, "freeze.set", scope, reason, **period)
    return str(period["id"])


def lift_freeze(by: Actor, freeze_id: str, reason: str) -> None:
    reason = checked_reason(by, reason)
    with control.changing() as state:
        found = [each for each in state.get("freezes", []) if each["id"] == freeze_id]
        if not found:
            raise Stale(_("That freeze has been lifted already."))
        state["freezes"].remove(found[0])
        _log(by, "freeze.lifted", found[0]["scope"], reason, id=freeze_id)


def checked_reason(by: Actor, reason: str) -> str:
    by.require(Role.ADMIN)
    return reasons.checked_reason(reason)


def _flow(name: str) -> catalog.FlowSpec:
    if name not in catalog.flows:
        raise Invalid(_("There is no flow %(name)s.") % {"name": repr(name[:100])})
    return catalog.flows[name]


def _require_scope(scope: str) -> None:
    # Workers may still run a flow that the code here has lost.
    ran = scope.isidentifier() and Entry.objects.filter(flow=scope).exists()
    if not (scope == EVERYTHING or ran or outside.is_agent(scope)):
        _flow(scope)


def _log(by: Actor, type: str, scope: str, reason: str, **more: Any) -> None:
    flow = None if scope == EVERYTHING else scope
    log.record(STREAM, event(type, {"scope": scope, "reason": reason, **more}, by.id, flow=flow))
