"""Takes back checkpoints that a tighter policy or dial has made pointless.

The gate would refuse their approvals anyway. This spares reviewers the work, and shows the
request to those who must now decide it.
"""

from collections.abc import Mapping

from approvals import control
from approvals.checkpoints import decisions, requests
from approvals.control import Control
from approvals.gate import foresight, standing
from approvals.models import Checkpoint
from approvals.policy.verdicts import Proposal, Ruling
from approvals.words import Effect, Kind, Verdict
from audit import log
from audit.events import Event
from audit.language import gettext_noop

BATCH = 100
REASON = gettext_noop("The policy or the dial became stricter while this was waiting.")
_AUTHORITY = ("authenticated_within", "deputies", "escalate", "escalate_to", "escalate_for")
_checked = ""  # The last revision against which this process has checked them all.


def recheck() -> None:
    global _checked
    state, after = control.current(), ""
    pending = Checkpoint.objects.filter(status="pending").exclude(kind=Kind.IN_DOUBT).order_by("id")
    while state.revision != _checked:
        batch = list(pending.filter(id__gt=after)[:BATCH])
        for opened in log.pick((each.stream, each.seq) for each in batch).values():
            if not opened.erased and _outdated(opened, state):
                decisions.withdraw(opened.entry["checkpoint"], REASON, state.policy.version)
        if len(batch) < BATCH:
            _checked = state.revision
        else:
            after = batch[-1].id


def _outdated(opened: Event, state: Control) -> bool:
    body = opened.body
    if "flows" not in body:  # A guard's question about a model call, on which no rule has a say.
        return False
    if (kind := Kind(opened.entry["kind"])) in (Kind.RESULT, Kind.QUESTION):
        return _stricter(foresight.of_consultation(state, body["flows"], kind), opened)
    if "tool" not in body or body.get("plan", {}).get("prose"):
        return _stricter(foresight.of_plan(state, body["flows"], body["plan"])[0], opened)
    call = Proposal.recorded(opened.entry, body)
    ruling = state.judge(call)
    if ruling.verdict is Verdict.DENY:
        return True
    if "departure" in body:
        return _stricter(foresight.of_departure(state, call.flows, ruling), opened)
    # The plan's approval answered those rules, and this checkpoint is for the others.
    if body.get("met_by_plan") and (rest := [g for g in ruling.grounds if not g.by_plan]):
        ruling = Ruling.of(rest)
    unplanned = call.effect is not Effect.READ and body["plan_step"] is None
    return (unplanned and state.demands_plan(call.flows)) or _stricter(ruling, opened)


def _stricter(ruling: Ruling, opened: Event) -> bool:
    if ruling.verdict is not Verdict.ASK:
        return False
    sooner = standing.deadline(opened, ruling) != requests.deadline_of(opened)
    was, now = requests.handling_of(opened), ruling.handling
    if any(was.get(key) != now.get(key) for key in _AUTHORITY):
        return True
    return sooner or not _implies(opened.body["needs"], ruling.needs)


def _implies(asked: Mapping[str, int], needed: Mapping[str, int]) -> bool:
    given = {**asked, "": max(asked.values())}
    return all(given.get(group, 0) >= quorum for group, quorum in needed.items())
