"""The retention period, and flows' minimums."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.words import LIVE, Status
from audit import log
from audit.access import operator
from audit.erasure import erasing, holds, requests, retention
from audit.errors import Forbidden, Invalid
from audit.models import Outstanding, Subject
from oversight import flow
from tests.audit.stored import verified
from tests.support.driving import REVIEWER, run
from tests.support.erasure import ANN, ANNS, BEN, BENS, about, erase, later, places_with, settle
from tests.support.erasure import single as single
from tests.support.servers import wait_for


def test_every_status_that_is_not_live_counts_as_an_ending():
    assert {*retention.ENDINGS} == {f"run.{each}" for each in Status if each not in LIVE}


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(0, 2**32).map(lambda seconds: datetime.fromtimestamp(seconds, UTC)))
def test_six_months_are_never_cut_short(ended):
    until = retention.runs_out(ended, 6)
    assert timedelta(days=181) < until - ended <= timedelta(days=185)


def test_nothing_expires_until_a_period_is_set_and_has_passed(db):
    hers = about(ANN, ANNS)
    settle(days=9999)
    retention.set_period(operator, 6, "Our schedule.")
    settle(days=180)
    assert hers.result == ANNS
    assert retention.expired(6, later(180)) == {}
    assert retention.expired(6, later(187)) == {"single": 1}
    settle(days=187)
    assert places_with(ANNS) == set()
    assert not Subject.objects.exists()
    assert retention.expired(6, later(187)) == {}
    assert hers.events("content.erased")[0].body["cause"] == "retention"
    assert verified().erased == 6
    (logged,) = log.read("retention")
    assert (logged.entry["months"], logged.body["reason"]) == (6, "Our schedule.")


def test_bad_settings_are_refused(db):
    for months in (5, 0, -1, 1201):
        with pytest.raises(Invalid, match="at least six months"):
            retention.set_period(operator, months, "Shorter.")
    with pytest.raises(Forbidden):
        retention.set_period(REVIEWER, 12, "Longer.")
    with pytest.raises(Invalid, match="legal basis"):
        retention.set_minimum(operator, "single", 12, " ")
    with pytest.raises(Invalid, match="no flow"):
        retention.set_minimum(operator, "singel", 12, "Tax law.")
    assert log.read("retention") == []


def test_each_run_is_queued_once(db, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    for _ in range(3):
        about(ANN, ANNS)
    retention.set_period(operator, 6, "Our schedule.")
    assert [retention.queue_expired(later(200)) for _ in range(3)] == [2, 1, 0]
    assert Outstanding.objects.count() == 3


@pytest.mark.parametrize("months", [12, None])
def test_a_longer_period_saves_what_was_queued_already(db, months):
    hers = about(ANN, ANNS)
    retention.set_period(operator, 6, "Our schedule.")
    assert retention.queue_expired(later(200)) == 1
    retention.set_period(operator, months, "Longer.")
    settle(days=200)
    assert hers.result == ANNS
    retention.set_period(operator, 6, "Shorter again.")
    settle(days=200)
    assert hers.result is None


def test_a_request_goes_before_what_has_expired(db, monkeypatch):
    monkeypatch.setattr(erasing, "STREAMS", 1)
    his, hers = about(BEN, BENS), about(ANN, ANNS)
    retention.set_period(operator, 6, "Our schedule.")
    retention.queue_expired(later(200))
    requests.request(operator, ANN)
    erasing.carry_out(now=later(200))
    assert (his.result, hers.result) == (BENS, None)


def test_the_scheduler_carries_out_what_is_due(processes):
    hers = about(ANN, ANNS)
    erasure = requests.request(operator, ANN)
    processes.start("scheduler")
    wait_for(lambda: requests.standing(erasure).completed, "the erasure")
    assert hers.result is None


def test_expiry_waits_for_a_live_run_and_for_a_hold(db):
    live, held = about(ANN, ANNS, ask=True), about(BEN, BENS)
    hold = holds.place(operator, [f"run/{held.id}"], "A claim.")
    retention.set_period(operator, 6, "Our schedule.")
    settle(days=200)
    assert (live.approve().result, held.result) == (f"Sent {ANNS}", BENS)
    holds.release(operator, hold, "Settled.")
    settle(days=201)
    assert (live.result, held.result) == (None, None)


def test_a_nested_flows_minimum_defers_a_request_until_it_runs_out(db):
    hers = about(ANN, ANNS)
    retention.set_minimum(operator, "filing", 24, "Tax law.")
    erasure = erase(ANN)
    ((deferral,),) = requests.waiting(erasure).values()
    assert deferral.reason == "Minimum retention of filing: Tax law."
    assert later(729) < deferral.until < later(733)
    settle(days=720)
    assert hers.result == ANNS
    settle(days=733)
    assert hers.result is None
    assert requests.standing(erasure).completed


def test_a_flow_that_took_no_step_counts_and_its_minimum_can_be_removed(db):
    @flow
    def idle() -> None: ...

    @flow(flows=[idle])
    def outer() -> str:
        idle()
        return ANNS

    ended = run(outer)
    retention.set_minimum(operator, "idle", 24, "Tax law.")
    retention.set_period(operator, 6, "Our schedule.")
    settle(days=200)
    assert ended.result == ANNS
    retention.set_minimum(operator, "idle", 0, "Repealed.")
    settle(days=200)
    assert ended.result is None
