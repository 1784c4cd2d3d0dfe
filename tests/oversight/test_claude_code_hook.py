"""`oversight connect claude-code`, and the hook command that it installs."""

import json
import shlex
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from approvals.models import Checkpoint, Token
from approvals.policy import versions
from approvals.policy.parse import parse
from audit.access import operator
from oversight.gateway import calls, conversations
from oversight.gateway.calls import OutsideCall
from oversight.gateway.claude_code import connecting, settings_file
from oversight_client import claude_code_hook as hook
from tests.support.driving import AGENT

pytestmark = pytest.mark.once

PUSH = {"hook_event_name": "PreToolUse", "session_id": "one", "tool_use_id": "1"}
PUSH |= {"tool_name": "Bash", "tool_input": {"command": "git push"}, "cwd": "/project"}
OURS = {hook.ANSWERS: "PreToolUse"}
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo theirs"}]}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    monkeypatch.setattr(settings_file, "MANAGED", tmp_path / "etc/managed-settings.json")
    (tmp_path / ".claude").mkdir()
    return tmp_path


def connect(*options):
    said = StringIO()
    call_command("connect", "claude-code", *map(str, options), stdout=said, stderr=StringIO())
    return said.getvalue()


def run_hook(home, url, wait=20, sent=None):
    """Starts what Claude Code would, and returns the reason for its denial."""
    [group] = settings_file.hooks(url, connecting.TOKEN_FILE, wait)["PreToolUse"]
    command = shlex.split(group["hooks"][0]["command"])[:-3]
    given = {"input": sent or json.dumps(PUSH), "env": {"HOME": str(home)}, "timeout": 60}
    ran = subprocess.run(command, capture_output=True, text=True, check=True, **given)
    answer = json.loads(ran.stdout)["hookSpecificOutput"]
    assert (answer["hookEventName"], answer["permissionDecision"]) == ("PreToolUse", "deny")
    return answer["permissionDecisionReason"]


def test_connecting_keeps_what_is_there_and_is_safe_to_repeat(home, site):
    file = home / ".claude/settings.json"
    before = json.dumps({"model": "opus", "hooks": {"PreToolUse": [THEIRS], "Notification": []}})
    file.write_text(before)
    assert "accepts the token" in connect("--user", "--url", site)
    first = file.read_text()
    assert "has the hooks already" in connect("--user", "--url", site)
    assert (file.read_text(), Token.objects.get().flows) == (first, ["claude_code"])
    assert versions.in_force("organisation") == connecting.STARTER.read_text()
    assert versions.history().count() == 1

    connect("--user", "--url", site, "--wait", 5)
    after = json.loads(file.read_text())
    theirs, ours = after["hooks"]["PreToolUse"]
    assert (after["model"], after["hooks"]["Notification"], theirs) == ("opus", [], THEIRS)
    assert (ours["hooks"][0]["timeout"], ours["hooks"][0]["onFailure"]) == (35, "block")
    backups = sorted(file.parent.glob("*.backup-*"))
    assert [each.read_text() for each in backups] == [before, first]
    assert connecting.stored_token() not in first
    assert (home / connecting.TOKEN_FILE[2:]).stat().st_mode & 0o777 == 0o600


def test_a_policy_in_force_gets_the_starter_rules_only_on_request(home, site):
    own = "rules:\n  - deny: WebFetch  # Ours.\n"
    versions.publish(operator, own, "For the test.")
    connect("--token-only", "--url", site)
    assert versions.in_force("organisation") == own
    for _ in range(2):
        connect("--token-only", "--url", site, "--starter-policy")
    text, starter = versions.in_force("organisation"), connecting.STARTER.read_text()
    assert text.startswith(own)
    assert len(parse(text, "organisation").rules) == len(parse(starter, "organisation").rules) + 1
    assert not (home / ".claude/settings.json").exists()


def test_the_starter_policy_does_not_loosen_a_tool_of_someone_else(home, site):
    calls.ask(AGENT, conversations.of(AGENT, "helper", "one"), OutsideCall("a", "bash", {}))
    assert "calls of bash" in connect("--token-only", "--url", site)
    assert not connecting.has_policy()
    assert "Published the" in connect("--token-only", "--url", site, "--starter-policy")


