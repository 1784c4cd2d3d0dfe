"""Oversight's public API (docs/python.md)."""

import sys

from oversight.site.names import clash

if _cause := clash(sys.path):  # The imports below would fail without saying why.
    raise ImportError(_cause)

from approvals.words import Effect
from oversight.agents import agent, propose
from oversight.branching import parallel
from oversight.decisions import decide
from oversight.drills import Drill, Sample, drill
from oversight.engine.turns import Budget
from oversight.errors import (
    DefinitionError,
    Denied,
    Expired,
    ModelError,
    NotDone,
    OverBudget,
    Rejected,
    SentBack,
    ToolError,
)
from oversight.files import File
from oversight.flows import Flow, flow, name_run
from oversight.guards import GuardAnswer, GuardedCall, ask, deny, guard, outside, redact, rewrite
from oversight.guidance import Procedure
from oversight.patterns.delegating import delegate
from oversight.patterns.planning import plan_and_execute
from oversight.patterns.refining import Feedback, refine
from oversight.patterns.voting import vote
from oversight.people import ask_person, ask_requester, review
from oversight.plans import anything, approve_plan, at_most, one_of
from oversight.previews import Preview, Row
from oversight.recorded import now, random, uuid
from oversight.subjects import tag_run, tag_steps
from oversight.tools import Tool, idempotency_key, last_call, tool
from oversight.waiting import wait_for, wait_until

__all__ = [
    "Budget",
    "DefinitionError",
    "Denied",
    "Drill",
    "Effect",
    "Expired",
    "Feedback",
    "File",
    "Flow",
    "GuardAnswer",
    "GuardedCall",
    "ModelError",
    "NotDone",
    "OverBudget",
    "Preview",
    "Procedure",
    "Rejected",
    "Row",
    "Sample",
    "SentBack",
    "Tool",
    "ToolError",
    "agent",
    "anything",
    "approve_plan",
    "ask",
    "ask_person",
    "ask_requester",
    "at_most",
    "decide",
    "delegate",
    "deny",
    "drill",
    "flow",
    "guard",
    "idempotency_key",
    "last_call",
    "name_run",
    "now",
    "one_of",
    "outside",
    "parallel",
    "plan_and_execute",
    "propose",
    "random",
    "redact",
    "refine",
    "review",
    "rewrite",
    "tag_run",
    "tag_steps",
    "tool",
    "uuid",
    "vote",
    "wait_for",
    "wait_until",
]
