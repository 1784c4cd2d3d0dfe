"""Drift is found when it is there, and seldom when it is not."""

from math import comb
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.attention.statistics import fisher
from oversight.monitoring.drift import LOOKS, Side, compare

pytestmark = pytest.mark.once


def runs(dice, count, rejected=0.1, slow=1, rare=0.0):
    return [
        SimpleNamespace(
            path="rare" if dice.random() < rare else dice.choice(["a", "a", "b"]),
            asked=dice.random() < 0.4,
            rejections=dice.random() < rejected,
            denials=dice.random() < 0.05,
            failures=dice.random() < 0.02,
            retries=dice.random() < 0.2,
            cost=dice.choice([100, 900]),
            unpriced=False,
            latency=round(slow * dice.lognormvariate(8, 1)),
        )
        for _ in range(count)
    ]


def moved(before, after, live=0):
    return {(each["path"], each["measure"]) for each in compare(Side(before), Side(after, live))}


@given(st.lists(st.integers(0, 40), min_size=4, max_size=4))
def test_fishers_test_agrees_with_counting(cells):
    hits, misses, others, rest = cells
    ways = sum(
        comb(hits + misses, own) * comb(others + rest, hits + others - own)
        for own in range(hits, hits + others + 1)
    )
    exact = ways / comb(sum(cells), hits + others)
    assert fisher(hits, hits + misses, others, others + rest) == pytest.approx(exact)


def test_a_change_that_changes_nothing_seldom_raises_an_alarm_at_any_look():
    dice, alarms = Random(1), 0
    for _ in range(40):
        before, after = runs(dice, 200), runs(dice, LOOKS[-1])
        alarms += any(moved(before, after[:look]) for look in LOOKS)
    assert alarms <= 2


@pytest.mark.parametrize(
    ("how", "found"),
    [
        ({"rejected": 0.25}, (None, "rejections")),
        ({"slow": 2}, (None, "latency")),
        ({"rare": 0.05}, ("rare", "share")),
    ],
)
def test_a_real_move_is_found(how, found):
    dice = Random(2)
    assert all(found in moved(runs(dice, 640), runs(dice, 640, **how)) for _ in range(5))


def test_a_cost_that_doubles_is_found_whichever_side_has_more_runs():
    def costing(cost, count):
        return [SimpleNamespace(**vars(each) | {"cost": cost}) for each in runs(Random(3), count)]

    for sizes in ((200, 40), (40, 200)):
        assert (None, "cost") in moved(costing(100, sizes[0]), costing(200, sizes[1]))


def test_runs_that_still_wait_for_a_person_do_not_look_like_a_fall_in_asking():
    before, after = runs(Random(4), 300), runs(Random(5), 160)
    quick = [each for each in after if not each.asked]
    assert (None, "asked") in moved(before, quick)
    assert moved(before, quick, live=len(after) - len(quick)) == set()
