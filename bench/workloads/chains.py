"""Durable steps a second, in many runs of 50 and of 500 steps at once.

The work of `chain`, with each system free to use both cores, in the settings of `refund`.
"""

from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers
from bench.workloads import chain, refund

COMPARES = True
OPTIONS = {name: option for name, option in refund.OPTIONS.items() if name != "runs"}
OPTIONS |= {"steps": (12_000, "steps in each round"), "rounds": (3, "rounds")}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    return chain.at_each_length(on, options, refund.setups_of(options), "chains")
