"""Settling a checkpoint: by a person's decision, or by its deadline."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from django.utils.formats import number_format
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from approvals import catalog, sql
from approvals.checkpoints import edits, requests, votes
from approvals.checkpoints.narrowing import StepChanges, narrow
from approvals.drills import ending
from approvals.signals import run_ready
from approvals.words import CheckpointStatus, Kind, is_id
from audit import database, log
from audit.access import Actor, Role
from audit.errors import Forbidden, Invalid, NotFound, Stale, Unconfirmed
from audit.events import Event, Head
from audit.language import gettext_noop
from audit.statements import Change, Conflict
from audit.values import Json

MAX_REASON = 10_000
VERDICTS = {
    Kind.PLAN: ("approve", "reject", "send_back"),
    Kind.ACTION: ("approve", "reject"),
    Kind.RESULT: ("approve", "reject", "send_back"),
    Kind.QUESTION: ("answer", "reject"),
    Kind.IN_DOUBT: ("happened", "not_happened"),
}
_WITH_RESULT = {(Kind.IN_DOUBT, "happened"), (Kind.QUESTION, "answer"), (Kind.RESULT, "approve")}


@dataclass(frozen=True)
class Decision:
    verdict: str
    digest: str  # Of what the reviewer was shown.
    reason: str = ""
    arguments: dict[str, Json] | None = None  # Edits, with the approval of an action.
    result: Json = None  # What happened, the answer, or a result as edited.
    steps: StepChanges | None = None  # Edits, with the approval of a plan.
    context: Mapping[str, Json] = field(default_factory=dict)  # How it was made, for the log.


@dataclass(frozen=True)
class Snapshot:
    """A checkpoint as of one head of its stream. A commit from an older head is refused."""

    run_id: str
    root: str
    requesters: tuple[str, str]
    status: str
    opened: Event
    votes: list[Event]
    head: Head

    @property
    def for_requester(self) -> bool:
        return self.opened.entry.get("audience") == "requester"

    @property
    def overdue(self) -> bool:
        deadline = requests.deadline_of(self.opened)
        return deadline is not None and deadline <= datetime.now(UTC)

    @property
    def readable(self) -> bool:
        return not any(event.erased for event in (self.opened, *self.votes))

    @property
    def given(self) -> list[dict[str, Any]]:
        """The approvals so far, as `votes.vote_of` made them."""
        return [vote.body["votes"][-1] for vote in self.votes]

    @property
    def spoken_for(self) -> set[str]:
        """Those who cannot approve it any more, in person or through a deputy."""
        voted = (who for vote in self.given for who in (vote["actor"], *vote.get("deputy_for", ())))
        return {*self.requesters, *self.opened.body.get("barred", ()), *voted}

    def seat_of(self, actor: Actor) -> Actor:
        """A deputy borrows each group from one person who could still have voted."""
        if not actor.lent:
            return actor
        own = (vote for vote in self.given if vote["actor"] == actor.id)
        gone = self.spoken_for.difference(*(vote.get("deputy_for", ()) for vote in own))
        wanted = {*self.opened.body["needs"], requests.handling_of(self.opened).get("escalate_to")}
        lenders = {g: who for who, g in sorted(actor.lent) if g in wanted and who not in gone}
        return actor.borrowing(frozenset((who, group) for group, who in lenders.items()))


def snapshot(checkpoint_id: str) -> Snapshot:
    found = database.rows(sql.READ_CHECKPOINT, checkpoint_id) if is_id(checkpoint_id) else []
    if not found:
        raise NotFound(_("There is no such checkpoint."))
    run_id, root, started_by, on_behalf_of, status = found[0][:5]
    events = [Event.parse(*row[5:]) for row in found]
    voted = (event for event in events if event.type == "checkpoint.voted")
    given = [vote for vote in voted if vote.entry["checkpoint"] == checkpoint_id]
    head = log.head_after(events[-1])
    return Snapshot(run_id, root, (started_by, on_behalf_of), status, events[0], given, head)


def require_decider(actor: Actor, seen: Snapshot) -> None:
    """Raises unless this person may decide this checkpoint now."""
    if seen.for_requester:
        if actor.id not in seen.requesters:
            raise Forbidden(_("This question is for whoever started the run."))
    else:
        actor.require(Role.REVIEWER)
        if actor.id in seen.requesters:
            raise Forbidden(
                _("Nobody decides on a run that they started or that was started for them.")
            )
    if not actor.reaches(seen.root):
        raise Forbidden(_("This token is not valid for the flow %(flow)s.") % {"flow": seen.root})
    if seen.status != CheckpointStatus.PENDING:
        status = _(seen.status.replace("_", " "))
        raise Stale(_("This checkpoint is settled: %(status)s.") % {"status": status})
    groups = requests.deciding_groups(seen.opened.body["needs"])
    seat = seen.seat_of(actor)
    held = votes.groups_of(votes.vote_of(seat, seen.opened), requests.handling_of(seen.opened))
    if groups and held.isdisjoint(groups) and not seen.for_requester:
        if not seat.borrowed.isdisjoint(groups):
            raise Forbidden(_("A rule does not let a deputy decide this."))
        if not actor.borrowed.isdisjoint(groups):
            raise Forbidden(_("The person whose deputy you are has no vote left here."))
        cause = _("This is for the group %(groups)s to decide.")
        raise Forbidden(cause % {"groups": " / ".join(groups)})


def require_confirmed(actor: Actor, opened: Event) -> None:
    if not votes.confirmed(votes.vote_of(actor, opened), requests.handling_of(opened)):
        raise Unconfirmed(
            _("A rule wants this decided in the browser, just after you confirm who you are.")
        )


def decide(actor: Actor, checkpoint_id: str, decision: Decision) -> Event:
    if decision.verdict != "answer":
        actor.require(Role.REVIEWER)
    late = False
    while True:
        seen = snapshot(checkpoint_id)
        require_decider(actor, seen)
        if late or seen.overdue:
            expire(checkpoint_id)
            raise Stale(_("The deadline has passed, so this checkpoint has expired."))
        if decision.digest != seen.opened.entry["digest"]:
            raise Stale(_("The digest is not that of this checkpoint. Look at it again."))
        deadline = requests.deadline_of(seen.opened)
        in_time = [Change(sql.BEFORE_DEADLINE, (deadline,))] if deadline else []
        event = _event(seen.seat_of(actor), seen, decision)
        try:
            _commit(seen, event, *in_time)
        except Conflict as conflict:
            late = conflict.statement is sql.BEFORE_DEADLINE
        else:
            return event


def expire(checkpoint_id: str) -> None:
    while (seen := snapshot(checkpoint_id)).status == CheckpointStatus.PENDING:
        body = {"reason": gettext_noop("Nobody decided before the deadline.")}
        try:
            _commit(
                seen, requests.about(seen.opened, "checkpoint.expired", body, verdict="expired")
            )
        except Conflict:
            continue
        return


def withdraw(checkpoint_id: str, reason: str, policy_version: int) -> None:
    """Sends the run through the gate again, unless the checkpoint is settled."""
    while (seen := snapshot(checkpoint_id)).status == CheckpointStatus.PENDING:
        body, versions = {"reason": reason}, seen.opened.entry["versions"]
        versions = versions | {"policy": policy_version}
        with suppress(Conflict):
            _commit(
                seen, requests.about(seen.opened, "checkpoint.withdrawn", body, versions=versions)
            )


def _commit(seen: Snapshot, event: Event, *conditions: Change) -> None:
    if "drill" in seen.opened.entry:
        ending.end(seen.head, event, *conditions)
        return
    links = log.chain(seen.head, [event])
    if event.type == "checkpoint.voted":
        voter = (event.entry["checkpoint"], event.entry["actor"])
        log.append(seen.head, links, *conditions, Change(sql.END_CLAIM, voter))
        return
    woken = Change(sql.WAKE_RUN, (event.time, links[0].head.seq, seen.run_id))
    log.append(seen.head, links, woken, requests.close_row(event), *conditions)
    run_ready.send(None)


def _event(actor: Actor, seen: Snapshot, decision: Decision) -> Event:
    _check_form(seen.opened, decision)
    # Saying no is always safe.
    if decision.verdict not in ("reject", "send_back"):
        require_confirmed(actor, seen.opened)
    body = {"via": "api", **decision.context, "reason": decision.reason.strip()}
    body["role"] = "requester" if seen.for_requester else str(Role.REVIEWER)
    body["groups"] = sorted(actor.groups)
    if decision.verdict == "approve":
        return _approval(actor, seen, decision, body)
    if decision.verdict == "happened":
        tool = catalog.loaded_tool(seen.opened.entry["tool"])
        body["result"] = tool.stored_result(decision.result)
    elif decision.verdict == "not_happened":
        _require_no_late_result(seen)
    elif decision.verdict == "answer":
        body["result"] = edits.fitting(seen.opened.body["schema"], decision.result)
    # A requester's answer is data for the flow. It must never count as oversight.
    type = "checkpoint.answered" if seen.for_requester else "checkpoint.decided"
    return requests.about(seen.opened, type, body, actor.id, verdict=decision.verdict)


def _approval(actor: Actor, seen: Snapshot, decision: Decision, body: dict[str, Json]) -> Event:
    opened, changed = seen.opened, _changes(seen.opened, decision)
    # Earlier votes were for something else if this is edited.
    body["votes"] = _votes(actor, seen, [] if changed else seen.given)
    enough = votes.satisfied(opened.body["needs"], body["votes"], requests.handling_of(opened))
    # One vote settles a drill, so that its reviewer is told at once.
    if not (changed or enough or "drill" in opened.entry):
        # Only the vote that settles it carries the verdict, which is what the gate looks for.
        return requests.about(opened, "checkpoint.voted", body, actor.id)
    fields: dict[str, Any] = {"verdict": "approve"}
    if changed:
        again = not enough or bool(changed.get("raised"))  # As edited, it is put to people anew.
        body |= {**changed, "shown": decision.digest, "again": again}
        edited = {"value": changed["result"]} if "result" in changed else changed
        fields |= {"digest": requests.digest_of(opened.body | edited), "edited": True}
    return requests.about(opened, "checkpoint.decided", body, actor.id, **fields)


def _changes(opened: Event, decision: Decision) -> dict[str, Json]:
    if decision.arguments:
        return edits.edit(opened, decision.arguments)
    if decision.steps:
        return narrow(opened.body["plan"], decision.steps)
    return {} if decision.result is None else edits.edit_result(opened, decision.result)


def _require_no_late_result(seen: Snapshot) -> None:
    own = [
        e for e in log.read(seen.head.stream) if e.entry.get("step") == seen.opened.entry["step"]
    ]
    if any(event.type == "step.late" and event.body["type"] == "tool.result" for event in own):
        raise Stale(
            _("The tool has returned since, so it did happen. Its result is in the timeline.")
        )


def _votes(actor: Actor, seen: Snapshot, given: list[dict[str, Json]]) -> list[dict[str, Json]]:
    if actor.id in seen.opened.body.get("barred", ()):
        raise Forbidden(_("You raised a number here, so someone else must approve it."))
    if any(vote["actor"] == actor.id for vote in given):
        raise Stale(_("You have approved this already. It is waiting for another reviewer."))
    if any(actor.id in vote.get("deputy_for", ()) for vote in given):
        raise Stale(_("Your deputy has approved this for you. It is waiting for another reviewer."))
    return [*given, votes.vote_of(actor, seen.opened)]


def verdicts_for(opened: Event) -> tuple[str, ...]:
    # The flow is in the middle of a call there, and cannot plan again.
    kind = Kind.ACTION if "departure" in opened.body else Kind(opened.entry["kind"])
    return ("answer",) if "audience" in opened.entry else VERDICTS[kind]


def _check_form(opened: Event, decision: Decision) -> None:
    given, verdicts = (Kind(opened.entry["kind"]), decision.verdict), verdicts_for(opened)
    if decision.verdict not in verdicts:
        raise Invalid(
            _("The verdict here must be %(verdicts)s.")
            % {"verdicts": pgettext("between roles", " or ").join(verdicts)}
        )
    if decision.verdict == "reject" and not decision.reason.strip():
        raise Invalid(_("A rejection needs a reason."))
    if decision.verdict == "send_back" and not decision.reason.strip():
        raise Invalid(_("Sending it back needs a reason that says what to change."))
    if len(decision.reason) > MAX_REASON:
        most = {"most": number_format(MAX_REASON, force_grouping=True)}
        raise Invalid(_("A reason may have at most %(most)s characters.") % most)
    if decision.arguments and given != (Kind.ACTION, "approve"):
        raise Invalid(_("Arguments can be edited only when approving an action."))
    if decision.steps and (given != (Kind.PLAN, "approve") or "departure" in opened.body):
        raise Invalid(_("Steps can be changed only when approving a whole plan."))
    if decision.result is not None and given not in _WITH_RESULT:
        raise Invalid(_("A result belongs only with `happened`, `answer` or a result's approval."))
