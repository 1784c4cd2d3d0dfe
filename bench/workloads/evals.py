"""What a case of an eval costs, beside the same run played live.

Both play the run of the refund workload, one at a time, with a model and tools that answer at once.
The live run is started, executed and approved in one process, so it pays for no queue or seal.
"""

from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {"cases": (200, "cases, and live runs, in each round"), "rounds": (5, "rounds")}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    with stage(on) as own:
        figures = own.ask("bench.evals", options.cases, options.rounds)
    return figures, "\n".join(f"{name:<48}{value:>12,.3f}" for name, value in figures.items())
