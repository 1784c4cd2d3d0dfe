"""What the home page costs with a large log, against what it costs with a small one.

Both logs hold 90 days of runs on ten paths. Times are in milliseconds, and the page's is the median
of whole requests without the network.
"""

from argparse import Namespace

from bench.contest import Figures
from bench.growth import side_by_side
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {"small": (10_000, "events in the small log"), "large": (1_000_000, "in the large one")}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    small, large = _ask(on, options.small), _ask(on, options.large)
    return side_by_side(small, large, options, lambda name: name == "home")


def _ask(on: Servers, events: int) -> Figures:
    with stage(on) as own:
        return own.ask("bench.monitoring", events)
