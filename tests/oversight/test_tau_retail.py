import json
import runpy
from typing import Any

import pytest

from approvals import summaries
from approvals.checkpoints.decisions import Decision, decide
from approvals.models import Checkpoint, Run
from audit.models import Entry
from oversight import Budget, Effect, agent, flow
from tests.support.driving import REVIEWER, start, work
from tests.support.ledger import noted
from tests.support.servers import wait_for
from tests.support.shared import shared_data
from tests.support.tau import Recorded

REASON = "Judged by the ground truth."


def held_exactly_at_the_writes(calls, waited):
    """Returns the numbers of calls, of writes and of rejections."""
    writes = [place for place, call in calls.items() if "in_ground_truth" in call]
    assert sorted(waited) == writes
    allowed = {place: call for place, call in calls.items() if call.get("in_ground_truth", True)}
    ran = sorted(noted("ran"), key=lambda row: row[:3])
    assert ran == [("ran", *place, call["arguments"]) for place, call in allowed.items()]
    return len(calls), len(writes), len(calls) - len(allowed)


def test_recorded_agents_are_held_at_exactly_their_writes(processes, monkeypatch):
    folder = str(shared_data("tau-retail"))
    monkeypatch.setenv("TAU_RETAIL", folder)
    tau = runpy.run_module("tests.support.tau_flow")
    recorded = tau["RECORDED"]
    for name in ("worker", "worker", "scheduler"):
        processes.start(name, OVERSIGHT_FLOWS="tests.support.tau_flow", TAU_RETAIL=folder)
    for trial in range(len(recorded.trials)):
        start(tau["retail"], trial=trial)
    waited = []

    def review_until_all_end():
        pending = Checkpoint.objects.filter(status="pending").select_related("run")[:50]
        for checkpoint, opened, _ in summaries.of_checkpoints(pending):
            waited.append((opened.body["arguments"]["trial"], opened.body["arguments"]["place"]))
            decision = Decision(recorded.verdict(*waited[-1]), opened.entry["digest"], REASON)
            decide(REVIEWER, checkpoint.id, decision)
        return Run.objects.filter(status="completed").count() == 230

    wait_for(review_until_all_end, "all trials to complete", seconds=240)

    logged = Entry.objects.filter(type__in=["tool.intent", "checkpoint.opened"]).with_bodies()
    arguments = [entry.event().body["arguments"] for entry in logged]
    assert {(a["trial"], a["place"]): a["arguments"] for a in arguments} == {
        place: call["arguments"] for place, call in recorded.calls.items()
    }
    assert held_exactly_at_the_writes(recorded.calls, waited) == (1567, 355, 152)


def until_a_rejected_call_returns(calls):
    rejected = []
    for place, call in enumerate(calls):
        if (call["name"], call["arguments"]) in rejected:
            return calls[:place]
        if not call.get("in_ground_truth", True):
            rejected.append((call["name"], call["arguments"]))
    return calls


def assert_heard(request, calls):
    """The last request holds the whole trial."""
    results = [message["content"][0]["content"] for message in request["messages"][2::2]]
    for result, call in zip(results, calls, strict=True):
        [heard] = json.loads(result.splitlines()[1]).values()
        assert (call["result"] if call.get("in_ground_truth", True) else REASON) in heard


@pytest.mark.once
def test_recorded_replies_through_an_agent_are_held_at_the_same_writes(db, claude):
    recorded = Recorded(shared_data("tau-retail"))

    def place():
        return len(claude.requests) - 1  # Each reply holds one call.

    def new_function():
        def replay(trial: int, arguments: dict[str, Any]) -> str:
            return recorded.play(trial, place(), arguments)

        return replay

    tools = list(recorded.tools(new_function).values())
    writes = {each: "Each is reviewed." for each in tools if each.effect is Effect.IRREVERSIBLE}

    @flow(tools=tools, free_choice=writes, model="claude-sonnet-5-6")
    def retail_agent(message: str) -> str:
        return agent("Help the customer.", data=message, budget=Budget(steps=200))

    waited, reached, ended_early = [], {}, 0
    for trial, messages in enumerate(recorded.messages):
        claude.forget()
        # An answer ends an agent, so the small talk between the calls is left out.
        for message in messages:
            if call := message.get("tool_call"):
                arguments = {"trial": trial, "arguments": call["arguments"]}
                claude.reply(message["content"], calls=[(call["name"], arguments)])
        claude.reply("Goodbye.")
        run = start(retail_agent, message=messages[0]["content"])
        work()
        while (status := run.status) == "waiting":
            waited.append((trial, place()))
            run.decide(recorded.verdict(*waited[-1]), reason=REASON)
            work()
        calls = until_a_rejected_call_returns(recorded.trials[trial])
        assert status == ("completed" if calls == recorded.trials[trial] else "rejected"), run.error
        assert_heard(claude.requests[-1], calls)
        reached |= {(trial, n): call for n, call in enumerate(calls)}
        ended_early += status == "rejected"

    assert ended_early == 4
    assert held_exactly_at_the_writes(reached, waited) == (1538, 338, 135)
