"""`oversight_client` against the real site, and the recipes of its manual."""

import asyncio
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from approvals.models import Checkpoint, Run
from oversight.gateway import calls
from oversight.gateway.journal import Unavailable
from oversight_client import AsyncGate, Denied, Gate, GateError
from oversight_client.protocol import TRIES
from tests.support.backend import ROOT
from tests.support.driving import Driven, publish
from tests.support.servers import wait_for
from tests.test_docs import blocks

POLICY = "rules: [{allow: refund, when: args.amount < 50}, {deny: wipe, reason: Never.}]"


@pytest.fixture
def at(cast, site):
    publish(POLICY)
    return {"url": site, "token": cast.token("bot")}


def recipe(name):
    [text] = (each for each in blocks("docs/gateway.md", "python") if each.startswith(f"# {name}"))
    return text


def defined(name):
    exec(recipe(name), names := {})
    return names


def held():
    wait_for(Checkpoint.objects.filter(status="pending").exists, "a held call")
    return Driven(Run.objects.get().id)


def test_a_guarded_function_runs_only_as_allowed_and_is_reported(at):
    gate, ran = Gate("helper", **at), []

    @gate.guard(editable=["amount"])
    def refund(amount, note="none"):
        ran.append(amount)
        return {"bad": 1 / 0} if note == "fail" else "a\0b"

    assert refund(Decimal("9.90")) == "a\0b"
    with pytest.raises(ZeroDivisionError):
        refund(1, "fail")
    with ThreadPoolExecutor() as pool:
        edited = pool.submit(refund, Decimal(500))
        run = held().approve(amount=60.1)
        edited.result()
        rejected = pool.submit(refund, 70)
        held().reject("Too much.")
        assert isinstance(rejected.exception(), Denied) and str(rejected.exception()) == "Too much."
    gate.patience = 0
    with pytest.raises(Denied, match="Nobody decided"):
        refund(80)
    with pytest.raises(GateError, match="no form in JSON"):
        refund(object())
    assert ran == [Decimal("9.90"), 1, Decimal("60.1")]
    assert run.events("tool.intent")[0].body["arguments"] == {"amount": 9.9, "note": "none"}
    assert [each.body["result"] for each in run.events("tool.result")] == [r"'a\x00b'"] * 2
    assert run.events("tool.failed")[0].body["error"].startswith("ZeroDivisionError")
    assert not Checkpoint.objects.filter(status="pending")


@pytest.mark.once
def test_a_held_call_outlasts_an_outage_and_runs_only_with_the_arguments_shown(at, monkeypatch):
    def out_of_order(*given):
        failures.append(given)
        raise Unavailable("Restarting.")

    gate, ran, failures, to = Gate("helper", **at), [], [], ["ann"]
    with ThreadPoolExecutor() as pool, monkeypatch.context() as patched:
        patched.setattr(calls, "wait", out_of_order)
        mailing = pool.submit(gate.call, "mail", lambda to: ran.append(to), {"to": to})
        wait_for(lambda: len(failures) > TRIES, "more tries than one request makes")
        patched.undo()
        to.append("everyone")
        run = held().approve()
    assert (ran, "were changed after" in str(mailing.exception())) == ([], True)
    assert run.events("tool.failed")[0].body["error"].startswith("Not run.")


@pytest.mark.once
def test_the_async_client_takes_back_a_call_whose_task_is_cancelled(at):
    async def refund(amount):
        return amount

    async def converse():
        async with AsyncGate("helper", **at) as gate:
            guarded = gate.guard()(refund)
            assert await guarded(5) == 5
            waiting = asyncio.create_task(guarded(500))
            run = await asyncio.to_thread(held)
            waiting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await waiting
        return run

    ending = [each.type for each in asyncio.run(converse()).events()[-3:]]
    assert ending == ["checkpoint.withdrawn", "step.refused", "run.completed"]
    with pytest.raises(TypeError):
        Gate("helper", **at).guard()(refund)


@pytest.mark.parametrize("client", [Gate, AsyncGate])
def test_nothing_runs_without_a_proper_allow(client):
    class Nonsense(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text)

    def refused(port, timeout=10):
        gate = client("helper", url=f"http://127.0.0.1:{port}", token="t", timeout=timeout)
        with pytest.raises(GateError):
            asyncio.run(gate.call("pay", lambda: pytest.fail("It ran."), {}))

    allow = b'{"verdict":"allow","by_person":false,"reason":"","arguments":null,'
    allow += b'"checkpoint":null,"run":"r"}'
    answers = [(500, allow), (302, allow), (200, allow[:-1]), (200, allow.replace(b"allow", b"ok"))]
    with HTTPServer(("127.0.0.1", 0), Nonsense) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for status, text in [*answers, (200, b"{}"), (200, b"<html>")]:  # noqa: B007
            refused(server.server_port)
        server.shutdown()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        refused(silent.getsockname()[1], timeout=0.01)


@pytest.mark.once
def test_the_first_example_runs_without_django(at, tmp_path):
    heavy = "import sys; print({'django', 'oversight', 'httpx2', 'asyncio'} & {*sys.modules})"
    clean = {"OVERSIGHT_URL": at["url"], "OVERSIGHT_TOKEN": at["token"], "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", recipe("guarded.py") + heavy]
    printed = subprocess.check_output(command, env=clean, cwd=tmp_path, text=True, timeout=60)
    assert printed.splitlines() == ["Refunded 48.50 on A-1001.", "set()"]
    assert Run.objects.get().status == "completed"


@pytest.mark.once
def test_the_recipe_for_a_tool_loop(at, claude):
    import anthropic

    ran = []
    functions = {"refund": lambda amount: ran.append(amount), "wipe": lambda: ran.append("wipe")}
    schemas = [{"name": name, "input_schema": {"type": "object"}} for name in functions]
    claude.reply(None, calls=[("refund", {"amount": 5}), ("wipe", {})])
    claude.reply("Done.")
    given = claude.environment
    client = anthropic.Anthropic(
        base_url=given["ANTHROPIC_BASE_URL"], api_key=given["ANTHROPIC_API_KEY"]
    )
    converse = defined("loop.py")["converse"]
    assert converse(client, "model", "Tidy up", schemas, functions, Gate("a", **at)) == "Done."
    results = claude.requests[1]["messages"][-1]["content"]
    assert (ran, results[1]["content"], results[1]["is_error"]) == ([5], "Never.", True)
    assert Driven(Run.objects.get().id).summary.title == "Tidy up"


@pytest.mark.once
def test_the_recipe_for_langgraph(at, monkeypatch):
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph

    def refund(amount: int) -> str:
        """Pays a refund."""
        ran.append(amount)
        return f"Paid {amount}."

    ran, builder = [], StateGraph(MessagesState)
    builder.add_node("tools", defined("gated_node.py")["gated_tools"]([refund], Gate("a", **at)))
    graph = builder.add_edge(START, "tools").compile()
    chosen = AIMessage("", tool_calls=[{"name": "refund", "args": {"amount": 90}, "id": "c1"}])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(graph.invoke, {"messages": [chosen]})
        run = held().approve(amount=60)
    assert running.result()["messages"][-1].content == "Paid 60."
    assert run.events("tool.result")[0].body["result"]["content"] == "Paid 60."
    resumed = graph.invoke({"messages": [chosen]})["messages"][-1]
    assert (ran, resumed.status) == ([60], "error")
