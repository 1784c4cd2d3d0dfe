"""Milliseconds from an approval to the first instruction of the next step, on an idle system.

The runs are refunds, one at a time, each with two approvals. The clock starts before the call that
approves. Oversight's step runs in a worker. A peer's runs in the process that approves.
"""

import tempfile
from argparse import Namespace
from itertools import pairwise

from bench.contest import Figures, entered, in_turns, installed, table
from bench.stage import Servers
from bench.work import Setup
from bench.workloads.refund import WORK

COMPARES = True
OPTIONS = {"runs": (20, "runs in each round"), "rounds": (1, "rounds")}
ALONE = Setup(processes=1, threads=1, at_once=1)


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    def waits(system: str) -> list[float]:
        with tempfile.NamedTemporaryFile("r") as file:
            with entered(on, system, WORK, options.runs, ALONE, BENCH_STAMPS=file.name) as turn:
                turn()
            stamps = [line.split() for line in file]
        found = [
            1000 * (float(then) - float(at))
            for (what, at), (_, then) in pairwise(stamps)
            if what == "approval"
        ]
        return found[-options.runs * WORK.approvals :]  # The others warmed it up.

    systems = in_turns(installed(options.only), options.rounds, waits, less_is_better=True)
    return systems, table("approval to next step, ms", systems)
