"""Whatever a role sends, the API answers as its OpenAPI document says."""

import json
import os
import subprocess
import sys

import pytest

from oversight.api.routes import api
from tests.support.driving import publish, run
from tests.support.flows import payment, repayment

EXAMPLES = os.environ.get("API_EXAMPLES", "4")  # For each operation.
ROLES = {"compliance": "carla", "agent": "bot", "reviewer": "rita", "admin": "adam"}


@pytest.mark.once
def test_generated_requests_get_documented_replies(db, cast):
    # The hook would hold a call for as long as it waits for a reviewer.
    publish("rules: [{deny: '*', when: flow == 'claude_code'}]")
    bot = cast.bot.actor
    runs = [run(payment, bot, order=7, amount=5) for _ in range(3)]
    runs += [run(repayment, bot, message="7 50") for _ in range(3)]
    asked = [each.pending.entry for each in runs[2:4]]
    known = {
        "runs": {"id": [each.id for each in (*runs[:2], *runs[4:])]},
        "checkpoints": {
            "verdict": ["approve", "reject"],
            "id": [each["checkpoint"] for each in asked],
            "digest": [each["digest"] for each in asked],
        },
        "flow": ["mailing"],
        "input": [{"text": "Hello"}],
        "on_behalf_of": [None],
        "agent": ["helper"],
        "conversation": ["one", "two"],
        "gate": {
            "id": [*"abcdefgh"],
            "tool": ["mcp__a__b", "mcp__a__c"],
            "kind": ["prompt", "stop"],
        },
        "hook_event_name": ["PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop"],
        "session_id": ["one"],
        "tool_name": ["Read", "Glob"],
    }
    tokens = {role: cast.token(name) for role, name in ROLES.items()}
    ran = subprocess.run(
        [sys.executable, "-m", "tests.support.api_fuzzing", EXAMPLES],
        input=json.dumps({"tokens": tokens, "known": known}),
        env=db.environment(),
        cwd=db.folder,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert ran.returncode == 0, ran.stderr[-6000:]
    seen, faults = json.loads(ran.stdout).values()
    assert not faults, "\n".join([*faults, *faults.values(), ran.stderr[-6000:]])
    assert len(seen) == sum(map(len, api.get_openapi_schema()["paths"].values()))
    for role in ROLES:
        assert any(f"{role} 200" in replies for replies in seen.values())
