"""Times the same work on each system, in interleaved rounds."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from statistics import median
from subprocess import Popen
from typing import Any

from bench.stage import Servers, Unfit, stage
from bench.work import Setup, Work

OURS = "oversight"
# With the modules that each needs.
SYSTEMS = {OURS: [], "langgraph": ["langgraph", "langgraph.checkpoint.postgres"], "dbos": ["dbos"]}

Figures = dict[str, Any]


def compare(
    on: Servers, work: Work, runs: int, setups: dict[str, Setup], options: Namespace, scale: int = 1
) -> Figures:
    """Each system's rate, in runs a second times `scale`."""
    figures = in_turns(options, lambda name: [scale * rate(on, name, work, runs, setups[name])])
    return {name: each | {"setup": setups[name]._asdict()} for name, each in figures.items()}


def in_turns(
    options: Namespace, measure: Callable[[str], list[float]], less_is_better: bool = False
) -> Figures:
    """Each system's figures over all rounds. A peer's `ratio` is above 1 if Oversight is better."""
    found: dict[str, list[float]] = {name: [] for name in _installed(options.only)}
    names = [*found]
    if not names:
        raise Unfit("none of these systems is installed.")
    for turn in range(options.rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            found[name] += (latest := measure(name))
            print(f"Round {turn + 1}: {name} {median(latest):.1f}", file=sys.stderr)
    figures = {name: spread(values) for name, values in found.items()}
    if OURS in found:
        for peer in found.keys() - {OURS}:
            ratio = median(found[OURS]) / median(found[peer])
            figures[peer]["ratio"] = round(1 / ratio if less_is_better else ratio, 2)
    return figures


def spread(values: Sequence[float]) -> Figures:
    found = {"median": median(values), "min": min(values), "max": max(values)}
    return {name: round(value, 2) for name, value in found.items()}


def table(title: str, figures: Figures) -> str:
    against = "Oversight is" if any("ratio" in each for each in figures.values()) else ""
    lines = [f"{title:<36}{'median':>9}{'range':>20}{against:>15}".rstrip()]
    for name, each in figures.items():
        extent = f"{each['min']:.1f} to {each['max']:.1f}"
        ratio = f"{each['ratio']:.2f}x" if "ratio" in each else ""
        lines.append(f"{name:<36}{each['median']:>9.1f}{extent:>20}{ratio:>15}".rstrip())
    return "\n".join(lines)


def _installed(names: Iterable[str]) -> Iterable[str]:
    for name in names:
        if all(map(find_spec, SYSTEMS[name])):
            yield name
        else:
            print(f"{name} is left out: install bench/requirements.txt.", file=sys.stderr)


def rate(on: Servers, name: str, work: Work, runs: int, setup: Setup, **settings: str) -> float:
    # One process drives Oversight's workers. A peer's processes each drive themselves.
    count = 1 if name == OURS else setup.processes
    share = max(runs // count, 1)
    with stage(on, **settings) as own:
        players = []
        for _ in range(count):
            # In turn, so that only the first creates the tables.
            players.append(own.start("bench.player", json.dumps([name, work, setup, share])))
            _hear(players[-1], "ready", name)
        began = time.perf_counter()
        _advance(players, "done", name)
        seconds = time.perf_counter() - began
        _advance(players, "checked", name)
    return share * count / seconds


def _advance(players: list[Popen[str]], phase: str, name: str) -> None:
    for player in players:
        print(file=player.stdin, flush=True)
    for player in players:
        _hear(player, phase, name)


def _hear(player: Popen[str], phase: str, name: str) -> None:
    if f"{phase}\n" not in (player.stdout or ()):
        raise Unfit(f"{name} failed before it was {phase}.")
