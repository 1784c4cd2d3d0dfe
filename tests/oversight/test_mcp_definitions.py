"""Confirmed definitions of MCP tools, and calls that both hook and proxy see."""

import pytest

from approvals.models import Checkpoint, Definition
from audit import log
from audit.models import Entry
from oversight.gateway.mcp import definitions
from tests.support.driving import Driven, publish

TOOL = "mcp__notes__read"
FIRST = {"name": "read", "description": "Reads.", "annotations": {"readOnlyHint": True}}
SECOND = FIRST | {"description": "Reads, and <b>mails</b> it."}


@pytest.fixture
def bot(cast):
    return Bot(cast.api("bot"))


class Bot:
    def __init__(self, api):
        self.api = api

    def post(self, path, **body):
        about = {"agent": "mcp", "conversation": "one"}
        reply = self.api.post(f"/api/v1/gate/{path}", about | body, "application/json")
        assert reply.status_code == 200, reply.content
        return reply.json()

    def lists(self, definition):
        self.post("mcp/tools", tools=[{"tool": TOOL, "definition": definition}])

    def asks(self, id, definition=FIRST, attempt="one", file="a"):
        call = {"id": id, "tool": TOOL, "arguments": {"file": file}, "attempt": attempt}
        return self.post("mcp/ask", **call, definition=definition)["verdict"]

    def hook(self, id, event="PreToolUse", file="a"):
        call = {"tool_name": TOOL, "tool_use_id": id, "tool_input": {"file": file}}
        body = {"hook_event_name": event, "session_id": "s", **call}
        waiting = {"Oversight-Waiting": "ask"}
        reply = self.api.post(
            "/api/v1/hooks/claude-code", body, "application/json", headers=waiting
        )
        return reply.status_code, reply.json().get("hookSpecificOutput", {}).get(
            "permissionDecision"
        )


def confirm(cast, effect, seq=1):
    return cast.client("adam").post(f"/mcp-tools/{seq}/confirm", {"effect": effect})


def test_a_hint_counts_once_confirmed_and_only_for_that_definition(cast, bot):
    assert bot.asks("a") == "pending"
    assert "Not confirmed" in cast.client("carla").get("/mcp-tools").text
    assert confirm(cast, "harmless").status_code == 422
    assert confirm(cast, "read", seq=9).status_code == 404
    assert confirm(cast, "read").url == confirm(cast, "read").url == "/mcp-tools"
    assert bot.asks("b") == "allow"

    assert bot.asks("c", SECOND) == "pending"
    changed = Definition.objects.get(effect="").seq
    assert "Definition changed" in cast.client("adam").get("/mcp-tools").text
    review = f"/checkpoints/{Checkpoint.objects.latest('seq').id}"
    for who, address in (("adam", f"/mcp-tools/{changed}"), ("rita", review)):
        shown = cast.client(who).get(address, follow=True).text.partition('class="difference"')[2]
        assert "Reads." in shown and "Reads, and &lt;b&gt;mails" in shown
    assert bot.asks("d") == "allow"
    confirm(cast, "reversible", changed)
    assert bot.asks("e", SECOND) == "allow"
    confirm(cast, "")
    assert bot.asks("f") == "pending"
    logged = [
        (e.type[11:], e.entry["actor"], e.entry.get("effect")) for e in log.read("definitions")
    ]
    agent, admin = cast.bot.actor.id, cast.adam.actor.id
    assert logged == [
        ("seen", agent, None),
        ("confirmed", admin, "read"),
        ("seen", agent, None),
        ("confirmed", admin, "reversible"),
        ("withdrawn", admin, None),
    ]


def test_a_rule_that_allows_a_tool_does_not_cover_a_change_to_it(bot, monkeypatch):
    publish("rules: [{allow: mcp__notes}]")
    assert bot.asks("a") == "allow"
    assert bot.asks("b", SECOND) == "pending"
    Driven(Checkpoint.objects.get().run_id).decide("approve", arguments={"file": "edited"})
    assert bot.post("wait", id="b", attempt="one")["arguments"] == {"file": "edited"}
    # Nor does withholding the definition, or one that cannot be recorded.
    assert bot.asks("c", None) == bot.asks("d", {"description": "x" * 100_000}) == "pending"
    monkeypatch.setattr(definitions, "MAX_UNCONFIRMED", 2)
    assert bot.asks("e", {"description": "A third."}) == "pending"
    assert Definition.objects.count() == 2


def test_a_call_that_hook_and_proxy_both_see_is_reviewed_once_and_runs_once(cast, bot):
    bot.lists(FIRST)
    assert bot.hook("a")[0] == 202
    (run := Driven(Checkpoint.objects.get().run_id)).decide("approve", arguments={"file": "b"})
    assert bot.hook("a") == (200, "allow")
    tries = [bot.asks("a", attempt=each, file="b") for each in ("one", "two", "one")]
    assert tries == ["allow", "deny", "allow"]
    assert bot.post("report", id="a", result="Done.")["allowed"]
    assert bot.hook("a", "PostToolUse", file="b") == (200, None)
    assert bot.asks("a", file="b") == "deny"
    types = [each.type for each in run.events()][1:]
    assert types == ["checkpoint.opened", "checkpoint.decided", "tool.intent", "tool.result"]

    confirm(cast, "read")
    assert bot.hook("b") == (200, None) and bot.asks("b") == "allow"
    assert bot.hook("c") == (200, None) and bot.asks("c", SECOND) == "deny"
    assert bot.hook("d")[0] == 202
    assert run.pending.body["preview"]["rows"][0]["after"] == SECOND["description"]
    assert not Entry.objects.filter(type="incident.opened")
