"""The time and peak memory of exporting the evidence workload's log as XLSX, CSV and JSON Lines."""

from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {
    "small": (100_000, "events in the small log"),
    "large": (1_000_000, "events in the large log"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    figures: Figures = {}
    with stage(on) as own:
        for events in (options.small, options.large):
            own.ask("bench.evidence", "fill", events)
            for format in ("xlsx", "csv", "jsonl"):
                found = own.ask("bench.tables", format, events)
                figures |= {f"{events:,} events: {name}": value for name, value in found.items()}
    return figures, "\n".join(f"{name:<40}{value:>12,.3f}" for name, value in figures.items())
