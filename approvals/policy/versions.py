"""Publishing a policy."""

from approvals import control
from approvals.policy.parse import parse
from audit import log
from audit.access import Actor, Role
from audit.events import event

STREAM = "policy"
ORGANISATION = "organisation"


def publish(by: Actor, text: str, reason: str) -> int:
    """Puts the text in force as the organisation's policy, and returns the new version."""
    by.require(Role.ADMIN)
    parse(text, ORGANISATION)
    with control.changing() as state:
        version: int = state.get("version", 0) + 1
        state["version"] = version
        state.setdefault("layers", {})[ORGANISATION] = text
        body = {"layer": ORGANISATION, "text": text, "reason": reason}
        log.record(STREAM, event("policy.published", body, by.id, versions={"policy": version}))
    return version
