"""Milliseconds for each API route, page and log command, on a small and a large log.

Refunds fill the log. Requests go one at a time over HTTP to `oversight serve`, while its worker
and scheduler run. A command's time includes starting Python.
"""

import json
from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, Unfit, stage

COMPARES = False
OPTIONS = {
    "small": (10_000, "events in the small log, at least"),
    "large": (100_000, "events in the large log, at least"),
    "requests": (30, "requests to each route and page"),
    "commands": (3, "runs of each command"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    figures = {}
    for size in ("small", "large"):
        with stage(on) as own:
            counts = (getattr(options, size), options.requests, options.commands)
            report = next(own.start("bench.visitor", *counts).stdout or iter(()), None)
        if report is None:
            raise Unfit(f"the visit to the {size} log failed.")
        figures[size] = json.loads(report)
    small, large = figures["small"], figures["large"]
    lines = [f"{'Median ms, by events in the log':<48}{small['events']:>10,}{large['events']:>10,}"]
    for name in small["ms"]:
        before, after = small["ms"][name]["median"], large["ms"][name]["median"]
        lines.append(f"{name:<48}{before:>10.1f}{after:>10.1f}{after / before:>8.2f}x")
    return figures, "\n".join(lines)
