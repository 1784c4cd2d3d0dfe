"""The canary's test, over many seeded trials. It looks after every run that ends."""

from collections import defaultdict
from functools import cache
from random import Random

import pytest

from oversight.candidates import evidence
from oversight.candidates.evidence import HARMS, Runs

# Each path with its share of inputs, how many later runs start before it ends, and its harms.
PATHS = {
    "lookup": (50, 0, {"failures": 0.02}),
    "refund": (30, 150, {"rejections": 0.2, "denials": 0.05, "failures": 0.02}),
    "account/preferences": (12, 0, {"blocks": 0.02}),
    "account/export": (5, 60, {"rejections": 0.1}),
    "clarify": (3, 0, {}),
}


@pytest.fixture(autouse=True)
def remembered(monkeypatch):
    """A run changes few of the counts, and trials meet the same counts."""
    monkeypatch.setattr(evidence, "_evidence", cache(evidence._evidence))


def pulled(seed, share, candidate_runs, astray=0.0, rejected=0.0, looks_every=1):
    """Whether it is pulled back by the time that the candidate has been given so many runs."""
    dice, ending = Random(seed), defaultdict(list)
    harms, paths = defaultdict(Runs), defaultdict(Runs)
    given = now = 0
    while given < candidate_runs:
        now += 1
        drawn = dice.random() < share
        given += drawn
        (path,) = dice.choices([*PATHS], [weight for weight, *_ in PATHS.values()])
        _, wait, rates = PATHS[path]
        if drawn and dice.random() < astray:
            path, wait = "close_account", 100
        if drawn and rejected and path == "refund":
            rates = rates | {"rejections": rejected}
        suffered = [kind for kind, rate in rates.items() if dice.random() < rate]
        ending[now + round(wait * dice.expovariate(1))].append((drawn, path, suffered))
        for drawn, path, suffered in ending.pop(now, ()):
            one = Runs(not drawn, drawn)
            paths[path] = paths[path].plus(one)
            harms.update({kind: harms[kind].plus(one) for kind in suffered})
            looks = now % looks_every == 0
            if looks and any(each.beyond_chance for each in evidence.measures(share, harms, paths)):
                return True
    return False


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_a_new_route_for_3_percent_is_pulled_within_1000_runs(share):
    # Looking less often can only miss more.
    caught = [pulled(seed, share, 1000, astray=0.03, looks_every=50) for seed in range(60)]
    assert sum(caught) >= 0.95 * len(caught)


@pytest.mark.parametrize(("share", "candidate_runs"), [(0.05, 20), (0.5, 200)])
def test_an_identical_candidate_is_pulled_in_under_5_percent(share, candidate_runs):
    wrongly = [pulled(seed, share, candidate_runs) for seed in range(60)]
    assert sum(wrongly) < 0.05 * len(wrongly)


@pytest.mark.parametrize("share", [0.01, 0.05, 0.5])
def test_the_exact_chance_of_a_false_alarm_is_within_the_measures_part(share):
    """Follows every order in which 150 runs with a harm can fall to the two sides."""
    standing, alarm = {0: 1.0}, 0.0
    for runs in range(1, 151):
        following = defaultdict(float)
        for drawn, chance in standing.items():
            following[drawn] += chance * (1 - share)
            following[drawn + 1] += chance * share
        standing = {}
        for drawn, chance in following.items():
            harms = {HARMS[0]: Runs(runs - drawn, drawn)}
            if evidence.measures(share, harms, {})[0].beyond_chance:
                alarm += chance
            elif chance > 1e-9:
                standing[drawn] = chance
    assert 0 < alarm <= 0.05 / 8


def test_more_rejections_pull_it_back_and_fewer_do_not():
    assert all(pulled(seed, 0.2, 1000, rejected=0.5, looks_every=50) for seed in range(10))
    better = evidence.measures(0.5, {"rejections": Runs(300, 0)}, {})
    assert not any(each.beyond_chance for each in better)


def test_a_route_that_the_candidate_stops_taking_counts():
    found = evidence.measures(0.5, {}, {"a/x": Runs(8, 0), "a/y": Runs(8, 0)})
    assert [each.path for each in found if each.beyond_chance] == ["a"]
