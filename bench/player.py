"""One process of one system. It reports each phase, and waits to be told to begin the next."""

import json
import os
import sys
from importlib import import_module

from bench.work import Setup, Work, payload, require


def reached(phase: str) -> None:
    print(phase, flush=True)
    if not sys.stdin.readline():
        raise SystemExit("The benchmark has ended.")


def main() -> None:
    system, steps, setup, runs = json.loads(sys.argv[1])
    work = Work(*steps)
    warm_up = max(runs // 10, 1)
    inputs = [payload(f"{os.getpid()}/{number}") for number in range(warm_up + runs)]
    with import_module(f"bench.systems.{system}").playing(work, Setup(*setup)) as play:
        play(inputs[:warm_up])
        reached("ready")
        results = play(inputs[warm_up:])
        reached("done")
        expected = [*map(work.result, inputs[warm_up:])]
        require(results() == expected, f"every run of {system} gave the right result")
        reached("checked")


if __name__ == "__main__":
    main()
