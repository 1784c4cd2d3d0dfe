"""The little arithmetic that the figures need."""

from collections.abc import Mapping
from math import exp, lgamma, sqrt
from statistics import NormalDist

LEVEL = 0.95
_Z = NormalDist().inv_cdf((1 + LEVEL) / 2)


def wilson(hits: float, trials: int) -> tuple[float, float]:
    """The score interval of a rate. It stays honest for few trials, and at 0% and 100%."""
    centre = hits + _Z**2 / 2
    reach = _Z * sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    low, high = ((centre + side * reach) / (trials + _Z**2) for side in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def median(counts: Mapping[int, int], share: float = 0.5) -> int | None:
    """The lower median of values given with how often each occurs, or a quantile."""
    left = sum(counts.values()) * share
    for value in sorted(counts):
        left -= counts[value]
        if left <= 0:
            return value
    return None


def fisher(hits: int, trials: int, other_hits: int, other_trials: int) -> float:
    """The exact chance of at least `hits`, if both samples have the same rate."""
    pooled = hits + other_hits
    tail = range(hits, min(trials, pooled) + 1)
    ways = (_log_ways(trials, own) + _log_ways(other_trials, pooled - own) for own in tail)
    whole = _log_ways(trials + other_trials, pooled)
    return min(sum(exp(each - whole) for each in ways), 1.0)


def _log_ways(among: int, chosen: int) -> float:
    return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)
