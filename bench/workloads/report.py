"""What the AI Act report costs over a quarter: counting, the page, the PDF and a figure's list."""

import json
from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, Unfit, stage

COMPARES = False
OPTIONS = {"events": (1_000_000, "events in the period")}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    figures: Figures = {}
    with stage(on) as own:
        for part in ("fill", "report"):
            line = next(own.start("bench.report", part, options.events).stdout or iter(()), None)
            if line is None:
                raise Unfit(f"the part `{part}` failed.")
            figures |= json.loads(line)
    return figures, "\n".join(f"{name:<48}{value:>12,.3f}" for name, value in figures.items())
