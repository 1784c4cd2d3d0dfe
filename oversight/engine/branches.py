"""A line of steps that runs beside others, and its place under the cap on how many do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass
class Fork:
    """One call of `parallel`."""

    key: str
    limit: int
    parent: "Branch"
    busy: int = 0


class Branch:
    """Without a fork, the run's main line."""

    def __init__(self, fork: Fork | None = None, key: str = "", width: int = 1) -> None:
        self.fork, self.key = fork, key
        self.width = width  # How many such branches there may be, with the forks around it.
        self.last_call: Callable[[], dict[str, Any]] | None = None
        self._working = 0  # Itself, and the branches inside it.
        self._has_place = False

    def _chain(self) -> Iterator[tuple["Branch", Fork]]:
        branch = self
        while branch.fork:
            yield branch, branch.fork
            branch = branch.fork.parent

    def finds_place(self) -> bool:
        return all(each._working or fork.busy < fork.limit for each, fork in self._chain())

    def take_place(self, wanted: bool = True) -> None:
        """One that waits for a person or for other branches gives its place up."""
        change, self._has_place = wanted - self._has_place, wanted
        for each, fork in self._chain() if change else ():
            fork.busy += bool(each._working + change) - bool(each._working)
            each._working += change

    def runs_beside(self, key: str) -> bool:
        """Whether that step is in another branch of a fork around this one."""
        return any(
            key.startswith(f"{fork.key}.") and not key.startswith(f"{each.key}.")
            for each, fork in self._chain()
        )
