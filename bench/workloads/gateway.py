"""What an outside agent's allowed call costs, and what held calls do to the pages.

Requests go one at a time over HTTP to `oversight serve`. A call is held against the cheaper of two
authenticated requests that do nothing, timed in turn with it. The pages are timed twice over the
same inbox: before the agents wait for their calls, and while they do.
"""

from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {
    "calls": (5000, "calls in one conversation"),
    "held": (500, "calls that wait for a reviewer"),
    "requests": (200, "timed requests of each kind"),
}
CALL_TARGET, PAGE_TARGET = 3, 1.5


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    with stage(on) as own:
        counts = (options.calls, options.held, options.requests)
        figures = own.ask("bench.gateway", *counts)
    lines = [f"{'Median ms':<32}{'Base':>8}{'Timed':>8}{'Ratio':>8}{'Target':>8}"]
    for part, target in (("calls", CALL_TARGET), ("pages", PAGE_TARGET)):
        for name, (base, ms) in figures[part].items():
            lines.append(f"{name:<32}{base:>8.2f}{ms:>8.2f}{ms / base:>7.2f}x{target:>7}x")
    before, during = figures["connections"]
    lines.append(f"Database connections: {before}, and {during} with {options.held} calls held")
    return figures, "\n".join(lines)
