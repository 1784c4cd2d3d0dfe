"""Publishing a policy."""

from approvals import control
from approvals.policy.parse import parse
from approvals.policy.rules import ORGANISATION
from audit import log
from audit.access import Actor, Role
from audit.events import event

STREAM = "policy"


def publish(by: Actor, text: str, reason: str, layer: str = ORGANISATION) -> int:
    """Puts the text in force as one layer, and returns the policy's new version."""
    by.require(Role.ADMIN)
    parse(text, layer)
    with control.changing() as state:
        version: int = state.get("version", 0) + 1
        state["version"] = version
        state.setdefault("layers", {})[layer] = text
        body = {"layer": layer, "text": text, "reason": reason}
        log.record(STREAM, event("policy.published", body, by.id, versions={"policy": version}))
    return version
