"""Oversight's public API (docs/flows.md)."""

from approvals.words import Effect
from oversight.decisions import decide
from oversight.drills import Drill, Sample, drill
from oversight.errors import (
    DefinitionError,
    Denied,
    Expired,
    ModelError,
    NotDone,
    Rejected,
    SentBack,
    ToolError,
)
from oversight.flows import Flow, flow, name_run
from oversight.guards import GuardAnswer, GuardedCall, ask, deny, guard, redact, rewrite
from oversight.people import ask_person, ask_requester, review
from oversight.plans import anything, approve_plan, at_most, one_of
from oversight.previews import Preview, Row
from oversight.recorded import now, random, uuid
from oversight.subjects import tag_run, tag_steps
from oversight.tools import Tool, idempotency_key, last_call, tool

__all__ = [
    "DefinitionError",
    "Denied",
    "Drill",
    "Effect",
    "Expired",
    "Flow",
    "GuardAnswer",
    "GuardedCall",
    "ModelError",
    "NotDone",
    "Preview",
    "Rejected",
    "Row",
    "Sample",
    "SentBack",
    "Tool",
    "ToolError",
    "anything",
    "approve_plan",
    "ask",
    "ask_person",
    "ask_requester",
    "at_most",
    "decide",
    "deny",
    "drill",
    "flow",
    "guard",
    "idempotency_key",
    "last_call",
    "name_run",
    "now",
    "one_of",
    "random",
    "redact",
    "review",
    "rewrite",
    "tag_run",
    "tag_steps",
    "tool",
    "uuid",
]
