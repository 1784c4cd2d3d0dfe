import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction

from approvals import control, runs
from approvals.gate.journal import claim
from audit import database
from audit.models import Entry
from oversight import Effect, flow, tool
from oversight.engine.execution import MAX_LOST_LEASES, execute
from oversight.engine.replay import Surroundings
from tests.support.driving import AGENT, publish, reviewer, run, start, work
from tests.support.flows import mailing, payment
from tests.support.ledger import note, noted
from tests.support.outages import log_refusing
from tests.support.servers import wait_for

LAPSED = timedelta(seconds=-1)


def test_an_intent_is_committed_before_its_tool_runs(db):
    @tool(effect=Effect.READ)
    def looking() -> list[str]:
        # Tools run in another thread, so this connection sees only what is committed.
        return [entry.type for entry in Entry.objects.order_by("seq")]

    @flow(tools=[looking])
    def curious():
        return looking()

    assert run(curious).result == ["run.started", "tool.intent"]


def test_a_tool_does_not_run_if_the_log_cannot_be_written(db):
    with log_refusing("tool.intent"):
        stuck = run(mailing, text="hello")
    assert (stuck.status, noted()) == ("running", [])
    [journal] = claim(1, timedelta(minutes=1), datetime.now(UTC) + timedelta(days=2))
    execute(journal, Surroundings())
    assert (stuck.status, len(noted())) == ("completed", 1)


def test_a_deny_published_after_the_approval_wins(db):
    publish("rules: []")
    waiting = run(payment, order=7, amount=50)
    waiting.decide("approve")
    publish("rules: [{deny: pay, reason: Payments are paused.}]")
    work()
    assert (waiting.status, waiting.error, noted()) == ("denied", "Payments are paused.", [])
    [refused] = waiting.events("step.refused")
    assert (refused.body["approved_under"], refused.entry["versions"]["policy"]) == (1, 2)
    assert refused.entry["rule"] == "organisation:1"


def test_an_approval_stands_only_if_it_satisfies_the_current_rules(db):
    by_anyone, by_finance = (run(payment, order=order, amount=50) for order in (1, 2))
    by_anyone.decide("approve")
    by_finance.decide("approve", reviewer("fiona", "finance"))
    publish("rules: [{ask: pay, reviewers: Finance}]")
    work()
    assert (by_anyone.status, by_finance.status) == ("waiting", "completed")
    assert by_anyone.pending.body["reopened"]["cause"] == "policy"


@pytest.mark.servers
def test_a_policy_change_cannot_slip_between_check_and_commit(db):
    control.current()
    started = start(mailing, text="hello")
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        publish("rules: [{deny: send_mail}]")
        # The worker judges by the old policy, and reaches its commit before this one lands.
        working = pool.submit(work)
        waits = "SELECT 1 FROM pg_locks WHERE NOT granted"
        wait_for(lambda: working.done() or database.rows(waits))
        connection.on_commit(lambda: note("published"))
    assert (started.status, noted()) == ("denied", [("published",)])


def test_of_two_workers_on_one_lapsed_lease_one_wins(db):
    started = start(mailing, text="hello")
    [stale] = claim(1, LAPSED)
    together = threading.Barrier(2)

    def take_over(_):
        together.wait()
        return claim(1, timedelta(minutes=1))

    with ThreadPoolExecutor(2) as pool:
        [winner] = [journal for claimed in pool.map(take_over, range(2)) for journal in claimed]
    execute(stale, Surroundings())
    assert (noted(), len(started.events())) == ([], 1)
    execute(winner, Surroundings())
    assert (started.status, len(noted())) == ("completed", 1)


def test_a_result_that_arrives_after_a_stop_is_only_evidence(db):
    @tool(effect=Effect.REVERSIBLE)
    def overtaken() -> str:
        runs.stop(AGENT, started.id)
        return "too late"

    @flow(tools=[overtaken])
    def stopping():
        overtaken()
        overtaken()

    started = start(stopping)
    work()
    types = [event.type for event in started.events()]
    assert types == ["run.started", "tool.intent", "run.stopped", "step.late"]
    assert (started.status, started.events()[-1].body["result"]) == ("stopped", "too late")


def test_a_run_that_keeps_killing_workers_is_blocked(db):
    started = start(mailing, text="hello")
    for _ in range(MAX_LOST_LEASES):
        claim(1, LAPSED)
    work()
    assert (started.status, noted()) == ("blocked", [])


def test_trouble_in_the_gate_delays_a_run_and_never_reaches_the_flow(db):
    publish("rules: [{deny: send_mail, over: 5, within: 1d}]")
    started, key = start(mailing, text="hello"), db.home / "keys" / "hash.key"
    aside = key.rename(key.with_suffix(".aside"))
    execute(claim(1, timedelta(minutes=1))[0], Surroundings())
    assert (started.status, noted()) == ("queued", [])
    aside.rename(key)
    work()
    assert started.status == "completed"
