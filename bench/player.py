"""One process of one system. It plays a round whenever it is told to."""

import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from itertools import count

from bench.stage import obey
from bench.work import Play, Setup, Work, payload, require


class Player:
    def __init__(self, work: Work, play: Play) -> None:
        self._work, self._play, self._numbers = work, play, count()
        self._played: list[tuple[list[str], Callable[[], list[str]]]] = []

    def play(self, runs: int) -> None:
        inputs = [payload(f"{os.getpid()}/{next(self._numbers)}") for _ in range(runs)]
        self._played.append((inputs, self._play(inputs)))

    def check(self) -> None:
        for inputs, results in self._played:
            require(results() == [*map(self._work.result, inputs)], "every result was right")


def main() -> None:
    system, steps, setup = json.loads(sys.argv[1])
    work = Work(*steps)
    with import_module(f"bench.systems.{system}").playing(work, Setup(*setup)) as play:
        obey(Player(work, play))


if __name__ == "__main__":
    main()
