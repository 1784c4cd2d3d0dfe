"""An effect never repeats on its own."""

import threading
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from math import inf

import pytest

from approvals.gate.journal import claim
from approvals.models import Run
from audit.errors import Invalid, Stale
from oversight import Effect, NotDone, flow, idempotency_key, playing, tool
from oversight.engine.codecs import Signature
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.testing import approve, happened, simulate
from tests.support.driving import publish, run, start, work
from tests.support.flows import payment
from tests.support.ledger import note, noted, set_switch
from tests.support.outages import log_refusing
from tests.support.servers import wait_for


def calling(declared):
    @flow(tools=[declared])
    def persistent():
        for _ in range(3):
            with suppress(Exception):
                return declared()
        return "gave up"

    return persistent


def flaky(failures, **options):
    keys = []

    @tool(**options)
    def transfer() -> str:
        keys.append(idempotency_key())
        if len(keys) <= failures:
            raise ConnectionError("The line dropped.")
        return "done"

    return calling(transfer), keys


@pytest.mark.parametrize(
    "options", [{"effect": Effect.READ}, {"effect": Effect.REVERSIBLE, "idempotent": True}]
)
def test_a_read_or_idempotent_tool_is_retried_under_one_key(options):
    persistent, keys = flaky(3, **options)
    assert simulate(persistent).result == "done"
    assert (len(keys), len(set(keys))) == (4, 1)


def test_one_approval_covers_the_retries_of_an_idempotent_call():
    persistent, keys = flaky(1, effect=Effect.IRREVERSIBLE, idempotent=True)
    assert simulate(persistent, reviews=[approve()]).result == "done"
    assert len(keys) == 2


def test_a_read_that_keeps_failing_raises_in_the_flow():
    persistent, keys = flaky(99, effect=Effect.READ, retries=1)
    assert simulate(persistent).result == "gave up"
    assert (len(keys), len(set(keys))) == (6, 3)


@pytest.mark.parametrize(("idempotent", "attempts"), [(False, 1), (True, 4)])
def test_a_write_that_may_have_happened_is_in_doubt(idempotent, attempts):
    persistent, keys = flaky(99, effect=Effect.REVERSIBLE, idempotent=idempotent)
    outcome = simulate(persistent, reviews=[happened("found it")])
    assert [asked["kind"] for asked in outcome.checkpoints] == ["in_doubt"]
    assert (outcome.result, len(keys)) == ("found it", attempts)


def test_a_retry_waits_in_the_database(db):
    persistent, _ = flaky(1, effect=Effect.REVERSIBLE, idempotent=True)
    started = start(persistent)
    execute(claim(1, timedelta(minutes=1))[0], Surroundings())
    row = Run.objects.get()
    assert (row.status, row.due > row.updated) == ("queued", True)

    # "Denied" would tell the flow that the first attempt did nothing.
    publish("rules: [{deny: transfer}]")
    work()
    assert started.pending.entry["kind"] == "in_doubt"


def test_a_timeout_is_in_doubt_although_the_flow_catches_everything(db):
    answer = threading.Event()

    @tool(effect=Effect.IRREVERSIBLE, timeout=0.05)
    def bank() -> str:
        note("paid")
        answer.wait()
        return "receipt"

    doubtful = run(calling(bank))
    doubtful.decide("approve")
    playing.work(Surroundings(), inf)  # Like a worker, it leaves the stuck thread behind.
    assert (doubtful.pending.entry["kind"], doubtful.pending.body["deadline"]) == ("in_doubt", None)
    answer.set()
    [late] = wait_for(lambda: doubtful.events("step.late"))
    assert late.body["result"] == "receipt"
    with pytest.raises(Stale, match="did happen"):
        doubtful.decide("not_happened")
    work()
    assert (doubtful.status, len(noted("paid"))) == ("waiting", 1)


def test_a_thread_that_wakes_after_its_timeout_takes_no_further_step(db):
    answer, unwound, calls = threading.Event(), threading.Semaphore(0), []

    @tool(effect=Effect.READ, timeout=0.3)
    def look(what: str) -> int:
        calls.append(what)
        number = len(calls)
        if number == 1:
            answer.wait()
        return number

    @flow(tools=[look])
    def stubborn() -> list[int]:
        found = []
        try:
            for what in ("first", "second"):
                with suppress(BaseException):
                    found.append(look(what))
        finally:
            unwound.release()
        return found

    started = start(stubborn)
    playing.work(Surroundings(), inf)
    answer.set()
    assert unwound.acquire(timeout=60) and unwound.acquire(timeout=60)
    assert (started.result, calls) == ([2, 3], ["first", "first", "second"])
    assert [each.body["result"] for each in started.events("step.late")] == [1]


def test_not_done_reaches_the_flow(db):
    set_switch("bank", "refuses")
    failed = run(payment, order=7, amount=5).approve()
    assert (failed.status, failed.error) == ("failed", "NotDone: The bank refused.")


