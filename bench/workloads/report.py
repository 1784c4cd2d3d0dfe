"""What the AI Act report costs over a quarter: counting, the page, the PDF and a figure's list."""

from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {"events": (1_000_000, "events in the period")}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    figures: Figures = {}
    with stage(on) as own:
        for part in ("fill", "report"):
            figures |= own.ask("bench.report", part, options.events)
    return figures, "\n".join(f"{name:<48}{value:>12,.3f}" for name, value in figures.items())
