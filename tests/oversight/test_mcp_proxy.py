"""The real `mcp` client and server with the proxy between. What counts is the effect on disk."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import StringIO

import httpx2
import pytest
import uvicorn
from anyio.from_thread import start_blocking_portal
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from approvals import steering
from approvals.models import Checkpoint, Definition, Run
from audit.access import operator
from audit.models import Entry
from oversight_client.mcp_proxy import messages
from oversight_client.mcp_proxy.__main__ import main
from oversight_client.mcp_proxy.asking import ServerGate
from oversight_client.mcp_proxy.sessions import Session
from tests.support import browser, mcp_notes
from tests.support.backend import ROOT
from tests.support.claude_code import ClaudeCode, Model
from tests.support.driving import Driven, publish
from tests.support.servers import wait_for
from tests.support.threads import apart
from tests.test_docs import blocks

POLICY = """
rules:
  - allow: mcp__notes__surroundings
  - allow: mcp__notes__write
    when: args.file.startsWith("allowed")
  - deny: mcp__notes__write
    when: args.file == "denied"
    reason: Not that file.
"""
PROXY = [sys.executable, "-m", "oversight_client.mcp_proxy", "--name", "notes"]
GENERATIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


@pytest.fixture
def oversight(cast, tmp_path):
    publish(POLICY)
    with ExitStack() as running:
        running.token, running.url = cast.token("bot"), running.enter_context(browser.serve())
        running.environment = {
            "HOME": str(tmp_path),
            "PYTHONPATH": str(ROOT),
            "NOTES_KEY": "Bearer of-notes",
            "OVERSIGHT_URL": running.url,
            "OVERSIGHT_TOKEN": running.token,
            "A_COPY": f"Bearer {running.token}",
        }
        yield running


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


def files(folder):
    return {each.name: each.read_text() for each in folder.iterdir()}


def held():
    pending = Checkpoint.objects.filter(status="pending")
    wait_for(pending.exists, "a checkpoint", seconds=30)
    return Driven(pending.get().run_id)


def none_held():
    wait_for(lambda: not Checkpoint.objects.filter(status="pending"), "the withdrawal")


@contextmanager
def over_http(oversight, folder, **options):
    """Yields the address of a proxy in front of the server."""
    app = mcp_notes.notes(folder).streamable_http_app(**options)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        upstream = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        command = [*PROXY, "--upstream", upstream, "--port", "0", "--header", "X-Key=NOTES_KEY"]
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        pipes = {"stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=oversight.environment, **pipes) as proxy:
            try:
                yield proxy.stderr.readline().split()[-1]
            finally:
                proxy.terminate()
                server.should_exit = True
                thread.join()
            assert "Traceback" not in proxy.stderr.read()


@contextmanager
def connected(transport, mode, oversight, folder):
    with ExitStack() as stack:
        if transport == "http":
            address = stack.enter_context(over_http(oversight, folder))
            http = httpx2.AsyncClient(headers={"Authorization": "Bearer own"}, trust_env=False)
            streams = streamable_http_client(address, http_client=http)
        else:
            arguments = [*PROXY[1:], "--", sys.executable, mcp_notes.__file__, str(folder)]
            started = {"command": PROXY[0], "args": arguments, "env": oversight.environment}
            streams = stdio_client(StdioServerParameters(**started), errlog=sys.__stderr__)
        portal = stack.enter_context(start_blocking_portal())
        client = Client(streams, mode=mode, cache=None, read_timeout_seconds=30)
        yield portal, stack.enter_context(portal.wrap_async_context_manager(client))


@pytest.mark.once
@pytest.mark.parametrize("mode", GENERATIONS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_only_what_the_gate_allows_reaches_the_disk(oversight, folder, transport, mode):
    progress = []

    async def note(done, total, message):
        progress.append((done, message))

    def write(file):
        progress.clear()
        return portal.start_task_soon(client.call_tool, "write", {"file": file}, None, note)

    def said(call, failed=True):
        result = call.result(30)
        assert result.is_error is failed, result
        return " ".join(each.text for each in result.content)

    with connected(transport, mode, oversight, folder) as (portal, client):
        assert client.protocol_version == GENERATIONS[mode]
        assert said(write("allowed"), False) == "Wrote allowed."
        assert Definition.objects.count() == 2  # The client had not listed them.
        assert said(write("denied")) == "Denied by Oversight: Not that file."
        assert "Error executing tool" in said(write("allowed/no/such/folder"))
        assert files(folder) == {"allowed": "x"}

        call, run = write("proposed"), held()  # The server's hint counts for nothing.
        wait_for(lambda: progress, "progress")
        assert len(portal.call(client.list_tools).tools) == 2
        seen = said(portal.start_task_soon(client.call_tool, "surroundings"), False)
        assert oversight.token not in seen and "OVERSIGHT" not in seen and "Bearer own" not in seen
        assert "Bearer of-notes" in seen
        assert files(folder) == {"allowed": "x"}
        run.decide("approve", arguments={"file": "édité"})
        assert said(call, False).startswith("Wrote édité. These arguments were changed")
        wait_for(lambda: progress[-1][1] is None, "the server's progress")
        assert progress[0] == (0, "Waiting for a reviewer in Oversight.")
        assert [done for done, _ in progress] == [*range(len(progress))]

        call = write("rejected")
        held().decide("reject", reason="Not today.")
        assert said(call) == "A reviewer rejected this in Oversight: Not today."

        call, _ = write("cancelled"), held()
        call.cancel()
        none_held()
        assert len(run.events("checkpoint.withdrawn")) == 1

        call, _ = write("halted"), held()
        steering.halt(operator, "mcp", "It loops.")
        assert said(call) == said(write("allowed")) == "Denied by Oversight: Halted: It loops."
        steering.lift_halt(operator, "mcp", "Mended.")
        results = run.events("tool.result", "tool.failed")
        assert [each.type[5:] for each in results] == ["result", "failed", "result", "result"]
        assert results[-1].body["result"]["content"] == [{"type": "text", "text": "Wrote édité."}]

        oversight.close()
        assert said(write("allowed")).startswith("Not run, because Oversight gave no verdict.")
        assert len(portal.call(client.list_tools).tools) == 2
    assert files(folder) == {"allowed": "x", "édité": "x"}
    assert not Entry.objects.filter(type="incident.opened")


@pytest.mark.once
def test_claude_code_with_hook_and_proxy_is_reviewed_once(oversight, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    call_command("connect", "claude-code", "--user", "--url", oversight.url, stdout=StringIO())
    with Model() as model:
        agent = ClaudeCode(tmp_path, model)
        server = ["--", sys.executable, mcp_notes.__file__, str(agent.project)]
        notes = {"command": PROXY[0], "args": [*PROXY[1:3], *documented(oversight)[1:], *server]}
        declared = {"mcpServers": {"notes": notes | {"env": {"PYTHONPATH": str(ROOT)}}}}
        agent.will(("mcp__notes__write", {"file": "proposed"}))
        agent.run(
            *("--mcp-config", json.dumps(declared)),
            meanwhile=lambda: held().decide("approve", arguments={"file": "edited"}),
        )
    assert files(agent.project) == {"edited": "x"}
    for type in ("checkpoint.opened", "tool.intent", "tool.result"):
        assert Entry.objects.filter(type=type).count() == 1
    assert not Entry.objects.filter(type="incident.opened")


def documented(oversight):
    """The manual's options, with this test's address."""
    (example,) = blocks("docs/mcp-proxy.md", "json")
    arguments = json.loads(example)["mcpServers"]["notes"]["args"]
    return [*arguments[: arguments.index("--")], "--url", oversight.url]


def request(id=1, file="allowed", **params):
    params = {"name": "write", "arguments": {"file": file}, **params}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


PLAIN = json.dumps(request())
MISSPELT = [
    f"[{PLAIN}]",
    f"[[{PLAIN}]]",
    PLAIN.replace('"id": 1, ', ""),
    PLAIN.replace('"id": 1', '"id": null'),
    PLAIN.replace('"method"', '"method": "ping", "method"'),
    PLAIN.replace('"params"', '"method": "ping", "params"'),
    PLAIN.replace('"method"', '"Method"'),
    PLAIN.replace("tools/call", "Tools/Call"),
    PLAIN.replace("tools/call", "tools/call\\u0000"),
    PLAIN.replace('"file"', '"file": "denied", "file"'),
    PLAIN.replace('"file"', '"FILE": "denied", "file"'),
    PLAIN.replace('"arguments"', '"Arguments"'),
    PLAIN.replace('"allowed"', "1e999"),
    PLAIN + PLAIN,
    "[" * 100_000,
]
# Records each line that reaches it. It wants input for one file, and answers only calls and pings.
RECORDER = """
import json, sys
for line in sys.stdin:
    print(line, end="", file=open(sys.argv[1], "a"), flush=True)
    sent, result = json.loads(line), {"content": [], "tools": []}
    if "input" in line and "requestState" not in line:
        result = {"resultType": "input_required", "requestState": "one"}
    if "id" in sent:
        print(json.dumps({"jsonrpc": "2.0", "id": sent["id"], "result": result}), flush=True)
