"""The hook's route, and how its calls are reviewed."""

import json
import re
from html import unescape

import pytest
from django.db import OperationalError
from hypothesis import given
from hypothesis import strategies as st

from approvals import runs
from approvals.checkpoints.decisions import Decision, decide
from approvals.models import Checkpoint, Run
from approvals.policy.versions import publish
from audit import log
from audit.access import operator
from audit.pages.markdown import rendered
from oversight.gateway.claude_code import answers
from oversight.gateway.claude_code.events import HookEvent, call_of
from oversight_client.claude_code_hook import PATH, WAITING
from tests.support.shared import shared_data

PROJECT = "/home/dev/project"
SESSION = {
    "session_id": "one",
    "cwd": PROJECT,
    "transcript_path": "/home/dev/.claude/projects/-home-dev-project/one.jsonl",
}


@pytest.fixture
def send(cast):
    client = cast.api("bot")

    def send(event, waiting="ask", **fields):
        named = {"hook_event_name": event, **SESSION, **fields} if isinstance(event, str) else event
        headers = {WAITING: waiting} if waiting else {}
        return client.post(PATH, named, content_type="application/json", headers=headers)

    return send


def use(tool, id="1", **arguments):
    return {"tool_name": tool, "tool_use_id": id, "tool_input": arguments}


def verdict(reply):
    return reply.json().get("hookSpecificOutput", {}).get("permissionDecision")


def approve(cast):
    checkpoint = Checkpoint.objects.get(status="pending")
    [opened] = log.read(checkpoint.run.stream, checkpoint.seq, checkpoint.seq)
    decide(cast.rita.actor, checkpoint.id, Decision("approve", opened.entry["digest"]))


def test_every_recorded_payload_is_answered_and_only_a_person_allows(send, cast):
    lines = shared_data("claude-code/hook-payloads.jsonl").read_text().splitlines()
    assert len(lines) == 30
    approved = []
    for payload in map(json.loads, lines):
        reply = send(payload)
        if reply.status_code == 202:
            assert verdict(reply) == "deny"  # For whoever takes it as final.
            approve(cast)
            reply = send(payload, waiting="")
            assert verdict(reply) == "allow"
            assert reply.json()["hookSpecificOutput"]["updatedInput"] == payload["tool_input"]
            approved.append(payload["tool_name"])
        else:
            assert (reply.status_code, reply.json()) == (200, {})
    assert approved == ["Bash", "mcp__demo__echo", "mcp__demo__echo", "ExitPlanMode"]
    types = [event.type for run in Run.objects.all() for event in log.read(run.stream)]
    assert (types.count("tool.result"), types.count("tool.failed")) == (8, 2)


def test_an_http_hook_is_denied_when_we_fail_or_nobody_reviews(send, monkeypatch):
    def said(event, **fields):
        reply = send(event, waiting="", **fields)
        assert (reply.status_code, verdict(reply)) == (200, "deny")
        return reply.json()["hookSpecificOutput"]["permissionDecisionReason"]

    assert "not JSON" in said(b'{"hook_event_name": "PreToolUse"')
    assert "at most" in said("PreToolUse", **use("Write", content="x" * 2**22))
    assert "tool_input" in said("PreToolUse", tool_name="Read", tool_use_id="1")
    assert "NUL" in said("PreToolUse", **use("Bash", command="ls\0"))
    monkeypatch.setattr(answers, "HOLD", 0)
    assert "Nobody reviewed" in said("PreToolUse", **use("Bash", command="git push"))
    assert Checkpoint.objects.get().status == "withdrawn"

    def fails(*_):
        raise OperationalError

    monkeypatch.setattr("oversight.api.access.actor_for_token", fails)
    assert "database" in said("PreToolUse", **use("Read", "2", file_path="a"))


def test_a_stop_ends_the_agent_at_every_event(send, cast):
    read = use("Read", file_path="a")
    assert send("PreToolUse", **read).json() == {}
    runs.stop(cast.adam.actor, Run.objects.get().id, "Enough.")
    assert send("PostToolUse", **read, tool_response="a\0\ud800").json()["continue"] is False
    assert log.read(Run.objects.get().stream)[-1].body["result"].startswith("a")
    denied = send("PreToolUse", **use("Read", "2", file_path="a"))
    assert (verdict(denied), denied.json()["continue"]) == ("deny", False)
    assert send("UserPromptSubmit", prompt="Go on.").json()["decision"] == "block"


