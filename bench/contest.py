"""Times the same work on each system, in interleaved rounds."""

import json
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import chain
from statistics import median
from typing import Any

from bench.stage import Part, Servers, Unfit, stage
from bench.work import Setup, Work

OURS = "oversight"
# With the modules that each needs.
SYSTEMS = {OURS: [], "langgraph": ["langgraph", "langgraph.checkpoint.postgres"], "dbos": ["dbos"]}

_RATIO = "{median:.2f}x ({min:.2f} to {max:.2f})"

Figures = dict[str, Any]


def compare(
    on: Servers, work: Work, runs: int, setups: dict[str, Setup], options: Namespace, scale: int = 1
) -> Figures:
    """Each system's rate, in runs a second times `scale`."""
    with ExitStack() as stack:
        turns = {
            name: stack.enter_context(entered(on, name, work, runs, setups[name]))
            for name in installed(options.only)
        }
        figures = in_turns([*turns], options.rounds, lambda name: [scale * turns[name]()])
    return {name: each | {"setup": setups[name]._asdict()} for name, each in figures.items()}


def in_turns(
    names: list[str],
    rounds: int,
    measure: Callable[[str], list[float]],
    less_is_better: bool = False,
) -> Figures:
    """Each system's figures over all rounds. A peer's `ratio` is above 1 if Oversight is better.

    A shared machine changes its speed from minute to minute, so ratios are taken within a round.
    """
    found: dict[str, list[list[float]]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            found[name].append(latest := measure(name))
            print(f"Round {turn + 1}: {name} {median(latest):.1f}", file=sys.stderr)
    figures = {name: spread([*chain(*values)]) for name, values in found.items()}
    power = -1 if less_is_better else 1
    for peer in found.keys() - {OURS} if OURS in found else ():
        pairs = zip(found[OURS], found[peer], strict=True)
        ratios = [(median(ours) / median(its)) ** power for ours, its in pairs]
        figures[peer] |= {"ratio": round(median(ratios), 2), "ratios": spread(ratios)}
    return figures


def spread(values: Sequence[float]) -> Figures:
    found = {"median": median(values), "min": min(values), "max": max(values)}
    return {name: round(value, 2) for name, value in found.items()}


def table(title: str, figures: Figures) -> str:
    against = "Oversight is" if any("ratio" in each for each in figures.values()) else ""
    lines = [f"{title:<36}{'median':>9}{'range':>20}   {against}".rstrip()]
    for name, each in figures.items():
        extent = f"{each['min']:.1f} to {each['max']:.1f}"
        ratio = _RATIO.format_map(each["ratios"]) if "ratio" in each else ""
        lines.append(f"{name:<36}{each['median']:>9.1f}{extent:>20}   {ratio}".rstrip())
    return "\n".join(lines)


def installed(names: Iterable[str]) -> list[str]:
    present = [name for name in names if all(map(find_spec, SYSTEMS[name]))]
    for name in sorted({*names} - {*present}):
        print(f"{name} is left out: install bench/requirements.txt.", file=sys.stderr)
    if not present:
        raise Unfit("none of these systems is installed.")
    return present


@contextmanager
def entered(
    on: Servers, name: str, work: Work, runs: int, setup: Setup, **settings: str
) -> Iterator[Callable[[], float]]:
    """Gives what plays a round and returns its runs a second. Between rounds it is frozen."""
    # One process drives Oversight's workers. A peer's processes each drive themselves.
    count = 1 if name == OURS else setup.processes
    share = max(runs // count, 1)
    with stage(on, **settings) as own:
        players = []
        for _ in range(count):
            # In turn, so that only the first creates the tables.
            players.append(Part(own, "bench.player", json.dumps([name, work, setup])))
            players[-1].ask("play", max(share // 2, 1))

        def everyone(*order: object) -> float:
            began = time.perf_counter()
            for player in players:
                player.signal(signal.SIGCONT)
                player.tell(*order)
            for player in players:
                player.answer()
            seconds = time.perf_counter() - began
            for player in players:
                player.signal(signal.SIGSTOP)
            return seconds

        everyone("check")
        yield lambda: share * count / everyone("play", share)
        everyone("check")
