"""Starting and ending shadows and canaries, and promotion. Each takes hold as it is logged."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.contrib.humanize.templatetags.humanize import intcomma
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from approvals import catalog, control
from approvals.gate.versions import MODEL, promoted, version_of
from approvals.models import Run
from approvals.steering import checked_reason
from approvals.words import LIVE, Status, new_id
from audit import log
from audit.access import Actor
from audit.errors import Invalid, NotFound, Stale
from audit.events import SYSTEM, Event, event
from oversight.candidates import STREAM, loaded
from oversight.providers import models_named

SHADOW, CANARY = "shadow", "canary"
MAX_SHARE = 50
MAX_RUNS = 5000
MAX_DOLLARS = 10_000
MAX_NAME = 200


@dataclass
class Trial:
    """One shadow or one canary."""

    started: Event
    ended: Event | None = None

    def __post_init__(self) -> None:
        entry, self.terms = self.started.entry, self.started.body
        self.id: str = entry["trial"]
        self.flow: str = entry["flow"]
        self.candidate: str = entry["candidate"]
        self.version: str | None = entry.get("candidate_version")
        self.kind = self.started.type.partition(".")[0]

    def event(self, type: str, body: dict[str, Any], actor: str = SYSTEM, **fields: Any) -> Event:
        return event(
            type, body, actor, flow=self.flow, candidate=self.candidate, trial=self.id, **fields
        )


def every() -> list[Trial]:
    """Newest first."""
    found: dict[str, Trial] = {}
    for each in log.read(STREAM):
        if each.type.endswith(".started"):
            found[each.entry["trial"]] = Trial(each)
        elif "trial" in each.entry:
            found[each.entry["trial"]].ended = each
    return [*reversed(found.values())]


def running(kind: str) -> list[Trial]:
    if not control.current().state.get(kind):
        return []
    return [trial for trial in every() if trial.kind == kind and not trial.ended]


def get(trial_id: str) -> Trial:
    for trial in every():
        if trial.id == trial_id:
            return trial
    raise NotFound(_("There is no such shadow or canary."))


def comparable(flow: str) -> QuerySet[Run]:
    """A stopped run says nothing about how it would have ended."""
    return Run.objects.filter(flow=flow, drill=False).exclude(status__in=[*LIVE, Status.STOPPED])


def start_shadow(
    by: Actor, flow: str, candidate: str, reason: str, *, runs: int, dollars: Decimal, past: bool
) -> str:
    """Over the latest runs that have ended, or over new ones as they end."""
    reason = _checked(by, flow, candidate, reason)
    if not 1 <= runs <= MAX_RUNS:
        raise Invalid(_("A shadow takes 1 to %(most)s runs.") % {"most": intcomma(MAX_RUNS)})
    if not (dollars.is_finite() and Decimal("0.01") <= dollars <= MAX_DOLLARS):
        cause = _("The spending cap must be between one cent and %(most)s dollars.")
        raise Invalid(cause % {"most": intcomma(MAX_DOLLARS)})
    terms: dict[str, Any] = {"reason": reason, "runs": runs, "cap": int(dollars * 10**6)}
    if past:
        ids = [*comparable(flow).order_by("-id").values_list("id", flat=True)[:runs]]
        if not ids:
            raise Invalid(_("No run of %(flow)s has ended yet.") % {"flow": flow})
        terms |= {"runs": len(ids), "first": ids[-1]}
    return _start(by, "shadow.started", flow, candidate, terms)


def start_canary(by: Actor, flow: str, candidate: str, reason: str, *, share: int) -> str:
    reason = _checked(by, flow, candidate, reason)
    if not 1 <= share <= MAX_SHARE:
        raise Invalid(_("A canary takes 1 to %(most)s percent of runs.") % {"most": MAX_SHARE})
    return _start(
        by, "canary.started", flow, candidate, {"reason": reason, "share": share}, share=share
    )


def _start(
    by: Actor, type: str, flow: str, candidate: str, terms: dict[str, Any], **steering: int
) -> str:
    kind = type.partition(".")[0]
    with control.changing() as state:
        if flow in state.setdefault(kind, {}):
            raise Stale(
                _("One of this kind is running for %(flow)s. End it first.") % {"flow": flow}
            )
        trial_id, version = new_id(), version_of(candidate)
        state[kind][flow] = {"id": trial_id, "candidate": candidate, "version": version, **steering}
        about = {"candidate": candidate, "candidate_version": version, "trial": trial_id}
        log.record(STREAM, event(type, terms, by.id, flow=flow, **about))
    return trial_id


def end(trial: Trial, type: str, body: dict[str, Any], actor: str = SYSTEM) -> bool:
    """False if it had ended already."""
    with control.changing() as state:
        if state[trial.kind].get(trial.flow, {}).get("id") != trial.id:
            return False
        del state[trial.kind][trial.flow]
        log.record(STREAM, trial.event(type, body, actor))
    return True


def promote(by: Actor, flow: str, candidate: str, reason: str) -> None:
    """Gives it all new runs. The caller ends its trials, in the same transaction."""
    reason, version = _checked(by, flow, candidate, reason), version_of(candidate)
    with control.changing() as state:
        before = state.setdefault("promoted", {}).get(flow, [])
        kept = [name for name in before if _replaces(name) not in (None, _replaces(candidate))]
        state["promoted"][flow] = [*kept, candidate]
        tried = [
            t.id for t in every() if (t.flow, t.candidate, t.version) == (flow, candidate, version)
        ]
        body = {"reason": reason, "trials": tried, "before": before}
        about = {"flow": flow, "candidate": candidate, "candidate_version": version}
        log.record(STREAM, event("candidate.promoted", body, by.id, **about))


def retire(by: Actor, flow: str, candidate: str, reason: str) -> None:
    """Takes a promotion back, for new runs."""
    reason = checked_reason(by, reason)
    with control.changing() as state:
        if candidate not in state.get("promoted", {}).get(flow, ()):
            raise Stale(_("That candidate is not promoted for this flow."))
        state["promoted"][flow].remove(candidate)
        about = {"flow": flow, "candidate": candidate}
        log.record(STREAM, event("candidate.retired", {"reason": reason}, by.id, **about))


def _replaces(candidate: str) -> str | None:
    if candidate.startswith(MODEL):
        return MODEL
    return catalog.candidates[candidate].name if candidate in catalog.candidates else None


def _checked(by: Actor, flow: str, candidate: str, reason: str) -> str:
    reason, state = checked_reason(by, reason), control.current()
    if flow not in catalog.flows or not catalog.flows[flow].entry:
        cause = _("There is no flow %(name)s that can be started.")
        raise Invalid(cause % {"name": repr(flow[:MAX_NAME])})
    if candidate.startswith(MODEL) and len(candidate) <= MAX_NAME:
        allowed = state.policy.bounds((flow,)).providers
        for model in models_named(candidate.removeprefix(MODEL)):
            if allowed is not None and model.provider not in allowed:
                cause = _("Policy does not let the data of %(flow)s go to %(provider)s.")
                raise Invalid(cause % {"flow": flow, "provider": model.provider})
    elif candidate not in loaded(flow):
        cause = _("%(flow)s has no candidate %(name)s. Name a loaded one, or model:NAME.")
        raise Invalid(cause % {"flow": flow, "name": repr(candidate[:MAX_NAME])})
    if candidate in promoted(state, flow):
        raise Stale(_("It has been promoted already."))
    return reason
