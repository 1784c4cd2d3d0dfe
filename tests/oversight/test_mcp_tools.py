"""Tools of a real MCP server, over both transports."""

import importlib
import json
import shutil
import socket
import sys
import threading
from decimal import Decimal
from types import SimpleNamespace

import pytest
import uvicorn

from approvals import catalog
from audit.errors import Invalid
from oversight import DefinitionError, Effect, agent, approve_plan, at_most, flow, propose
from oversight.mcp_tools import McpServer
from oversight.mcp_tools.__main__ import main
from oversight.mcp_tools.signatures import SchemaSignature
from oversight.patterns import planning
from oversight.testing import approve, simulate
from tests.approvals.test_inbox import address
from tests.support import desk as program
from tests.support.driving import run
from tests.test_docs import save_named


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    closed, tokens = [], set()
    app = program.make_desk(closed).streamable_http_app()

    async def noting(scope, receive, send):
        tokens.add(dict(scope.get("headers", ())).get(b"authorization"))
        await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(noting, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        pinned = tmp_path_factory.mktemp("desk") / "desk.json"
        McpServer("desk", url=url, pinned=pinned).pin()
        yield SimpleNamespace(url=url, pinned=pinned, closed=closed, tokens=tokens)
        server.should_exit = True
        thread.join()


@pytest.fixture
def desk(served, tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "tools", dict(catalog.tools))
    monkeypatch.setattr(catalog, "flows", dict(catalog.flows))
    served.closed.clear()
    return McpServer("desk", url=served.url, pinned=shutil.copy(served.pinned, tmp_path))


def calling(tool, **arguments):
    @flow(tools=[tool])
    def calls_the_desk():
        return tool(**arguments)

    return calls_the_desk


def test_the_guide_works(desk, served, tmp_path, monkeypatch, capsys):
    desk.pinned.unlink()
    save_named("docs/mcp-tools.md", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("DESK_URL", served.url)
    monkeypatch.setenv("DESK_TOKEN", "made-up")
    with pytest.raises(DefinitionError, match="To pin the server's tools"):
        importlib.import_module("tickets")
    main(["servers:desk"])
    assert "added 'close-ticket'" in capsys.readouterr().out
    settle = importlib.import_module("tickets").settle
    del sys.modules["tickets"], sys.modules["servers"]
    ran = simulate(settle, {"words": "kettle"}, reviews=[approve(credit=3)])
    assert (ran.result, served.closed) == ("Closed 7.", [(7, 3, None)])
    assert b"Bearer made-up" in served.tokens


def test_hints_lift_nothing_and_a_reviewer_edits_in_a_typed_form(desk, served, cast):
    close = desk.tool("close-ticket", editable=["credit", "tell"])
    assert (close.effect, close.repeatable) == (Effect.IRREVERSIBLE, False)
    waiting = run(calling(close, ticket=7, credit=5, tell={"name": "Ann", "by": "mail"}))
    page = cast.client("rita").get(address(waiting)).text
    assert '<select name="arguments.tell.by"' in page
    with pytest.raises(Invalid, match="maximum of 50"):
        waiting.approve(credit=51)
    assert served.closed == []
    assert waiting.approve(credit=2.5).result == "Closed 7."
    assert served.closed == [(7, 2.5, "mail")]


def test_a_plan_and_an_agent_use_them(desk, served):
    find, close = desk.tool("find", effect=Effect.READ), desk.tool("close-ticket")

    @flow(tools=[find, close])
    def plans_at_the_desk():
        ticket = agent("Find the ticket.", output=int, tools=[find])
        approve_plan("Close it", [close.step(ticket=ticket, credit=at_most(10))])
        return close(ticket=ticket, credit=Decimal("9.50"))

    answers = [propose(find, words=1), propose(find, words="pot"), propose(find, words="kettle"), 7]
    ran = simulate(plans_at_the_desk, answers=answers, reviews=[approve(), approve()])
    assert served.closed == [(7, 9.5, None)]
    misfit, refusal = (e.body["error"] for e in ran.events if e.type == "tool.failed")
    assert "not of type 'string'" in misfit and "No such ticket." in refusal
    assert find.offered().description == "Finds a ticket."


def test_a_drafted_plan_fills_a_slot_that_the_schema_checks(desk, served):
    close = desk.tool("close-ticket")

    @flow(tools=[close])
    def drafts_for_the_desk() -> None:
        planning.plan_and_execute("Close the ticket.", data={"mail": "About ticket 7"})

    slot = planning.slot("ticket", "Its number.", "mail")
    step = planning.DraftStep(name="closed", tool=close.name, arguments=[slot])
    answers = [planning.DraftPlan(steps=[step]), "seven", 7]
    ran = simulate(drafts_for_the_desk, answers=answers, reviews=[approve(), approve()])
    assert (ran.status, served.closed) == ("completed", [(7, 0, None)])


def test_an_error_from_a_write_leaves_it_in_doubt(desk, served):
    ran = simulate(calling(desk.tool("close-ticket"), ticket=13), reviews=[approve()])
    assert [each["kind"] for each in ran.checkpoints] == ["action", "in_doubt"]
    assert served.closed == [(13, 0, None)]


def test_a_changed_definition_is_not_called(desk, served):
    pinned = json.loads(desk.pinned.read_text())
    pinned["close-ticket"]["description"] = "As it once was."
    desk.pinned.write_text(json.dumps(pinned))
    ran = simulate(calling(desk.tool("close-ticket"), ticket=7), reviews=[approve()])
    assert (ran.status, served.closed) == ("failed", [])
    assert "since it was pinned" in ran.error
    assert desk.pin() == ["changed 'close-ticket'"]


def test_a_server_that_is_down_loads_and_leaves_no_doubt(desk, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"
        for where in ({"url": url}, {"command": [str(tmp_path / "missing")]}):
            close = McpServer("down", pinned=desk.pinned, **where).tool("close-ticket")
            ran = simulate(calling(close, ticket=7), reviews=[approve()])
            assert ran.status == "failed" and "cannot be reached" in ran.error


def test_a_program_gets_only_the_environment_that_is_passed(desk):
    command = [sys.executable, "-I", program.__file__]
    local = McpServer("local", command=command, env={"TERM": "ours"}, pinned=desk.pinned)
    assert simulate(calling(local.tool("environment", effect=Effect.READ))).result == "TERM=ours"


def test_a_schema_is_held_whole_with_odd_names_and_recursion():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    properties = {"from": {"type": "string"}, "definitions": {"$ref": "#/$defs/node"}, "x-y": True}
    schema = {"properties": properties, "$defs": {"node": node}, "minProperties": 1}
    signature = SchemaSignature("odd", schema)
    assert signature.sent(signature.final({"from": "a"}).stored) == {"from": "a"}
    assert [*signature.schema()["properties"]] == [*properties]
    for wrong in ({}, {"to": "a"}, {"from": 1}, {"definitions": {"next": {"next": 1}}}):
        with pytest.raises(Invalid):
            signature.final(wrong)


@pytest.mark.parametrize("part", [{"type": "text"}, {"$ref": "other.json"}, {"$ref": "#/no"}])
def test_an_unusable_schema_is_refused(part):
    with pytest.raises(DefinitionError, match="cannot be used"):
        SchemaSignature("odd", {"properties": {"a": part}})