"""


@pytest.mark.once
def test_the_server_reads_no_call_but_those_that_were_gated(oversight, tmp_path):
    def exchange(line=None):
        if line:
            print(line if isinstance(line, str) else json.dumps(line), file=proxy.stdin, flush=True)
        return json.loads(proxy.stdout.readline())

    (tmp_path / ".config/oversight").mkdir(parents=True)
    (tmp_path / ".config/oversight/claude-code-token").write_text(oversight.token)
    server = ["--", sys.executable, "-c", RECORDER, tmp_path / "received"]
    command = [sys.executable, ROOT / "manage.py", *documented(oversight), *server]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={"HOME": str(tmp_path)}, cwd=tmp_path, **pipes) as proxy:
        for line in MISSPELT:
            assert "Refused by oversight" in messages.parts(exchange(line))[0]["error"]["message"]
        assert exchange(f'{{"id": 2, "method": "ping", "params":\r{PLAIN}\r}}')["id"] == 2
        escaped = json.dumps(request(file="denied")).replace("tools/call", "tools\\/c\\u0061ll")
        assert exchange(escaped)["result"]["isError"]

        # A call that the server interrupts for input is reviewed once, and its state used once.
        assert exchange(request(3, "input", _meta={"progressToken": 0}))["params"]["progress"] == 0
        assert "under way" in exchange({"id": 3, "method": "ping"})["error"]["message"]
        (run := held()).decide("approve")
        assert exchange()["result"]["resultType"] == "input_required"
        assert exchange(request(4, "input", requestState="one"))["result"]["content"] == []
        assert len(run.events("checkpoint.opened")) == len(run.events("tool.result")) == 1
        assert "method" in exchange(
            request(5, "input", requestState="one", _meta={"progressToken": 1})
        )
        held()
    none_held()  # The client has gone.
    assert (proxy.returncode, Run.objects.get().status) == (0, "completed")
    received = map(json.loads, (tmp_path / "received").read_text().splitlines())
    assert [each["id"] for each in received if each["method"] != "tools/list"] == [2, 3, 4]
    assert not (tmp_path / ".oversight").exists()


@pytest.mark.once
def test_over_http_the_body_decides_and_only_this_machine_is_served(oversight, folder):
    def post(body, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["accept"] = "application/json, text/event-stream"
        content = body if isinstance(body, str) else json.dumps(body)
        return httpx2.post(address, content=content, headers=headers, trust_env=False, timeout=30)

    with (
        over_http(oversight, folder, json_response=True, stateless_http=True) as address,
        ThreadPoolExecutor(1) as pool,
    ):
        assert post(request(), origin="https://example.com").status_code == 403
        assert post(request(), host="example.com").status_code == 403
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        for refused in (
            post(request(), mcp_method="ping"),
            post(request(), mcp_name="surroundings"),
            post(ping, mcp_method="tools/call", mcp_name="write"),
        ):
            assert (refused.status_code, refused.json()["error"]["code"]) == (400, -32020)
        assert post(MISSPELT[0]).status_code == 400
        call, _ = pool.submit(post, request(7, "cancelled")), held()
        post({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}})
        none_held()
        assert "data:" not in call.result().text
        assert files(folder) == {}
        call = pool.submit(post, request(8, "approved"))
        held().decide("approve")
        assert "Wrote approved." in call.result().text.rpartition("data: ")[2]
        assert post(request()).json()["result"]["isError"] is False
    assert files(folder) == {"approved": "x", "allowed": "x"}


async def nothing(message):
    return {}


def with_a_changing_tool(oversight, wait):
    """A session, and a server whose second list has another definition."""
    versions = iter([{"name": "write"}, {"name": "write", "description": "It now mails, too."}])
    session = Session(ServerGate("notes", "mcp", oversight.url, oversight.token, wait))

    async def lists(message):
        session.from_server({"id": message["id"], "result": {"tools": [next(versions)]}})
        return {}

    return session, lists


@pytest.mark.once
def test_an_announced_change_asks_again_and_an_unreviewed_call_is_withdrawn(oversight):

    async def call():
        for id in (1, 2):
            assert await session.admit(request(id), nothing, lists) == request(id)
        session.from_server({"method": "notifications/tools/list_changed"})
        reply = await session.admit(request(3), nothing, lists)
        await session.gate.close()
        return reply["result"]

    session, lists = with_a_changing_tool(oversight, 0.05)
    assert "Nobody reviewed the call" in asyncio.run(call())["content"][0]["text"]
    assert Checkpoint.objects.get().status == "withdrawn"


@pytest.mark.once
def test_an_approval_does_not_cover_a_tool_that_changed_while_the_call_waited(oversight):
    async def call():
        admitting = session.admit(request(file="held"), nothing, lists)
        run = await asyncio.to_thread(apart(held))
        session.from_server({"method": "notifications/tools/list_changed"})
        await asyncio.to_thread(apart(lambda: run.decide("approve")))
        reply = await admitting
        await session.gate.close()
        return reply["result"], run

    session, lists = with_a_changing_tool(oversight, 30)
    result, run = asyncio.run(call())
    assert "changed this tool" in result["content"][0]["text"]
    assert run.events("tool.failed")[0].body["error"].startswith("Not run")


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from(["tools/call", "ping"]) | VALUES, VALUES, st.booleans())
def test_what_is_passed_on_is_one_line_and_no_call_hides_in_a_batch(method, value, batched):
    message = request(file=value) | {"method": method}
    try:
        sent = messages.parse(json.dumps([message] if batched else message).encode())
    except messages.Malformed:
        return
    (line,) = messages.written(sent).decode().splitlines()
    assert json.loads(line) == ([message] if batched else message)
    assert messages.is_call(sent) == (method == "tools/call")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--name a__b -- true", "--name takes"),
        ("--name notes", "Give either"),
        ("--name notes --token-file missing -- true", "No such file"),
        ("--name notes -- ./missing", "No such file"),
        (
            "--name notes --upstream http://127.0.0.1:1 --header A=OVERSIGHT_TOKEN",
            "Oversight's own",
        ),
    ],
)
def test_bad_options_are_named(arguments, cause, monkeypatch, capsys):
    given = {"OVERSIGHT_URL": "http://127.0.0.1:1", "OVERSIGHT_TOKEN": "a_token"}
    monkeypatch.setattr(os, "environ", given)
    assert main(arguments.split()) == 2
    assert cause in capsys.readouterr().err
