"""Whether long chains, long agents and many branches cost more than their size."""

from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, stage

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
        figures = own.ask("bench.shapes", *sizes)
    return figures, "\n".join(f"{name:<48}{value:>12,.3f}" for name, value in figures.items())
