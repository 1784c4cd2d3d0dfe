"""Durable steps a second, in runs of 50 and of 500 steps.

Each step is a read that returns 300 bytes. Every system has one process at work and one run at a
time, so this is the cost of a step and not how well the cores are shared.
"""

from argparse import Namespace

from bench.contest import SYSTEMS, Figures, compare, table
from bench.stage import Servers
from bench.work import Setup, Work

LENGTHS = (50, 500)
COMPARES = True
OPTIONS = {"steps": (3000, "steps in each round"), "rounds": (7, "rounds")}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    setups = dict.fromkeys(SYSTEMS, Setup(processes=1, threads=1, at_once=1))
    return at_each_length(on, options, setups, "chain")


def at_each_length(
    on: Servers, options: Namespace, setups: dict[str, Setup], name: str
) -> tuple[Figures, str]:
    found = {
        length: compare(
            on, Work(["read"], length), options.steps // length, setups, options, length
        )
        for length in LENGTHS
    }
    tables = (table(f"{name} of {length}, steps/s", systems) for length, systems in found.items())
    figures = {"steps_per_s": found, "steps": options.steps, "rounds": options.rounds}
    return figures, "\n\n".join(tables)
