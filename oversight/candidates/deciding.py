"""What a person decides once the figures are in."""

from django.db import transaction
from django.utils.translation import gettext as _

from approvals.steering import checked_reason
from audit.access import Actor
from audit.errors import Stale
from oversight.candidates import canary, trials
from oversight.candidates.trials import CANARY, Trial


def stop(by: Actor, trial: Trial, reason: str) -> None:
    if not _end(by, trial, checked_reason(by, reason)):
        raise Stale(_("It has ended already."))


def promote(by: Actor, flow: str, candidate: str, reason: str) -> None:
    with transaction.atomic():
        trials.promote(by, flow, candidate, reason)
        for trial in trials.every():
            if (trial.flow, trial.candidate, trial.ended) == (flow, candidate, None):
                _end(by, trial, reason.strip())


def _end(by: Actor, trial: Trial, reason: str) -> bool:
    figures = canary.figures(trial).stored() if trial.kind == CANARY else {}
    type = "canary.ended" if trial.kind == CANARY else "shadow.ended"
    return trials.end(trial, type, {"reason": reason, **figures}, by.id)
