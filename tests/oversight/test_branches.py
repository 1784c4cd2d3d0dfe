"""Parallel branches: on one engine, with several checkpoints waiting at once."""

import itertools
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals import runs, steering
from approvals.checkpoints.decisions import Decision, decide
from approvals.gate.history import History
from approvals.gate.journal import claim
from approvals.words import Status
from audit.access import operator
from oversight import Effect, NotDone, Rejected, flow, guard, last_call, parallel, redact, tool
from oversight.engine import threads
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.testing import approve, reject, simulate
from tests.support.driving import AGENT, REVIEWER, publish, run, start, work
from tests.support.flows import pay, send_mail
from tests.support.ledger import note, noted, set_switch, switch
from tests.support.servers import wait_for

meeting = {}


@tool(effect=Effect.READ, retries=0)
def meet(number: int) -> int:
    """Returns only when as many calls are in flight as the barrier has parties."""
    meeting["inside"].append(number)
    meeting["most"] = max(meeting["most"], len(meeting["inside"]))
    meeting["barrier"].wait(20)
    meeting["inside"].remove(number)
    return number


@tool(effect=Effect.REVERSIBLE)
def slow_write() -> str:
    note("slow began")
    wait_for(lambda: switch("go"), "the test to let it return")
    return "slow"


@tool(effect=Effect.READ)
def after_slow_began() -> None:
    wait_for(lambda: noted("slow began"), "the other branch's call")
    if switch("halt"):
        steering.halt(operator, "*", "Stop.")
    if switch("then go"):
        threading.Timer(0.1, set_switch, ["go"]).start()


def paid_or_not(order):
    try:
        pay(order, Decimal(50))
    except Rejected as rejection:
        return rejection.reason
    return str(last_call()["amount"])


@flow(tools=[pay])
def twins() -> list[str]:
    return parallel([partial(paid_or_not, 7)] * 2, limit=1)


@flow(tools=[meet])
def meetings(groups: int, each: int, limit: int) -> list[list[int]]:
    def group(n):
        return parallel(partial(meet, n * each + m) for m in range(each))

    return parallel((partial(group, n) for n in range(groups)), limit=limit)


@flow(tools=[pay, slow_write, after_slow_began, send_mail])
def beside_a_slow_call(second: str) -> list[str]:
    def other():
        after_slow_began()
        return paid_or_not(7) if second == "pays" else str(send_mail("Hello"))

    return parallel([slow_write, other])


@flow(tools=[pay, send_mail])
def changing() -> None:
    parallel([partial(pay, 1, Decimal(5)), partial(pay, 2, Decimal(switch("amount") or 5))])


@tool(effect=Effect.READ)
def flaky(name: str) -> str:
    note("tried", name)
    if name == "never":
        raise NotDone("No such thing.")
    if noted("tried").count(("tried", name)) < 2:
        raise ConnectionError
    return name


@flow(tools=[flaky])
def unsteady(names: list[str]) -> list[str]:
    return parallel(partial(flaky, name) for name in names)


def pending(driven):
    return sorted(History(driven.events()).pending.values(), key=lambda e: e.entry["step"])


def settle(opened, verdict, **more):
    entry = opened.entry
    decide(REVIEWER, entry["checkpoint"], Decision(verdict, entry["digest"], "No.", **more))


def in_background():
    thread = threading.Thread(target=work)
    thread.start()
    return thread


def test_two_identical_refunds_wait_apart_and_only_the_approved_one_runs(db):
    both = run(twins)
    first, second = pending(both)
    assert first.entry["digest"] != second.entry["digest"]
    settle(second, "approve", arguments={"amount": 40})
    work()
    assert (both.status, len(noted("paid"))) == ("waiting", 1)
    settle(first, "reject")
    work()
    assert (both.result, len(noted("paid"))) == (["No.", "40"], 1)


@pytest.mark.parametrize(("groups", "each", "limit"), [(6, 1, 3), (4, 5, 2)])
def test_calls_overlap_up_to_the_cap(db, groups, each, limit):
    meeting.update(inside=[], most=0, barrier=threading.Barrier(each * limit))
    met = run(meetings, groups=groups, each=each, limit=limit)
    assert [n for group in met.result for n in group] == list(range(groups * each))
    assert meeting["most"] == each * limit


def test_a_decision_does_not_put_another_branchs_call_in_doubt(db):
    both, worker = start(beside_a_slow_call, second="pays"), in_background()
    settle(wait_for(lambda: pending(both), "the checkpoint")[0], "approve")
    set_switch("go")
    worker.join()
    assert both.result == ["slow", "50"]
    assert not both.events("step.late", "tool.error")


def test_a_worker_takes_up_a_decision_while_another_branch_still_works(processes):
    processes.start("worker", OVERSIGHT_FLOWS=__name__)
    both = start(beside_a_slow_call, second="pays")
    settle(wait_for(lambda: pending(both), "the checkpoint")[0], "approve")
    wait_for(lambda: noted("paid"), "the payment")
    set_switch("go")
    assert both.reaches("completed").result == ["slow", "50"]


