"""A shadow's comparisons, added up for each path of the baseline."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from oversight.candidates.recording import ARGUMENTS, CALLS, RESULT, ROUTE, SAME, UNFINISHED

OUTCOMES = (SAME, ROUTE, CALLS, ARGUMENTS, RESULT, UNFINISHED)


@dataclass
class OnPath:
    path: str
    outcomes: Counter[str] = field(default_factory=Counter)
    instead: Counter[str] = field(default_factory=Counter)  # The paths that the candidate took.
    # Costs compare only where the candidate ran to its end.
    whole: int = 0
    baseline_spend: int = 0
    spend: int = 0

    @property
    def detours(self) -> list[tuple[str, int]]:
        return self.instead.most_common()

    @property
    def runs(self) -> int:
        return self.outcomes.total()

    @property
    def counts(self) -> list[tuple[str, int]]:
        return [(outcome, self.outcomes[outcome]) for outcome in OUTCOMES]

    @property
    def costs(self) -> tuple[int, int] | None:
        """For one run: the baseline's, and the candidate's."""
        return (self.baseline_spend // self.whole, self.spend // self.whole) if self.whole else None


def by_path(compared: list[dict[str, Any]]) -> list[OnPath]:
    paths: dict[str, OnPath] = {}
    for entry in compared:
        on = paths.setdefault(entry["path"], OnPath(entry["path"]))
        on.outcomes[entry["outcome"]] += 1
        if entry["outcome"] == ROUTE:
            on.instead[entry["candidate_path"]] += 1
        if entry["whole"]:
            on.whole += 1
            on.baseline_spend += entry["baseline_spend"]
            on.spend += entry["spend"]
    return sorted(paths.values(), key=lambda on: (-on.runs, on.path))


def detours(paths: list[OnPath]) -> list[tuple[str, str, int, bool]]:
    """From, to, how often, and whether no run of the baseline went that way. Those come first."""

    def is_new(path: str) -> bool:
        return not any(f"{on.path}/".startswith(f"{path}/") for on in paths)

    found = [(on.path, to, runs, is_new(to)) for on in paths for to, runs in on.instead.items()]
    return sorted(found, key=lambda each: (not each[3], -each[2]))
