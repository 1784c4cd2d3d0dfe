"""Outside agents at the gate, from Python and over HTTP."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, connections

from approvals import runs, steering
from approvals.accounts.tokens import revoke_token
from approvals.checkpoints import decisions
from approvals.checkpoints.recheck import recheck
from approvals.models import Checkpoint, Run, Token
from approvals.policy import checks
from approvals.words import Dial, Effect, Kind
from audit import log, sealer
from audit.access import operator
from audit.erasure import erasing
from audit.erasure import requests as erasures
from audit.errors import Forbidden, Invalid, NotFound, Refused, Stale
from audit.models import Entry
from oversight import flow, guard, guards, outside
from oversight.gateway import calls, conversations, holding, journal
from oversight.gateway.calls import OutsideCall
from oversight.site import turns
from tests.support.driving import AGENT, REVIEWER, Driven, publish, reviewer, work
from tests.support.servers import wait_for
from tests.support.threads import apart


class Talk(Driven):
    def __init__(self, name="one", agent="helper", by=AGENT, **more):
        super().__init__(conversations.of(by, agent, name, **more))
        self.by = by

    def ask(self, id, tool="refund", attempt="", options=None, **arguments):
        call = OutsideCall(id, tool, arguments, editable=("amount",), **options or {})
        return calls.ask(self.by, self.id, call, attempt)

    def wait(self, id, seconds=0, attempt=""):
        return calls.wait(lambda: self.by, self.id, id, seconds, attempt)

    def report(self, id, result="done", **more):
        return calls.report(self.by, self.id, id, result, **more)

    @property
    def types(self):
        return [event.type for event in self.events()][1:]


def incidents():
    return Entry.objects.filter(type="incident.opened").count()


def test_a_call_is_allowed_denied_or_held_and_each_request_can_be_repeated(db):
    publish("rules: [{allow: look}, {deny: wipe, reason: Never.}]")
    talk = Talk()
    for _ in range(2):
        assert talk.ask("a", "look") == calls.Answer("allow")
        assert talk.ask("b", "wipe") == calls.Answer("deny", reason="Never.")
        assert talk.ask("c", amount=500).verdict == talk.wait("c").verdict == "pending"
        journal._kept.clear()  # As in another process.
    assert talk.types == ["tool.intent", "step.refused", "checkpoint.opened"]
    with pytest.raises(Stale):
        talk.ask("c", amount=501)
    for edit in ({"amount": "fifty"}, {"other": 1}):
        with pytest.raises(Invalid):
            talk.decide("approve", arguments=edit)
    talk.approve(amount=50)  # A worker looks for work, too.
    assert (talk.status, Run.objects.get().epoch) == ("running", 0)
    for _ in range(2):
        assert talk.wait("c", attempt="first")[:4] == ("allow", True, "", {"amount": 50})
    assert talk.wait("c", attempt="second").verdict == "deny"
    assert talk.report("c") and talk.report("c") and talk.report("a", error="Gone.")
    assert talk.ask("c", amount=500).reason == "This call has been made already."
    assert talk.types[3:] == ["checkpoint.decided", "tool.intent", "tool.result", "tool.failed"]
    assert talk.ask("d", amount=50).verdict == "pending"  # The approval was for one call.
    assert talk.reject("No.").wait("d")[:3] == ("deny", True, "No.")
    assert not incidents()


def test_authority_is_checked_at_the_last_moment(db):
    def approved(id):
        talk.ask(id, amount=1)
        return talk.approve()

    talk = Talk()
    approved("a")
    publish("rules: [{deny: refund, reason: Not now.}]")
    assert talk.wait("a").reason == "Not now."
    publish("rules: [{allow: look}]")
    approved("b")
    freeze = steering.freeze(operator, "helper", "Stocktaking.")
    assert talk.wait("b").reason == "Writes are frozen: Stocktaking."
    steering.lift_freeze(operator, freeze, "Done.")
    assert approved("c").wait("c").verdict == "allow"
    approved("d").ask("e", amount=1)
    steering.halt(operator, "helper", "It loops.")
    answers = [*map(talk.wait, "cde"), talk.ask("f", "look")]
    assert {answer[:3] for answer in answers} == {("deny", False, "Halted: It loops.")}
    assert not Checkpoint.objects.filter(status="pending")
    steering.lift_halt(operator, "helper", "Mended.")
    assert talk.ask("g", "look").verdict == "allow"
    approved("h")
    runs.stop(operator, talk.id, "Enough.")
    for answer in (Talk().ask("i", "look"), talk.wait("h")):
        assert answer.reason == "The conversation was stopped. Enough."
    assert talk.report("g") and talk.report("g")
    assert talk.types[-2:] == ["run.stopped", "step.late"]


def test_a_held_call_ends_by_expiry_cancellation_or_a_stricter_policy(db, monkeypatch):
    talk = Talk()
    talk.ask("a")
    calls.cancel(AGENT, talk.id, "a")
    assert (talk.wait("a").verdict, Checkpoint.objects.get().status) == ("deny", "withdrawn")
    talk.ask("b")
    publish("rules: [{ask: refund, reviewers: finance}]")
    recheck()
    assert talk.wait("b").verdict == "pending"
    assert talk.approve(reviewer("fiona", "finance")).wait("b").verdict == "allow"
    monkeypatch.setattr("approvals.policy.verdicts.DEFAULT_EXPIRY", timedelta(microseconds=1))
    talk.ask("c", "other")
    assert talk.wait("c")[:3] == ("deny", False, "Nobody decided before the deadline.")
    with pytest.raises(NotFound):
        talk.wait("never asked")


def test_a_report_of_what_was_never_allowed_opens_an_incident(db):
    publish("rules: [{allow: look}, {deny: wipe}]")
    unasked, denied, held, other = (Talk(name) for name in "abcd")
    denied.ask("b", "wipe")
    held.ask("c")
    other.ask("d", "look", path="a")
    for _ in range(2):
        assert not unasked.report("a", tool="wipe")
        assert not (denied.report("b") or held.report("c"))
        assert not other.report("d", arguments={"path": "b"})
    assert incidents() == Entry.objects.filter(type="step.unallowed").count() == 4
    assert held.wait("c").verdict == unasked.wait("a").verdict == "deny"
    assert Checkpoint.objects.get().status == "withdrawn"


def test_a_call_that_two_conversations_see_is_reviewed_once(db):
    hook, proxy = Talk(), Talk("two", "proxy")
    assert hook.ask("a", amount=9).checkpoint == proxy.ask("a", amount=9).checkpoint
    assert hook.approve(amount=5).wait("a").arguments == {"amount": 5}
    assert proxy.ask("a", amount=5).verdict == "allow"
    with pytest.raises(Stale):
        proxy.ask("a", amount=6)
    steering.halt(operator, "proxy", "It leaks.")
    assert proxy.ask("a", amount=5).reason == "Halted: It leaks."
    assert proxy.report("a") and hook.report("a")
    assert (hook.types.count("tool.result"), proxy.types, incidents()) == (1, [], 0)


def test_processes_that_race_keep_limits_and_steps_exact(db, monkeypatch):
    publish("rules: [{allow: look}, {deny: look, over: 5, within: run}]")
    talk = Talk()
    monkeypatch.setattr(journal, "MAX_KEPT", 0)  # Each request has a journal of its own.
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(apart(lambda n: talk.ask(str(n // 2), "look")), range(16)))
    assert answers[::2] == answers[1::2]
    assert sorted(talk.types) == ["step.refused"] * 3 + ["tool.intent"] * 5
    assert len({event.entry["step"] for event in talk.events()[1:]}) == 8


def test_a_later_call_reads_nothing_back_and_none_is_allowed_unrecorded(db, monkeypatch):
    def broken(*given, **more):
        raise OperationalError("The disk is full.")

    publish("rules: [{allow: look}]")
    talk = Talk()
    talk.ask("a", "look")
    with monkeypatch.context() as patched:
        patched.setattr(log, "read", broken)
        assert talk.ask("b", "look").verdict == "allow" and talk.report("b")
        patched.setattr(log, "append", broken)
        with pytest.raises(journal.Unavailable):
            talk.ask("c", "look")
    assert talk.ask("c", "look").verdict == "allow"


def test_held_calls_share_one_watcher_and_hold_no_connection(db, monkeypatch):
    def waiting(id):
        connection.ensure_connection()
        held.append(connections["default"])
        return talk.wait(id, 30)

    talk, held = Talk(), []
    first, *_ = (talk.ask(id).checkpoint for id in "abc")
    monkeypatch.setattr(turns, "MAX_WAITING", 3)
    monkeypatch.setattr(calls, "MAX_HELD", 3)
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(apart(waiting), id) for id in "abc"]
        wait_for(lambda: len(holding._sleepers) == 3, "all to sleep")
        wait_for(lambda: not any(each.connection for each in held), "no connection")
        assert [each.name for each in threading.enumerate()].count("held calls") == 1
        for one_more in (lambda: talk.wait("a", 30), lambda: talk.ask("d")):
            with pytest.raises(holding.TooManyHeld):
                one_more()
        opened = talk.events("checkpoint.opened")[0].entry
        decisions.decide(REVIEWER, first, decisions.Decision("approve", opened["digest"]))
        assert waits[0].result().verdict == "allow"
        steering.halt(operator, "*", "All stop.")
        assert [each.result().reason for each in waits[1:]] == ["Halted: All stop."] * 2


@pytest.mark.once
@pytest.mark.parametrize("path", ["/gate/wait", "/hooks/claude-code"])
def test_a_wait_collects_nothing_once_its_token_is_revoked(cast, path):
    talk, bot = Talk(agent="claude_code", by=cast.bot.actor), cast.api("bot")
    talk.ask("a", "mcp__bank__pay")
    body = {"agent": "claude_code", "conversation": "one", "id": "a"}
    if "hooks" in path:
        body = {"hook_event_name": "PreToolUse", "session_id": "one", "tool_use_id": "a"}
        body |= {"tool_name": "mcp__bank__pay", "tool_input": {}}
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(apart(lambda: bot.post(f"/api/v1{path}", body, "application/json")))
        wait_for(lambda: holding._sleepers, "the wait")
        revoke_token(operator, Token.objects.get().pk)
        talk.approve()
    assert (waiting.result().status_code, talk.events("tool.intent")) == (401, [])


def test_a_plan_in_prose_gates_the_start_and_binds_no_step(cast):
    talk, write = Talk(), {"effect": Effect.REVERSIBLE}
    steering.set_dial(operator, "helper", Dial.PLAN_FIRST, "It is new.")
    assert talk.ask("a", "write", options=write).verdict == "deny"
    plan = {"effect": Effect.READ, "kind": Kind.PLAN, "preview": "Tidy up"}
    talk.ask("b", "present", options=plan, plan="Delete it all.")
    talk.decide("send_back", reason="Less.")
    assert talk.wait("b")[:3] == ("deny", True, "Less.")
    asked = talk.ask("c", "present", options=plan, plan="Tidy the drawer.")
    assert "Tidy the drawer." in cast.client("rita").get(f"/checkpoints/{asked.checkpoint}").text
    assert talk.ask("d", "write", options=write).verdict == "deny"
    assert talk.approve().wait("c")[:2] == ("allow", True)
    assert talk.ask("e", "write", options=write).verdict == "allow"
    assert talk.ask("f").verdict == "pending" and talk.pending.entry["kind"] == "action"


def test_guards_check_calls_results_and_stops(db):
    @guard(before="*")
    def cap(call):
        if call.name == "crash":
            raise KeyError
        return guards.rewrite(amount=10) if call.arguments.get("amount", 0) > 10 else None

    @guard(before="*", asks_model=True)
    def judge(call):
        return None

    @guard(after=outside("refund"))
    def mask(call):
        return guards.redact("card ****")

    @guard(before_finish=outside("helper"))
    def refunded(call):
        return None if call.earlier else guards.deny("Nothing was refunded.")

    publish('rules: [{allow: "*"}]')
    talk = Talk()
    assert calls.note(AGENT, talk.id, "stop", "Done.") == "Nothing was refunded."
    assert "The guard cap failed" in talk.ask("a", "crash").reason
    assert "cannot check" in talk.ask("b", amount=99).reason
    assert talk.approve().wait("b").arguments == {"amount": 10}
    talk.report("b", "card 4111")
    assert talk.events("tool.result")[0].body["result"] == "card ****"
    assert calls.note(AGENT, talk.id, "stop", "Done.") is None


@pytest.mark.once
def test_no_guard_is_passed_over_in_silence(db):
    @guard(after="*", asks_model=True)
    def screen(call):
        return None

    @guard(before=outside("present"))
    def no_plans(call):
        return guards.deny("Not this plan.")

    publish('rules: [{allow: "*"}]')
    talk = Talk()
    assert "cannot check" in talk.ask("a", "look").reason
    assert talk.approve().wait("a").verdict == "allow"
    plan = {"effect": Effect.READ, "kind": Kind.PLAN}
    assert talk.ask("b", "present", options=plan).reason == "Not this plan."


def test_a_conversation_ends_when_told_or_idle_and_can_be_erased(cast, monkeypatch):
    publish("rules: [{allow: look}]")
    told, idle, held = Talk("a", subjects=["C-1"]), Talk("b"), Talk("c")
    calls.note(AGENT, told.id, "prompt", "Refund\nmarker-text")
    told.ask("a", "look"), told.ask("b"), held.ask("c")
    conversations.end_idle()
    assert not Run.objects.exclude(status="running")
    conversations.end(AGENT, told.id)
    assert (told.summary.title, told.types[-2]) == ("Refund marker-text", "checkpoint.withdrawn")
    assert told.ask("d", "look").verdict == "deny" and Talk("a").id != told.id
    monkeypatch.setattr(conversations, "IDLE", timedelta())
    conversations.end_idle()
    assert (idle.status, held.status) == ("completed", "running")
    sealer.seal()
    erasures.request(cast.carla.actor, "C-1", "R-1")
    erasing.sweep()
    assert told.events()[0].erased
    with pytest.raises(Stale):
        told.report("a", "marker-text")


def test_an_agent_is_never_a_flow_and_speaks_only_for_itself(cast):
    @flow(tools=[])
    def Billing():
        return None

    talk = Talk(by=cast.bot.actor)
    for name in ("billing", "Billing", "", "a b"):
        with pytest.raises(Invalid):
            Talk(agent=name)
    flows_run = runs.start(cast.bot.actor, "Billing", {})
    for actor, run in ((cast.bot2.actor, talk.id), (cast.bot.actor, flows_run)):
        with pytest.raises(NotFound):
            calls.ask(actor, run, OutsideCall("a", "look", {}))
    work()
    with pytest.raises(Forbidden):
        Talk(by=cast.rita.actor)

    def ask(client, **more):
        body = {"agent": "helper", "conversation": "one", "id": "a", "tool": "Read"} | more
        return client.post("/api/v1/gate/ask", body, "application/json")

    bot = cast.api("bot", ["helper"])
    assert ask(bot, agent="other").status_code == 403
    assert ask(bot, effect="read").status_code == ask(bot, tool="a\nb").status_code == 422
    answer = ask(bot).json()
    assert (answer["verdict"], answer["run"]) == ("pending", talk.id)
    approval = {"verdict": "approve", "digest": talk.pending.entry["digest"]}
    address = f"/api/v1/checkpoints/{answer['checkpoint']}/decision"
    assert bot.post(address, approval, "application/json").status_code == 403
    with pytest.raises(Refused):
        runs.start(cast.bot.actor, "helper", {})


@pytest.mark.once
def test_the_pages_show_a_conversation_and_steer_its_agent(cast):
    publish("rules: [{allow: look}, {deny: wipe}]")
    talk, rita, adam = Talk(by=cast.bot.actor), cast.client("rita"), cast.client("adam")
    calls.note(talk.by, talk.id, "prompt", "Refund <b>order</b> 7")
    talk.ask("a", "look"), talk.report("a"), talk.ask("b", "wipe"), talk.report("b")
    talk.report("c"), talk.ask("d"), calls.cancel(talk.by, talk.id, "d")
    address = f"/checkpoints/{talk.ask('e', amount=50, order=7).checkpoint}"
    calls.note(talk.by, talk.id, "prompt", "A later prompt")
    review = rita.get(address).text
    assert 'name="arguments.amount"' in review
    assert '<p class="text">Refund &lt;b&gt;order' in review and "requester" not in review
    edit = {"verdict": "approve_edited", "digest": talk.pending.entry["digest"]}
    rita.post(address, edit | {"arguments.amount": "20"})
    assert talk.wait("e").arguments == {"amount": 20, "order": 7}
    talk.report("e")
    assert "Refund &lt;b&gt;order" in adam.get(f"/runs/{talk.id}").text
    for page in ("/flows", "/flows/helper", "/runs", "/controls/freeze", "/policy", address):
        assert "helper" in adam.get(page).text, page
    rules = "rules: [{deny: wipe, when: flow == 'helper'}, {deny: wype}]"
    assert [each.message for each in checks.findings(rules, "flow:helper")] == [
        "No tool named `wype` is loaded."
    ]
    adam.post("/flows/helper", {"dial": "plan_only", "reason": "It misbehaves."})
    assert talk.ask("f", "look").reason == "The flow's dial is at plan only."
    conversations.end(talk.by, talk.id)
    ended = adam.get(f"/runs/{talk.id}").text
    assert '<p class="text">A later prompt' in ended
    for of_a_flow in ("requester", "Undo…", "regression case", "Model cost", "returned nothing"):
        assert of_a_flow not in ended
    sealer.seal()
    carla = cast.client("carla")
    for page in (f"/runs/{talk.id}/explanations", "/report", "/log", "/incidents", "/controls"):
        assert carla.get(page).status_code == 200, page
