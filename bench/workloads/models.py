"""Many runs at once, each asking a model five times that takes a second to answer.

The model is a server on loopback, called through the Anthropic SDK. A run that ends is replaced, so
the ideal is one answer a second for each run. In every other period ten more runs wait for an
answer that never comes. A call lasts from the run's previous answer, or its start, to this one.
The connections are those of the workers, the scheduler and the process that starts the runs.
"""

from argparse import Namespace

from bench.contest import Figures, spread, table
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {
    "at-once": (200, "runs in progress"),
    "workers": (2, "Celery workers"),
    "seconds": (4, "seconds in each period"),
    "rounds": (3, "periods of each kind"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    sizes = (options.at_once, options.workers, options.seconds, options.rounds)
    with stage(on) as own:
        figures = {name: spread(found) for name, found in own.ask("bench.crowd", *sizes).items()}
    return figures, table(f"{options.at_once} runs, a model of 1 s", figures)