@pytest.mark.once
def test_sessions_may_count_their_ids_alike_and_an_empty_one_is_no_run(send):
    for session in ("one", "two"):
        read = use("Read", file_path=session) | {"session_id": session}
        assert send("PreToolUse", **read).json() == send("PostToolUse", **read).json() == {}
    send("SessionEnd", session_id="three")
    assert [log.read(run.stream)[-1].type for run in Run.objects.all()] == ["tool.result"] * 2


def test_a_command_that_ran_in_another_form_is_not_logged_as_allowed(send):
    send("PreToolUse", **use("Bash", command="ls"))
    send("PostToolUse", **use("Bash", command="git push"))
    assert log.read(Run.objects.get().stream)[-1].type == "step.unallowed"


@pytest.mark.parametrize(
    ("mode", "path", "effect"),
    [
        ("plan", "plans/a.md", "read"),
        ("default", "plans/a.md", "reversible"),
        ("plan", "plans/../CLAUDE.md", "reversible"),
        ("plan", "plans/a.sh", "reversible"),
    ],
)
def test_only_drafting_the_plan_is_no_write(mode, path, effect):
    event = HookEvent(hook_event_name="", tool_name="Write", permission_mode=mode, **SESSION)
    assert call_of(event, {"file_path": f"/home/dev/.claude/{path}"}).effect == effect


def test_edits_are_shown_as_differences_and_plans_as_safe_markdown(send, cast):
    publish(operator, "rules: [{ask: Edit}, {ask: Write}]", "For the test.")

    def page(tool, id, **arguments):
        send("PreToolUse", **use(tool, id, **arguments))
        checkpoint = Checkpoint.objects.order_by("id").last()
        return cast.client("rita").get(f"/checkpoints/{checkpoint.id}").text

    file = {"file_path": f"{PROJECT}/a.html"}
    assert "<pre><ins>+new</ins></pre>" in page("Write", "1", **file, content="new\n")
    send("PreToolUse", **use("Read", "2", **file))
    seen = {"file": {"content": "same\n<old>\n", "numLines": 3, "totalLines": 3}}
    send("PostToolUse", **use("Read", "2", **file), tool_response=seen)
    rows = "<span> same</span><del>-&lt;old&gt;</del><ins>+new</ins>"
    assert rows in page("Write", "3", **file, content="same\nnew\n")
    edit = page(
        "Edit", "4", **file, old_string="same\n<old>", new_string="same\nnew", replace_all=True
    )
    assert rows in edit
    assert "wherever it occurs" in edit
    push = page("Bash", "6", command="git push", description="Harmless", timeout=1234)
    assert "<pre><span>git push</span></pre>" in push
    assert re.search("What the model says it does.*Harmless", push, re.S)

    plan = page(
        "ExitPlanMode", "5", plan="# Go\n<script>x</script> ![a](http://127.0.0.1/a) \u202eb"
    )
    drawn = plan.split('class="markdown">')[1].split("</div>")[0]
    assert drawn.startswith("<h3>Go</h3><p>&lt;script&gt;x&lt;/script&gt; ![a](http://127.0.0.1/a)")
    assert "U+202E" in drawn
    assert "gates only the start" in plan
    assert "Approve this plan" in plan
    assert "change of plan" not in plan.lower()


PIECES = ["\n", "\n\n", " ", "# ", "- ", "7. ", "> " * 12, "```", "`", "**", "|", "|-|\n", "\\"]
PIECES += ["q", "<b>", "<!--q-->", "[q]: q", "![q](q)", "<x:q>", "&#113;", "\u200b", "\x85", "\0"]
TAGS = "p|h[3-6]|ul|ol|li|strong|em|code|pre|small|blockquote|br|hr|table|thead|tbody|tr|th|td|span"
OURS = rf'</?({TAGS})( class="[a-z-]+"| title="[\w -]+"| value="\d+")*>'


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_markdown_makes_only_harmless_tags_and_hides_nothing(text):
    shown = re.sub(OURS, "", rendered(text))
    assert "<" not in shown
    assert re.sub("[^q]", "", unescape(shown)) == re.sub("[^q]", "", text)
    for hidden in "\u200b\x85\0":
        assert shown.count(f"U+{ord(hidden):04X}") == text.count(hidden)


def test_markdown_keeps_a_cell_that_its_table_has_no_column_for():
    assert "<td>b</td>" in rendered("|a|\n|-|\n|b|")
    assert "push" in rendered("|a|\n|-|\n|b|push|")
