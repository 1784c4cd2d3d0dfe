"""The time and peak memory of exporting the evidence workload's log as XLSX, CSV and JSON Lines."""

import json
from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, Stage, Unfit, stage

COMPARES = False
OPTIONS = {
    "small": (100_000, "events in the small log"),
    "large": (1_000_000, "events in the large log"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    figures: Figures = {}
    with stage(on) as own:
        for events in (options.small, options.large):
            _ask(own, "bench.evidence", "fill", events)
            for format in ("xlsx", "csv", "jsonl"):
                found = _ask(own, "bench.tables", format, events)
                figures |= {f"{events:,} events: {name}": value for name, value in found.items()}
    return figures, "\n".join(f"{name:<40}{value:>12,.3f}" for name, value in figures.items())


def _ask(own: Stage, module: str, part: str, size: int) -> Figures:
    """Each part has a process to itself, so that its peak of memory is its own."""
    report = next(own.start(module, part, size).stdout or iter(()), None)
    if report is None:
        raise Unfit(f"the part `{part}` failed.")
    return dict(json.loads(report))
