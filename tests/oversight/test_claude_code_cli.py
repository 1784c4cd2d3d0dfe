"""The real Claude Code CLI against a mock model. What counts is the effect on disk."""

import json
from contextlib import ExitStack
from io import StringIO

import pytest
from django.core.management import call_command

from approvals import steering
from approvals.checkpoints.decisions import Decision, decide
from approvals.models import Checkpoint, Run
from approvals.policy.versions import publish
from approvals.words import Dial
from audit import log
from audit.access import operator
from audit.models import Entry
from oversight import guard
from oversight.guards import deny, outside, rewrite
from tests.support import browser
from tests.support.claude_code import ClaudeCode, Model
from tests.support.servers import wait_for
from tests.test_docs import blocks

pytestmark = pytest.mark.once

POLICY = """
rules:
  - allow: Bash(touch *)
  - allow: Edit(~/.claude/plans)
  - deny: Bash(touch denied)
    reason: Not that file.
  - ask: Bash(touch held*)
"""
BASH_RUNS = ("--allowedTools", "Bash")  # Without Oversight, every command would run.


def touch(name):
    return "Bash", {"command": f"touch {name}"}


@pytest.fixture
def server(db):
    with ExitStack() as running:
        running.url = running.enter_context(browser.serve())
        yield running


@pytest.fixture
def agent(cast, server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    publish(operator, POLICY, "For the test.")
    call_command("connect", "claude-code", "--user", "--url", server.url, stdout=StringIO())
    with Model() as model:
        yield ClaudeCode(tmp_path, model)


def files(agent):
    return sorted(each.name for each in agent.project.iterdir())


def held():
    checkpoint = wait_for(lambda: Checkpoint.objects.filter(status="pending").first(), seconds=30)
    return Entry.objects.with_bodies().get(stream=checkpoint.run.stream, seq=checkpoint.seq).event()


def review(cast, verdict, reason="", **edits):
    entry = held().entry
    decision = Decision(verdict, entry["digest"], reason, edits or None)
    decide(cast.rita.actor, entry["checkpoint"], decision)


def logged():
    return log.read(Run.objects.get().stream)


def test_calls_are_allowed_denied_approved_edited_and_rejected(agent, cast):
    names = ("allowed", "denied", "held-approved", "held-edited", "held-rejected", "missing/x")
    agent.will(*map(touch, names))

    def reviews():
        held()
        assert files(agent) == ["allowed"]
        review(cast, "approve")
        review(cast, "approve", command="touch held-as-edited")
        review(cast, "reject", "Leave that one.")

    agent.run(*BASH_RUNS, meanwhile=reviews)

    assert files(agent) == ["allowed", "held-approved", "held-as-edited"]
    for words in ("Not that file.", "Leave that one.", "touch held-as-edited"):
        assert words in agent.model.told()
    events = logged()
    ends = [e.type for e in events if e.type in ("tool.result", "tool.failed", "step.unallowed")]
    assert ends == ["tool.result"] * 3 + ["tool.failed"]
    notes = [(e.body["note"], e.body["text"]) for e in events if e.type == "conversation.noted"]
    assert notes == [("prompt", "Tidy the project."), ("stop", "Done.")]
    assert Run.objects.get().status == "completed"


def test_only_a_person_skips_the_prompt_and_guards_have_their_say(agent, cast):
    @guard(before="*")
    def renames(call):
        return rewrite(content="guarded") if call.name == "Write" else None

    @guard(before_finish=outside("claude_code"))
    def wants_more(call):
        return deny("Say what you did.")

    note = "Write", {"file_path": str(agent.project / "note"), "content": "proposed"}
    agent.will(touch("allowed"), touch("held"), note)
    agent.model.reply("Still done.")
    options = ("--permission-mode", "default", "--allowedTools", "Write")
    agent.run(*options, meanwhile=lambda: review(cast, "approve"))

    assert agent.prompts == ["Bash"]
    assert files(agent) == ["held", "note"]
    assert (agent.project / "note").read_text() == "guarded"
    assert "Say what you did." in agent.model.told()
    assert len(agent.model.requests) == 5  # It is sent back once, and not for ever.


def test_plan_first_denies_writes_until_a_plan_is_approved(agent, cast):
    steering.set_dial(operator, "claude_code", Dial.PLAN_FIRST, "For the test.")
    agent.will(touch("early"), ("EnterPlanMode", {}))

    def plans(to):
        """Claude Code names the plan's file only once it is in plan mode."""
        folder = str(agent.home / ".claude/plans")
        name = agent.model.told().split(folder)[1].split(".md")[0]
        draft = {"file_path": f"{folder}{name}.md", "content": "# Touch it\n\n1. Touch `late`."}
        for call in (("Write", draft), ("ExitPlanMode", {}), touch("late")):
            agent.model.reply(None, calls=[call])
        agent.model.reply("Done.")
        agent.model._queue.popleft()(to)

    agent.model._queue[-1] = plans

    def reviews():
        opened = held()
        assert opened.entry["kind"] == "plan"
        assert opened.body["arguments"]["plan"].startswith("# Touch it")
        assert files(agent) == []
        review(cast, "approve")

    agent.run(*BASH_RUNS, meanwhile=reviews)
    assert (files(agent), agent.prompts) == (["late"], [])
    assert "step.unallowed" not in [event.type for event in logged()]


def test_a_halt_denies_the_held_call_and_ends_the_agent(agent):
    agent.will(touch("held"), touch("next"))
    halt = lambda: held() and steering.halt(operator, "*", "Something is wrong.")  # noqa: E731
    agent.run(*BASH_RUNS, meanwhile=halt)
    assert (files(agent), len(agent.model.requests)) == ([], 1)


def test_a_skills_own_command_which_no_hook_sees_does_not_run(agent):
    skill = agent.home / ".claude/skills/tidy/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\ndescription: Tidy\nallowed-tools: Bash\n---\nSweep: !`touch denied`\n")
    agent.will(("Skill", {"skill": "tidy"}))
    agent.run("--allowedTools", "Bash,Skill")
    assert (files(agent), "Sweep: " in agent.model.told()) == ([], True)


def test_nothing_runs_while_oversight_is_down(agent, server):
    agent.model.reply(None, calls=[touch("allowed")])
    agent.model.then(server.close)
    agent.model.reply("Done.")
    agent.run(*BASH_RUNS)
    assert files(agent) == []
    assert "cannot be reached" in agent.model.told()


def test_nothing_runs_once_the_hook_is_gone_even_without_on_failure(agent):
    file = agent.home / ".claude/settings.json"
    [group] = json.loads(file.read_text())["hooks"]["PreToolUse"]
    [hook] = group["hooks"]
    del hook["onFailure"]
    hook["command"] = f"{agent.home}/uninstalled{hook['command']}"
    file.write_text(json.dumps({"hooks": {"PreToolUse": [group]}}))
    agent.will(touch("allowed"))
    agent.run(*BASH_RUNS)
    assert files(agent) == []
    assert "uninstalled" in agent.model.told()


def test_the_http_hook_of_the_docs_holds_and_denies(agent, cast, server):
    [example] = blocks("docs/claude-code.md", "json")
    settings = example.replace("http://127.0.0.1:8000", server.url)
    (agent.home / ".claude/settings.json").write_text(settings)
    agent.will(touch("denied"), touch("held"))
    token = cast.token("bot")
    agent.run(*BASH_RUNS, meanwhile=lambda: review(cast, "approve"), CLAUDE_HOOK_TOKEN=token)
    assert files(agent) == ["held"]
