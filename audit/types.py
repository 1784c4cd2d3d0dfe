"""Every type of event: the words that pages use for it, and what it is evidence for."""

from typing import NamedTuple


class EventType(NamedTuple):
    words: str
    paragraphs: tuple[str, ...]  # Of the EU AI Act. The mapping is our reading, not legal advice.


def _type(words: str, paragraphs: str) -> EventType:
    return EventType(words, tuple(paragraphs.split()))


TYPES = {
    "run.started": _type("Run started", "12(1) 26(1) 86(1)"),
    "run.named": _type("Run named", "12(1)"),
    "run.blocked": _type("Run blocked", "12(2) 15(4) 14(4)(a)"),
    "run.retried": _type("Blocked run tried again", "14(4)(e) 15(4)"),
    "run.held": _type("Run held by a halt", "14(4)(e) 26(5)"),
    "run.completed": _type("Run completed", "12(1) 15(1) 72(2) 86(1)"),
    "run.rejected": _type("Run ended by a rejection", "14(4)(d) 72(2) 86(1)"),
    "run.denied": _type("Run ended by a denial", "9(2) 14(2) 72(2)"),
    "run.expired": _type("Run ended by an expiry", "14(4)(a) 72(2)"),
    "run.stopped": _type("Run stopped", "14(4)(e)"),
    "run.failed": _type("Run failed", "9(2) 12(2) 15(1) 72(2)"),
    "flow.entered": _type("Nested flow entered", "12(1) 72(2)"),
    "value.recorded": _type("Time, id or random number recorded", "12(1)"),
    "model.intent": _type("Model asked", "12(1) 12(2)"),
    "model.answered": _type("Model answered", "12(1) 15(1) 72(2) 86(1)"),
    "model.error": _type("Model attempt failed", "12(2) 15(4)"),
    "model.failed": _type("Decision point failed", "12(2) 15(1) 15(4)"),
    "tool.intent": _type("Tool about to run", "12(1) 14(3)"),
    "tool.result": _type("Tool returned", "12(1) 86(1)"),
    "tool.error": _type("Tool attempt failed", "12(2) 15(4)"),
    "tool.failed": _type("Tool failed", "12(2) 15(4)"),
    "tool.reconciled": _type("Tool's outcome looked up", "15(4)"),
    "guard.ruled": _type("Guards checked a flow's result", "9(2) 14(2)"),
    "step.refused": _type("Call refused", "9(2) 14(2) 15(5)"),
    "step.late": _type("Late result, kept as evidence", "12(1) 14(4)(e) 15(4)"),
    "checkpoint.opened": _type("Person asked", "14(1) 14(3) 14(4)(c)"),
    "checkpoint.voted": _type("Approval given, more needed", "14(1) 26(2)"),
    "checkpoint.decided": _type("Person decided", "14(1) 14(4)(b) 14(4)(d) 26(2) 86(1)"),
    "checkpoint.expired": _type("Checkpoint expired", "14(1) 14(4)(a)"),
    "checkpoint.withdrawn": _type("Checkpoint withdrawn", "14(3)"),
    "policy.drafted": _type("Policy draft changed", "9(2) 14(3)"),
    "policy.discarded": _type("Policy draft discarded", "9(2) 14(3)"),
    "policy.proposed": _type("Policy change proposed", "9(2) 14(3)"),
    "policy.withdrawn": _type("Policy proposal withdrawn", "9(2) 14(3)"),
    "policy.declined": _type("Policy proposal declined", "9(2) 14(3)"),
    "policy.approved": _type("Policy proposal approved", "9(2) 14(3)"),
    "policy.published": _type("Policy published", "9(2) 12(2) 14(3) 26(1)"),
    "policy.file_refused": _type("Managed policy's file refused", "14(4)(a) 26(1)"),
    "dial.set": _type("Dial set", "14(3) 26(1)"),
    "halt.set": _type("Halted", "14(4)(e) 26(5)"),
    "halt.lifted": _type("Halt lifted", "14(4)(e) 26(5)"),
    "freeze.set": _type("Freeze set", "14(4)(e) 26(5)"),
    "freeze.lifted": _type("Freeze lifted", "14(4)(e) 26(5)"),
    "undo.requested": _type("Undo asked for", "14(4)(d)"),
    "deploy.recorded": _type("Guards and tools first recorded", "12(2)"),
    "deploy.changed": _type("Guards or tools changed", "9(2) 12(2)"),
    "deploy.acknowledged": _type("Deploy acknowledged", "14(4)(a)"),
    "user.added": _type("User added", "26(2)"),
    "user.changed": _type("User changed", "26(2)"),
    "user.signed_in": _type("Signed in", "15(5) 26(2)"),
    "user.signed_out": _type("Signed out", "26(2)"),
    "user.sign_in_failed": _type("Sign-in failed", "15(5)"),
    "token.added": _type("Token created", "15(5)"),
    "token.revoked": _type("Token revoked", "15(5)"),
    "job.started": _type("Background job started", "12(1)"),
    "job.cancelled": _type("Background job cancelled", "12(1)"),
    "log.exported": _type("Log exported", "19(1) 19(2) 26(6)"),
    "erasure.requested": _type("Erasure asked for", "19(1) 26(6)"),
    "erasure.completed": _type("Erasure completed", "19(1) 26(6)"),
    "content.erased": _type("Content erased", "19(1) 26(6)"),
    "hold.placed": _type("Legal hold placed", "19(1) 26(6) 73(6)"),
    "hold.released": _type("Legal hold released", "19(1) 26(6) 73(6)"),
    "retention.set": _type("Retention period set", "19(1) 26(6)"),
    "retention.minimum_set": _type("Flow's minimum retention set", "19(1) 26(6)"),
    "retention.reached": _type("Runs reached the retention period", "19(1) 26(6)"),
    "shop.message_sent": _type("Message sent as a customer of the shop", "12(1)"),
}
