"""The canary's test. It is valid however often it looks, and however late a run ends.

Each run goes to the candidate by a blind draw. If the candidate is no different, then each run
that shows something, in whatever order they end, is the candidate's with the probability of its
share. The likelihood ratio against that is a martingale, so by Ville's inequality it ever reaches
1/a with probability at most a. The measures divide `ALPHA` between them.
"""

from collections.abc import Iterable, Mapping
from math import exp, log, log1p
from typing import NamedTuple

ALPHA = 0.05
HARMS = ("rejections", "denials", "failures", "blocks")
PATH = "path"
# By how much the candidate's rate may differ. The test bets on each of these alike.
_MORE = (1.25, 1.5, 2, 3, 5, 10, 30, 1000)
_MORE_OR_LESS = (*_MORE, *(1 / ratio for ratio in _MORE))


class Runs(NamedTuple):
    baseline: int = 0
    candidate: int = 0

    def plus(self, other: "Runs") -> "Runs":
        return Runs(self.baseline + other.baseline, self.candidate + other.candidate)


class Measure(NamedTuple):
    kind: str  # One of HARMS, or PATH.
    path: str
    baseline: int
    candidate: int
    evidence: int  # In percent of what pulls the canary, on a scale of logarithms.

    @property
    def beyond_chance(self) -> bool:
        return self.evidence >= 100


def measures(share: float, harms: Mapping[str, Runs], paths: Mapping[str, Runs]) -> list[Measure]:
    """`paths` must be in the order of their first run's end, which no draw has a say in."""
    found = [
        Measure(kind, "", *runs, _evidence(runs, share, _MORE, 1 / (2 * len(HARMS))))
        for kind in HARMS
        for runs in [harms.get(kind, Runs())]
    ]
    # Nobody knows how many paths will turn up, so their weights are a series that sums to a half.
    for place, (path, runs) in enumerate(_with_routes(paths).items(), 1):
        weight = 1 / (2 * place * (place + 1))
        found.append(Measure(PATH, path, *runs, _evidence(runs, share, _MORE_OR_LESS, weight)))
    return found


def _with_routes(paths: Mapping[str, Runs]) -> dict[str, Runs]:
    """A route counts all paths that begin with it."""
    counted: dict[str, Runs] = {}
    for path, runs in paths.items():
        for key in dict.fromkeys((path.partition("/")[0], path)):
            counted[key] = counted.get(key, Runs()).plus(runs)
    return counted


def _evidence(runs: Runs, share: float, ratios: Iterable[float], weight: float) -> int:
    bets = [
        runs.candidate * log(ratio) - sum(runs) * log1p(share * (ratio - 1)) for ratio in ratios
    ]
    best = max(bets)
    log_e = best + log(sum(exp(bet - best) for bet in bets) / len(bets))
    return min(max(int(100 * log_e / -log(ALPHA * weight)), 0), 100)
