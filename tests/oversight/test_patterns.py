"""`vote`, `delegate`, `refine`, and what checked retries are worth."""

import math
import random
from collections import Counter
from datetime import timedelta
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals import control
from approvals.gate.journal import claim
from approvals.gate.starting import begin
from approvals.private import private_database
from approvals.words import stream_of
from audit import log
from oversight import (
    ModelError,
    OverBudget,
    ask_person,
    decide,
    delegate,
    flow,
    propose,
    refine,
    vote,
)
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.testing import answer, simulate
from tests.support.flows import order_total, send_mail


def voter(says):
    return decide(int, "?", check=lambda n: n >= 0, retries=0, stand_in=lambda _: says)


@flow
def voting(ballots: list[int], needed: int | None = None) -> int:
    """A negative ballot is a model that gives no valid answer."""
    voters = (partial(voter, each) for each in ballots)
    return vote(voters, needed=needed, split=lambda votes: ask_person(int, "?", data=votes))


@settings(max_examples=20)
@given(st.lists(st.integers(-1, 1), min_size=1, max_size=5), st.booleans())
def test_a_vote_gives_what_enough_voters_say_and_otherwise_asks(ballots, unanimous):
    valid = [each for each in ballots if each >= 0]
    least = len(ballots) if unanimous else (len(ballots) + 1) / 2
    winners = [each for each, count in Counter(valid).items() if count >= least]
    input = {"ballots": ballots, "needed": len(ballots) if unanimous else None}
    run = simulate(voting, input, reviews=[] if winners else [answer(7)])
    assert run.result == (winners or [7])[0]
    assert [asked["data"] for asked in run.checkpoints] == ([] if winners else [valid])


@pytest.mark.parametrize(("ballots", "needed"), [([], None), ([1, 1], 1), ([1], 2)])
def test_a_vote_that_two_answers_or_none_could_win_is_refused(ballots, needed):
    assert "`needed` must be" in simulate(voting, {"ballots": ballots, "needed": needed}).error


@flow(tools=[order_total])
def working(task: str) -> str:
    if task == "mail":
        send_mail("Not this worker's tool.")
    return decide(str, "Do it.", data=task, stand_in=str.upper)


@flow(tools=[send_mail], flows=[working])
def orchestrating(job: str) -> list[str]:
    return delegate(str, "Split it.", working, data=job, most=2, limit=1)


def test_too_many_subtasks_go_back_and_each_worker_sees_only_its_own():
    run = simulate(orchestrating, {"job": "secret"}, answers=[[*"abc"], [*"ab"], "A", "B"])
    assert run.result == ["A", "B"]
    sent = [e.body["data"] for e in run.events if e.type == "model.intent" and "data" in e.body]
    assert sent == ["secret", "a", "b"]


def test_a_worker_cannot_reach_its_orchestrators_tools():
    run = simulate(orchestrating, {"job": ""}, answers=[["mail"]])
    assert (run.status, run.calls) == ("denied", [])


@flow
def splitting(depth: int) -> list[str]:
    def split(task, depth=99):
        try:
            parts = delegate(
                str, "Split.", split, data=task, depth=depth, stand_in=lambda t: [t + "0", t + "1"]
            )
        except OverBudget:
            return task
        return " ".join(parts)

    return [split("a", depth), split("b", 1)]


def test_the_outermost_depth_binds_every_worker_and_nothing_after():
    assert simulate(splitting, {"depth": 2}).result == ["a00 a01 a10 a11", "b0 b1"]


@flow
def refining(fall_back: bool = False) -> str:
    return refine(
        lambda feedback: decide(str, "Write.", data=feedback),
        check=lambda text: len(text) < 5,
        judge=lambda text: decide(str, "Judge.", data=text),
        rounds=3,
        unfinished=(lambda last: f"{last.attempt}?") if fall_back else None,
    )


def test_code_checks_before_the_judge_and_feedback_reaches_the_next_attempt():
    run = simulate(refining, answers=["too long", "rude", "Be kind.", "kind", ""])
    assert run.result == "kind"
    assert [e.body["data"] for e in run.events if e.type == "model.intent"][3] == [
        {"attempt": "too long", "objection": "The answer did not pass its check."},
        {"attempt": "rude", "objection": "Be kind."},
    ]


def test_what_never_passed_is_returned_only_on_purpose():
    answers = ["a", "No.", "b", "No.", "c", "Still no."]
    assert simulate(refining, answers=answers).error.endswith("in 3 rounds. The last: Still no.")
    assert simulate(refining, {"fall_back": True}, answers=answers).result == "c?"


@flow(tools=[order_total])
def looking_up() -> int:
    return decide(int, "How much?", tools=[order_total], check=lambda n: n > 0, retries=1)


def test_retries_also_bound_a_decision_point_with_tools():
    assert simulate(looking_up, answers=[0, propose(order_total, order=1), 80]).result == 80
    assert "No valid answer in 2 attempts" in simulate(looking_up, answers=[0, 0]).error


STEPS, RUNS = 20, 100
dice = random.Random()


def right_nine_times_in_ten(data):
    return dice.random() < 0.9


@flow
def long_chain(retries: int) -> bool:
    try:
        for _ in range(STEPS):
            decide(bool, "Right?", check=bool, retries=retries, stand_in=right_nine_times_in_ten)
    except ModelError:
        return False
    return True


@pytest.mark.parametrize(("retries", "share"), [(0, 0.12), (1, 0.82), (2, 0.98)])
def test_checked_retries_rescue_a_long_chain(retries, share):
    assert round((1 - 0.1 ** (retries + 1)) ** STEPS, 2) == share
    dice.seed(retries)
    completed = 0
    with private_database():
        control.current()
        for _ in range(RUNS):
            run_id = begin(long_chain.name, {"input": {"retries": retries}}, "test")
            execute(claim(1, timedelta(days=1))[0], Surroundings())
            completed += log.read(stream_of(run_id))[-1].body["result"]
    # Three standard deviations of the binomial. The three ranges do not overlap.
    assert abs(completed - RUNS * share) <= 3 * math.sqrt(RUNS * share * (1 - share))
