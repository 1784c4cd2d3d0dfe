"""Every page and every read of the API, with a large log against a small one.

The addresses come from the tests' table of routes, which a test keeps complete, and each is visited
in every role that sees other rows. Both logs hold the tests' shop, with 90 days of copies of its
ended runs before it. A time is that of a whole request without the network.
Needs PostgreSQL 15 or newer, whose statistics count the rows that a request reads.
"""

from argparse import Namespace

from bench import growth
from bench.contest import Figures
from bench.stage import Servers

COMPARES = False
OPTIONS = {
    "small": (10_000, "events in the small log"),
    "large": (1_000_000, "events in the large log"),
    "requests": (5, "requests for each page"),
    "worst": (1000, "visits to list, of those that grow most"),
    "sqlite": (False, "use SQLite and no server"),
}


def measure(on: Servers | None, options: Namespace) -> tuple[Figures, str]:
    figures = growth.tour(on, options, everything=False)
    return figures, growth.toured(figures, options.worst)