def test_connecting_says_when_managed_settings_switch_a_users_hooks_off(home, site):
    settings_file.MANAGED.parent.mkdir()
    settings_file.MANAGED.write_text('{"allowManagedHooksOnly": true}')
    with pytest.raises(CommandError, match="Nothing is governed: allowManagedHooksOnly"):
        connect("--user", "--url", site)
    connect("--managed", settings_file.MANAGED, "--url", site)
    assert "accepts the token" in connect("--user", "--url", site)


def test_connecting_from_another_database_keeps_a_token_that_works(home, db):
    connecting.store_token(token := "ovs_" + "1" * 64)
    with ThreadingHTTPServer(("127.0.0.1", 0), Wrong) as server:
        server.reply = (200, {hook.ANSWERS: "Setup"}, "{}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        said = connect("--user", "--url", f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert "does not use" in said
    assert (connecting.stored_token(), Token.objects.count()) == (token, 0)


def test_printed_and_managed_settings_need_no_database_and_hold_no_token(home):
    printed, managed = json.loads(connect()), home / "etc/managed-settings.json"
    connect("--managed", managed)
    assert json.loads(managed.read_text()) == printed
    assert [each.stat().st_mode & 0o777 for each in (managed.parent, managed)] == [0o755, 0o644]
    assert not connecting.stored_token()


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("{,}", [], "Cannot read"),
        ('{"hooks": {"Stop": {}}}', [], "not shaped"),
        ("{}", ["--url", "http://oversight.example"], "loopback only"),
        ("{}", ["--url", "https://oversight.example"], "--token-stdin"),
        ("{}", ["--token-stdin"], "not a token"),
        ("{}", ["--wait", 0], "--wait"),
    ],
)
def test_bad_input_changes_nothing(home, monkeypatch, content, options, cause):
    monkeypatch.setattr("sys.stdin", StringIO("password"))
    (home / ".claude/settings.json").write_text(content)
    with pytest.raises(CommandError, match=cause):
        connect("--user", *options)
    assert [each.read_text() for each in home.rglob("*") if each.is_file()] == [content]


def test_the_hook_denies_and_withdraws_a_call_that_nobody_reviews(home, site, cast, monkeypatch):
    assert "holds no token" in run_hook(home, site)
    monkeypatch.setattr("sys.stdin", StringIO(cast.token("bot")))
    connect("--token-only", "--token-stdin", "--url", site)
    assert "Nobody reviewed" in run_hook(home, site, wait=2)
    checkpoint = Checkpoint.objects.get()
    assert checkpoint.status == "withdrawn"
    assert (checkpoint.deadline - checkpoint.opened).total_seconds() <= 2 + calls.SLACK
    assert "JSONDecodeError" in run_hook(home, site, sent="{")
    connecting.store_token("ovs_" + "0" * 64)
    assert "unknown or revoked" in run_hook(home, site)


class Wrong(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status, headers, body = self.server.reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write((body or "").encode())
            while body is None and not self.server.closing.wait(0.05):
                self.wfile.write(b" ")

    def log_message(self, *_):
        pass


def test_the_hook_denies_when_the_server_hangs_fails_or_answers_nonsense(home):
    connecting.store_token("ovs_" + "0" * 64)
    nonsense = ["", "<html>", '{"hookSpecificOutput": {', '{"permissionDecision": "deny"}']
    nonsense += ['{"hookSpecificOutput": {"permissionDecision": "deny"}}']
    nonsense += [json.dumps(hook.decision("perhaps", ""))]
    cases = [((200, OURS, body), "not an answer") for body in nonsense]
    cases += [((200, {}, "{}"), "not an answer"), ((500, OURS, "{}"), "status 500")]
    cases += [((302, {"Location": "/"}, ""), "status 302"), ((200, OURS, None), "in time")]
    with ThreadingHTTPServer(("127.0.0.1", 0), Wrong) as server:
        server.closing, url = threading.Event(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            for server.reply, cause in cases:
                assert cause in run_hook(home, url, wait=1 if server.reply[2] is None else 20)
        finally:
            server.closing.set()
            server.shutdown()
