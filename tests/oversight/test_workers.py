"""Real Celery workers, killed, frozen and woken at the wrong moments."""

import os
import signal
import sys
import threading
from pathlib import Path
from textwrap import dedent

import pytest
from django.db import connection, transaction

from approvals.models import Run
from audit.connections import hand_back
from audit.models import Unsealed
from oversight.site.celery import drain
from oversight.site.wake_ups import BURST, SPACING
from tests.support.driving import publish, run, start
from tests.support.flows import mailing, payment, repayment
from tests.support.ledger import noted, set_switch
from tests.support.servers import wait_for

SHORT_LEASE = {"OVERSIGHT_LEASE_SECONDS": "2"}


def kind_waiting(waiting, kind):
    pending = Run.objects.get(id=waiting.id).checkpoints.filter(status="pending", kind=kind)
    return wait_for(pending.exists, f"a checkpoint of kind {kind}")


def test_repeated_wake_ups_pass_no_second_checkpoint(processes):
    processes.start("worker")
    waiting = start(repayment, message="7 50").reaches("waiting")
    waiting.decide("approve")
    for _ in range(3):
        drain.apply_async()
    start(mailing, text="behind the wake-ups").reaches("completed")
    assert kind_waiting(waiting, "action")
    assert not noted("paid")


def test_a_burst_of_wake_ups_becomes_one_later_message(processes):
    script = """
        import queue, types
        from oversight.site import celery, wake_ups

        def waiting():
            with celery.app.connection_or_acquire() as connection:
                return connection.default_channel.queue_declare("oversight").message_count

        naps, alarm, before = queue.Queue(), queue.Queue(), waiting()
        wake_ups.time = types.SimpleNamespace(sleep=lambda span: (naps.put(span), alarm.get()))
        for burst in (1, 100, 0):
            for _ in range(burst):
                wake_ups.wake()
            if burst != 1:
                alarm.put("")
            print(naps.get(), waiting() - before)
    """
    said = processes.run("shell", "--no-imports", "-c", f"exec({dedent(script)!r}, {{}})").stdout
    assert said.splitlines() == [f"{BURST} 1", f"{SPACING} 1", f"{BURST} 2"]


@pytest.mark.once
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has this policy.")
def test_a_workers_threads_do_not_displace_each_other(processes):
    threads = Path(f"/proc/{processes.start('worker').pid}/task")
    start(mailing, text="in a thread").reaches("completed")
    assert {os.sched_getscheduler(int(each.name)) for each in threads.iterdir()} == {os.SCHED_BATCH}


def test_killing_every_process_while_runs_wait_loses_nothing(processes):
    processes.start("worker"), processes.start("scheduler")
    waiting = [start(repayment, message=f"{order} 50") for order in range(5)]
    for kind in ("plan", "action"):
        for each in waiting:
            kind_waiting(each, kind)
        processes.kill()
        for each in waiting:
            each.decide("approve")
        processes.start("worker"), processes.start("scheduler")
    for each in waiting:
        each.reaches("completed")
    assert sorted(row[1] for row in noted("paid")) == [0, 1, 2, 3, 4]
    assert (len(noted("mail")), len(noted("decided"))) == (5, 5)
    wait_for(lambda: not Unsealed.objects.exists(), "the sealer")


def test_a_worker_that_dies_after_paying_leaves_the_call_in_doubt(processes):
    set_switch("bank", "kills the worker")
    paying = run(payment, order=7, amount=50)
    paying.decide("approve")
    assert processes.start("worker", **SHORT_LEASE).wait(90) == 9
    set_switch("bank", "")
    processes.start("worker"), processes.start("scheduler")
    assert kind_waiting(paying, "in_doubt")
    assert len(noted("paid")) == 1


def test_a_frozen_worker_is_fenced_and_its_result_is_only_evidence(processes):
    set_switch("bank", "hangs")
    paying = run(payment, order=7, amount=50)
    paying.decide("approve")
    frozen = processes.start("worker", **SHORT_LEASE)
    wait_for(lambda: noted("paid"))
    # Under the write lock, so that it is not frozen while it holds that lock itself.
    with transaction.atomic():
        Run.objects.update(cost=0)
        os.killpg(frozen.pid, signal.SIGSTOP)
    processes.start("worker"), processes.start("scheduler")
    kind_waiting(paying, "in_doubt")
    set_switch("bank", "")
    os.killpg(frozen.pid, signal.SIGCONT)
    wait_for(lambda: paying.events("step.late"))
    assert (paying.status, len(noted("paid")), paying.events("tool.result")) == ("waiting", 1, [])


def test_a_tool_slower_than_lease_and_visibility_timeout_runs_once(processes):
    set_switch("bank", "slow")
    publish("rules: [{allow: pay}]")
    for name in ("worker", "worker", "scheduler"):
        processes.start(name, OVERSIGHT_VISIBILITY_SECONDS="2", **SHORT_LEASE)
    slow = start(payment, order=7, amount=50).reaches("completed")
    assert (len(noted("paid")), slow.events("tool.error")) == (1, [])


def test_a_slow_run_delays_no_other_and_a_shutdown_lets_its_step_finish(processes):
    set_switch("bank", "hangs")
    publish("rules: [{allow: pay}]")
    worker = processes.start("worker")
    slow = start(payment, order=7, amount=50)
    wait_for(lambda: noted("paid"))
    start(mailing, text="meanwhile").reaches("completed")
    worker.terminate()
    threading.Timer(1.5, set_switch, ["bank", ""]).start()
    assert worker.wait(60) == 0
    assert slow.status == "completed"


@pytest.mark.servers
def test_an_approval_made_while_the_broker_is_down_resumes_later_once(db, processes):
    processes.start("worker"), processes.start("scheduler")
    paying = start(payment, order=7, amount=50).reaches("waiting")
    db.redis.stop()
    try:
        assert paying.decide("approve").verdict == "approve"
        wait_for(lambda: not Unsealed.objects.exists(), "the sealer")
    finally:
        db.redis.start()
    paying.reaches("completed")
    assert len(noted("paid")) == 1


@pytest.mark.servers
def test_a_result_survives_a_restart_of_the_database(db, processes):
    set_switch("bank", "hangs")
    publish("rules: [{allow: pay}]")
    processes.start("worker"), processes.start("scheduler")
    paying = start(payment, order=7, amount=50)
    wait_for(lambda: noted("paid"))
    connection.close()
    db.postgres.stop()
    set_switch("bank", "")
    db.postgres.start()
    hand_back()
    connection.pool.check()
    paying.reaches("completed")
    assert len(noted("paid")) == 1


def test_the_scheduler_expires_checkpoints_and_takes_back_outdated_ones(processes):
    publish("rules: [{ask: pay, when: args.order == 1, expires: 1s}]")
    unheard, outdated = (run(payment, order=order, amount=5) for order in (1, 2))
    processes.start("worker"), processes.start("scheduler")
    unheard.reaches("expired")
    publish("rules: [{deny: pay}]")
    outdated.reaches("denied")
