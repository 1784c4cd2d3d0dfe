"""What the graded cases add up to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import comb
from typing import Any, NamedTuple

from approvals.attention.statistics import median, wilson
from oversight.evals.grading import Failure
from oversight.evals.results import Rate


class Graded(NamedTuple):
    """One case, after all its trials."""

    name: str
    expected: str  # The route, if the case names one.
    routes: list[str]  # This and `ms` have one item for each trial.
    ms: list[int]
    passed: int
    cost: int
    calls: list[str]  # The tools of a failing trial, or else of the first.
    failures: list[Failure]  # Each once.

    @property
    def trials(self) -> int:
        return len(self.routes)

    @property
    def passes(self) -> bool:
        return self.passed == self.trials

    @property
    def taken(self) -> list[str]:
        return [*dict.fromkeys(self.routes)]

    def without_content(self) -> dict[str, Any]:
        failures = dict.fromkeys(each[:3] for each in self.failures)
        return self._asdict() | {"failures": [*failures]}

    @classmethod
    def read(cls, stored: dict[str, Any]) -> "Graded":
        return cls(**stored)._replace(failures=[Failure(*each) for each in stored["failures"]])


def pass_hat(successes: Sequence[int], trials: int, k: int) -> Rate:
    """The chance that k trials of one case all pass, averaged over the cases.

    Cases are the sample, since the trials of one are not independent. Each gives a number from
    0 to 1, which varies no more than a coin does, so the interval errs on the wide side.
    """
    total = sum(comb(passed, k) for passed in successes) / comb(trials, k)
    return Rate(total / len(successes), *wilson(total, len(successes)))


def passes(cases: Sequence[Graded]) -> list[Rate]:
    successes, trials = [case.passed for case in cases], cases[0].trials if cases else 0
    return [pass_hat(successes, trials, k) for k in range(1, trials + 1)]


class OfRoute(NamedTuple):
    route: str
    cases: int
    passes: list[Rate]


def by_route(cases: Sequence[Graded]) -> list[OfRoute]:
    """By the route that is expected, or else by the one that the first trial took."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.expected or case.routes[0]].append(case)
    return [OfRoute(route, len(group), passes(group)) for route, group in sorted(groups.items())]


class Confusion(NamedTuple):
    taken: list[str]
    rows: list[tuple[str, list[tuple[str, int]]]]  # By expected route, the trials on each taken.


def confusion(cases: Sequence[Graded]) -> Confusion:
    pairs = Counter((case.expected, to) for case in cases if case.expected for to in case.routes)
    taken = sorted({route for pair in pairs for route in pair})
    expected = sorted({route for route, _ in pairs})
    return Confusion(taken, [(row, [(to, pairs[row, to]) for to in taken]) for row in expected])


def latency(cases: Sequence[Graded]) -> tuple[float, float]:
    """The median and the 95th percentile of a trial, in seconds."""
    times = Counter(ms for case in cases for ms in case.ms)
    return (median(times) or 0) / 1000, (median(times, 0.95) or 0) / 1000


WORSE, BETTER, MOVED, ALONE, SAME = CHANGES = ("worse", "better", "moved", "alone", "same")


class Pair(NamedTuple):
    name: str
    before: Graded | None
    after: Graded | None

    @property
    def change(self) -> str:
        if self.before is None or self.after is None:
            return ALONE
        gain = self.after.passed * self.before.trials - self.before.passed * self.after.trials
        if gain:
            return BETTER if gain > 0 else WORSE
        same = {*self.before.routes} == {*self.after.routes}
        return SAME if same and self.before.calls == self.after.calls else MOVED


def compare(before: Sequence[Graded], after: Sequence[Graded]) -> list[Pair]:
    """By the cases' names, with what got worse first."""
    old, new = ({case.name: case for case in cases} for cases in (before, after))
    pairs = (Pair(name, old.get(name), new.get(name)) for name in old | new)
    return sorted(pairs, key=lambda pair: CHANGES.index(pair.change))
