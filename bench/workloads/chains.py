"""Durable steps a second, in many runs of 50 steps at once.

The work of `chain`, with each system free to use both cores.
"""

from argparse import Namespace

from bench.contest import Figures, compare, table
from bench.stage import Servers
from bench.work import Work
from bench.workloads import refund

LENGTH = 50
COMPARES = True
OPTIONS = refund.OPTIONS | {"runs": (300, "runs in each round")}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    work = Work(["read"], LENGTH)
    systems = compare(on, work, options.runs, refund.setups_of(options), options, LENGTH)
    return {"steps_per_s": systems}, table(f"chains of {LENGTH}, steps/s", systems)
