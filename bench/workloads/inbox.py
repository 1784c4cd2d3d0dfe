"""What the inbox and the review page cost with a backlog, against what they cost without.

The group `payments` owns the backlog, and `legal` owns five checkpoints that sort behind it.
Times are medians in milliseconds, for a whole request without the network.
"""

from argparse import Namespace

from bench.contest import Figures
from bench.growth import side_by_side
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {
    "small": (50, "waiting checkpoints at first"),
    "large": (50_000, "waiting checkpoints with the backlog"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    with stage(on) as own:
        small, large = own.ask("bench.inbox", options.small), own.ask("bench.inbox", options.large)
    return side_by_side(small, large, options, lambda name: True)