def test_a_halt_lets_another_branchs_call_land(db):
    set_switch("halt")
    set_switch("then go")
    both = run(beside_a_slow_call, second="mails")
    assert (both.status, noted("mail")) == ("queued", [])
    steering.lift_halt(operator, "*", "Fine.")
    work()
    assert (both.result, len(noted("slow began"))) == (["slow", "None"], 1)


def test_a_changed_branch_blocks_before_any_other_acts_and_withdraws_its_question(db):
    changed = run(changing)
    settle(pending(changed)[0], "approve")
    set_switch("amount", "6")
    work()
    assert (changed.status, noted("paid"), pending(changed)) == ("blocked", [], [])
    set_switch("amount", "5")
    runs.retry(operator, changed.id)
    work()
    assert (len(noted("paid")), len(pending(changed))) == (1, 1)


def test_stopping_withdraws_every_branchs_checkpoint(db):
    both = run(twins)
    runs.stop(AGENT, both.id)
    assert pending(both) == []


@flow(tools=[slow_write, pay])
def ending_unevenly() -> None:
    parallel([partial(paid_or_not, 7), slow_write])


def test_a_call_in_flight_when_the_run_is_stopped_is_kept_as_evidence(db):
    both, journals = start(ending_unevenly), claim(1, timedelta(days=1))
    worker = threading.Thread(target=execute, args=[*journals, Surroundings()])
    worker.start()
    wait_for(lambda: noted("slow began"), "the call")
    runs.stop(AGENT, both.id)
    wait_for(lambda: journals[0].beat() or not worker.is_alive(), "the worker to notice")
    set_switch("go")
    assert wait_for(lambda: both.events("step.late"), "evidence")[0].body["result"] == "slow"


@flow(tools=[pay])
def counted() -> None:
    def branch(order):
        try:
            pay(order, Decimal(5))
        finally:
            note("unwound", order)

    parallel(partial(branch, order) for order in range(3))


def test_a_pause_leaves_no_thread_behind(db):
    assert run(counted).status == "waiting"
    wait_for(lambda: len(noted("unwound")) == 3, "every branch to unwind")


def test_a_decision_is_not_slept_through_during_another_branchs_backoff(db):
    both = run(twins)
    settle(pending(both)[0], "approve")
    [journal] = claim(1, timedelta(days=1))
    settle(pending(both)[0], "approve")
    journal.release(Status.QUEUED, due=datetime.now(UTC) + timedelta(hours=1))
    assert claim(1, timedelta(days=1))


def test_a_worker_that_is_out_of_threads_hands_the_run_back(db, monkeypatch):
    real, spawned = threads.spawn, itertools.count()

    def scarce(job):
        if next(spawned) == 2:  # After the first branch and its call.
            set_switch("go")
            raise RuntimeError("can't start new thread")
        real(job)

    monkeypatch.setattr(threads, "spawn", scarce)
    both = run(beside_a_slow_call, second="mails")
    assert (both.result, len(noted("slow began"))) == (["slow", "None"], 1)


def test_a_limit_holds_across_branches(db):
    publish("rules: [{allow: pay}, {deny: pay, over: 1, within: run}]")
    assert (run(twins).status, len(noted("paid"))) == ("denied", 1)


def test_branches_retry_apart_and_one_failure_waits_for_the_rest(db):
    assert run(unsteady, names=["a", "b"]).result == ["a", "b"]
    failed = run(unsteady, names=["never", "c"])
    assert (failed.error, noted("tried").count(("tried", "c"))) == ("NotDone: No such thing.", 2)


def test_a_guard_checks_a_result_while_another_branch_has_steps_to_replay():
    @guard(after=pay, asks_model=True)
    def hide(call):
        return redact({"order": 0, "amount": 0})

    @flow(tools=[pay])
    def orders() -> list[int]:
        return parallel(lambda n=n: pay(n, Decimal(1)).order for n in (1, 2))

    fake = {pay: lambda order, amount: {"order": order, "amount": amount}}
    assert simulate(orders, reviews=[approve(), approve()], tools=fake).result == [0, 0]


def walk(tree):
    return paid_or_not(1) if tree is None else parallel((partial(walk, t) for t in tree), limit=2)


@flow(tools=[pay])
def branching(tree: list) -> list:
    return walk(tree)


def leaves(tree):
    return [leaf for each in tree for leaf in leaves(each)] if type(tree) is list else [tree]


@settings(max_examples=15)
@given(
    st.lists(st.recursive(st.none(), partial(st.lists, max_size=3), max_leaves=3), max_size=3),
    st.data(),
)
def test_each_branch_gets_its_own_decision(tree, data):
    verdicts = [data.draw(st.booleans()) for _ in leaves(tree)]
    reviews = [approve() if yes else reject("No.") for yes in verdicts]
    fake = {pay: lambda order, amount: {"order": order, "amount": amount}}
    ran = simulate(branching, {"tree": tree}, reviews=reviews, tools=fake)
    assert leaves(ran.result) == ["50" if yes else "No." for yes in verdicts]
    assert len(ran.calls) == sum(verdicts)
