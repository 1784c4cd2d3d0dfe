"""Milliseconds for every page, API route, command and Python call, on a small and a large log.

The first table is that of `pages`, with all that writes, the commands and Python. Each write to a
route is rolled back, so it lacks its commit. A command's time includes starting Python.
The second has the daily requests with their commits: one at a time over HTTP to `oversight serve`,
while its worker and scheduler run, after refunds have filled the log.
"""

from argparse import Namespace

from bench import growth
from bench.contest import Figures
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {
    "small": (10_000, "events in the small log"),
    "large": (100_000, "events in the large log"),
    "requests": (9, "requests to each route and page, and calls from Python"),
    "commands": (1, "runs of each command"),
    "worst": (1000, "visits to list, of those that grow most"),
    "sqlite": (False, "use SQLite and no server"),
}


def measure(on: Servers | None, options: Namespace) -> tuple[Figures, str]:
    figures = growth.tour(on, options, everything=True)
    served = []
    for events in (options.small, options.large):
        with stage(on) as own:
            found = own.ask("bench.visitor", events, options.requests)
        served.append({name: each["median"] for name, each in found["ms"].items()})
    figures["served"], text = growth.side_by_side(*served, options, lambda name: True)
    return figures, f"{growth.toured(figures, options.worst)}\n\nMedian ms over HTTP\n{text}"