def test_a_person_says_that_it_happened(db):
    set_switch("bank", "errs")
    doubtful = run(payment, order=7, amount=5).approve()
    with pytest.raises(Invalid, match="happened or not_happened"):
        doubtful.decide("approve")
    with pytest.raises(Invalid, match=r"result\.amount"):
        doubtful.decide("happened", result={"order": 7})
    doubtful.decide("happened", result={"order": "7", "amount": 5})
    work()
    assert (doubtful.result, len(noted("paid"))) == ({"order": 7, "amount": "5"}, 1)


def test_a_call_that_did_not_happen_needs_a_new_approval(db):
    set_switch("bank", "errs")
    doubtful = run(payment, order=7, amount=Decimal(5)).approve()
    set_switch("bank", "")
    doubtful.decide("not_happened")
    work()
    assert (doubtful.pending.entry["kind"], len(noted("paid"))) == ("action", 1)
    assert doubtful.approve().status == "completed"
    assert noted("paid")[0] == noted("paid")[1]


def found():
    return f"found {idempotency_key()}"


def absent():
    raise NotDone("No such transfer.")


def unreachable():
    raise ConnectionError


def test_reconcile_says_that_it_happened():
    persistent, keys = flaky(1, effect=Effect.REVERSIBLE, reconcile=found)
    assert simulate(persistent).result == f"found {keys[0]}"
    assert len(keys) == 1


def test_after_reconcile_says_no_the_call_is_gated_again():
    persistent, keys = flaky(1, effect=Effect.IRREVERSIBLE, reconcile=absent)
    outcome = simulate(persistent, reviews=[approve(), approve()])
    assert [asked["kind"] for asked in outcome.checkpoints] == ["action", "action"]
    assert (outcome.result, len(keys)) == ("done", 2)


@pytest.mark.parametrize("reconcile", [unreachable, lambda: None])
def test_a_reconcile_without_an_answer_leaves_it_to_a_person(reconcile):
    persistent, keys = flaky(1, effect=Effect.REVERSIBLE, reconcile=reconcile)
    assert simulate(persistent).checkpoints[0]["kind"] == "in_doubt"
    assert len(keys) == 1


def test_reconcile_cannot_rule_out_a_call_that_is_still_running():
    answer = threading.Event()

    @tool(effect=Effect.REVERSIBLE, timeout=0.3, reconcile=absent)
    def slow():
        answer.wait()

    outcome = simulate(calling(slow))
    answer.set()
    assert (outcome.checkpoints[0]["kind"], len(outcome.calls)) == ("in_doubt", 1)


def test_a_failing_preview_closes_the_gate():
    @tool(effect=Effect.REVERSIBLE, preview=unreachable)
    def unseen(): ...

    outcome = simulate(calling(unseen))
    assert (outcome.result, outcome.calls) == ("gave up", [])


def test_not_done_on_a_retry_does_not_speak_for_the_first_attempt():
    errors = [ConnectionError("The reply was lost."), NotDone("Connection refused.")]

    @tool(effect=Effect.REVERSIBLE, idempotent=True)
    def transfer():
        raise errors.pop(0)

    outcome = simulate(calling(transfer))
    assert (outcome.checkpoints[0]["kind"], len(outcome.calls)) == ("in_doubt", 2)


def test_reconcile_cannot_rule_out_an_earlier_attempt_that_timed_out():
    answer, attempts = threading.Event(), []

    @tool(effect=Effect.REVERSIBLE, idempotent=True, timeout=0.3, retries=1, reconcile=absent)
    def transfer():
        attempts.append(1)
        if len(attempts) > 1:
            raise ConnectionError
        answer.wait()

    outcome = simulate(calling(transfer))
    answer.set()
    assert outcome.checkpoints[0]["kind"] == "in_doubt"


def dropping_the_tool(persistent, transfer):
    persistent.tools = ()


def making_it_idempotent(persistent, transfer):
    transfer.repeatable = True


def adding_a_parameter(persistent, transfer):
    def wider(fee: int = 1) -> str: ...

    transfer.signature = Signature(wider)


@pytest.mark.parametrize(
    ("idempotent", "deploy", "status"),
    [
        (True, dropping_the_tool, "waiting"),
        (False, making_it_idempotent, "waiting"),
        (True, adding_a_parameter, "blocked"),
    ],
)
def test_a_deploy_after_a_crash_neither_repeats_nor_hides_the_call(db, idempotent, deploy, status):
    persistent, keys = flaky(0, effect=Effect.REVERSIBLE, idempotent=idempotent)
    started = start(persistent)
    with log_refusing("tool.result"):
        execute(claim(1, timedelta(seconds=-1))[0], Surroundings())
    deploy(persistent, persistent.tools[0])
    work()
    assert (started.status, len(keys)) == (status, 1)
