"""What a verdict, a check and a replay cost as a policy and the log grow."""

from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {
    "small": (10_000, "calls in the small log"),
    "large": (100_000, "calls in the large log"),
    "rounds": (5, "rounds of verdicts and checks"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    with stage(on) as own:
        figures = own.ask("bench.policy", "rules", options.rounds)
        for calls in (options.small, options.large):
            own.ask("bench.policy", "fill", calls)
            figures |= own.ask("bench.policy", "replay", calls)
    return figures, "\n".join(f"{name:<48}{value:>12,.3f}" for name, value in figures.items())
