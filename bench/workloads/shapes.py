"""Whether long chains, long agents and many branches cost more than their size."""

import json
from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, Unfit, stage

COMPARES = False
OPTIONS = {
    "steps": (500, "steps of the short chain; the long one has ten times as many"),
    "turns": (20, "turns of the short agent; the long one has ten times as many"),
    "calls": (50, "parallel calls, up to 100"),
    "rounds": (3, "rounds"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    sizes = (getattr(options, name) for name in OPTIONS)
    with stage(on) as own:
        report = next(own.start("bench.shapes", *sizes).stdout or iter(()), None)
    if report is None:
        raise Unfit("a run did not complete.")
    figures = dict(json.loads(report))
    return figures, "\n".join(f"{name:<48}{value:>12,.3f}" for name, value in figures.items())
