"""Settling a checkpoint: by a person's decision, or by its deadline."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from approvals import catalog, sql
from approvals.checkpoints import requests
from approvals.checkpoints.edits import edit
from approvals.signals import run_ready
from approvals.words import CheckpointStatus, Kind, Status, is_id
from audit import database, log
from audit.access import Actor, Role
from audit.database import Conflict
from audit.errors import Forbidden, Invalid, NotFound, Stale
from audit.events import Event, Head
from audit.statements import Change
from audit.values import Json

MAX_REASON = 10_000
VERDICTS = {
    Kind.PLAN: ("approve", "reject"),
    Kind.ACTION: ("approve", "reject"),
    Kind.IN_DOUBT: ("happened", "not_happened"),
}


@dataclass(frozen=True)
class Decision:
    verdict: str
    digest: str  # Of what the reviewer was shown.
    reason: str = ""
    arguments: dict[str, Json] | None = None  # Edits, with an approval.
    result: Json = None  # With `happened`.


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
    def overdue(self) -> bool:
        deadline = requests.deadline_of(self.opened)
        return deadline is not None and deadline <= datetime.now(UTC)


def snapshot(checkpoint_id: str) -> Snapshot:
    found = database.rows(sql.READ_CHECKPOINT, checkpoint_id) if is_id(checkpoint_id) else []
    if not found:
        raise NotFound("There is no such checkpoint.")
    run_id, root, started_by, on_behalf_of, status, _, _ = found[0]
    events = [Event.parse(line, body) for *_, line, body in found]
    voted = (event for event in events if event.type == "checkpoint.voted")
    votes = [vote for vote in voted if vote.entry["checkpoint"] == checkpoint_id]
    head = log.head_after(events[-1])
    return Snapshot(run_id, root, (started_by, on_behalf_of), status, events[0], votes, head)


def require_decider(actor: Actor, seen: Snapshot) -> None:
    """Raises unless this person may decide this checkpoint now."""
    actor.require(Role.REVIEWER)
    if actor.id in seen.requesters:
        raise Forbidden("Nobody decides on a run that they started or that was started for them.")
    if not actor.reaches(seen.root):
        raise Forbidden(f"This token is not valid for the flow {seen.root}.")
    if seen.status != CheckpointStatus.PENDING:
        raise Stale(f"This checkpoint is settled: {seen.status.replace('_', ' ')}.")
    groups = requests.deciding_groups(seen.opened.body["needs"])
    if groups and actor.groups.isdisjoint(groups):
        raise Forbidden(f"This is for the group {' or '.join(groups)} to decide.")


def decide(actor: Actor, checkpoint_id: str, decision: Decision) -> Event:
    actor.require(Role.REVIEWER)
    late = False
    while True:
        seen = snapshot(checkpoint_id)
        require_decider(actor, seen)
        if late or seen.overdue:
            expire(checkpoint_id)
            raise Stale("The deadline has passed, so this checkpoint has expired.")
        if decision.digest != seen.opened.entry["digest"]:
            raise Stale("The digest is not that of this checkpoint. Look at it again.")
        deadline = requests.deadline_of(seen.opened)
        in_time = [Change(sql.BEFORE_DEADLINE, (deadline,))] if deadline else []
        event = _event(actor, seen, decision)
        try:
            _commit(seen, event, *in_time)
        except Conflict as conflict:
            late = conflict.statement is sql.BEFORE_DEADLINE
        else:
            return event


def expire(checkpoint_id: str) -> None:
    while (seen := snapshot(checkpoint_id)).status == CheckpointStatus.PENDING:
        body = {"reason": "Nobody decided before the deadline."}
        try:
            _commit(
                seen, requests.about(seen.opened, "checkpoint.expired", body, verdict="expired")
            )
        except Conflict:
            continue
        return


def withdraw(seen: Snapshot, reason: str, policy_version: int) -> None:
    """Sends the run through the gate again. Raises `Conflict` if the snapshot is out of date."""
    versions = seen.opened.entry["versions"] | {"policy": policy_version}
    _commit(
        seen,
        requests.about(seen.opened, "checkpoint.withdrawn", {"reason": reason}, versions=versions),
    )


def _commit(seen: Snapshot, event: Event, *conditions: Change) -> None:
    links = log.chain(seen.head, [event])
    if event.type == "checkpoint.voted":
        log.append(seen.head, links, *conditions)
        return
    queued = (event.time, Status.QUEUED.value, event.time, links[0].head.seq, seen.run_id)
    resume = [Change(sql.TAKE_RUN, queued), requests.close_row(event)]
    log.append(seen.head, links, *resume, *conditions)
    run_ready.send(None)


def _event(actor: Actor, seen: Snapshot, decision: Decision) -> Event:
    _check_form(Kind(seen.opened.entry["kind"]), decision)
    body: dict[str, Any] = {"reason": decision.reason.strip(), "groups": sorted(actor.groups)}
    fields: dict[str, Any] = {"verdict": decision.verdict}
    settles = True
    if decision.verdict == "happened":
        body["result"] = _tool(seen).stored_result(decision.result)
    elif decision.verdict == "not_happened":
        _require_no_late_result(seen)
    elif decision.verdict == "approve":
        if decision.arguments and (edits := edit(_tool(seen), seen.opened, decision.arguments)):
            body |= {**edits, "shown": decision.digest}
            fields |= {"digest": requests.digest_of(seen.opened.body | edits), "edited": True}
        # Earlier votes were for other arguments if these are edited. The gate then asks anew.
        edited = "arguments" in body
        body["votes"] = _votes(actor, seen, [] if edited else seen.votes)
        settles = edited or requests.satisfied(seen.opened.body["needs"], body["votes"])
    type = "checkpoint.decided" if settles else "checkpoint.voted"
    # Only the vote that settles it carries the verdict, which is what the gate looks for.
    return requests.about(seen.opened, type, body, actor.id, **(fields if settles else {}))


def _require_no_late_result(seen: Snapshot) -> None:
    own = [
        e for e in log.read(seen.head.stream) if e.entry.get("step") == seen.opened.entry["step"]
    ]
    if any(event.type == "step.late" and event.body["type"] == "tool.result" for event in own):
        raise Stale("The tool has returned since, so it did happen. Its result is in the timeline.")


def _votes(actor: Actor, seen: Snapshot, earlier: list[Event]) -> list[dict[str, Json]]:
    if actor.id in seen.opened.body.get("barred", ()):
        raise Forbidden("You raised a number here, so someone else must approve it.")
    votes = [{"actor": vote.entry["actor"], "groups": vote.body["groups"]} for vote in earlier]
    if any(vote["actor"] == actor.id for vote in votes):
        raise Stale("You have approved this already. It is waiting for another reviewer.")
    return [*votes, {"actor": actor.id, "groups": sorted(actor.groups)}]


def _check_form(kind: Kind, decision: Decision) -> None:
    if decision.verdict not in VERDICTS[kind]:
        raise Invalid(f"The verdict here must be {' or '.join(VERDICTS[kind])}.")
    if decision.verdict == "reject" and not decision.reason.strip():
        raise Invalid("A rejection needs a reason.")
    if len(decision.reason) > MAX_REASON:
        raise Invalid(f"A reason may have at most {MAX_REASON:,} characters.")
    if decision.arguments and (kind, decision.verdict) != (Kind.ACTION, "approve"):
        raise Invalid("Arguments can be edited only when approving an action.")
    if decision.result is not None and decision.verdict != "happened":
        raise Invalid("A result belongs only with the verdict `happened`.")


def _tool(seen: Snapshot) -> catalog.ToolSpec:
    name = seen.opened.entry["tool"]
    if name not in catalog.tools:
        raise Invalid(f"The tool {name} is no longer loaded, so its values cannot be checked.")
    return catalog.tools[name]
