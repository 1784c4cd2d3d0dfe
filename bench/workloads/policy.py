"""What a verdict, a check and a replay cost as a policy and the log grow."""

import json
from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, Stage, Unfit, stage

COMPARES = False
OPTIONS = {
    "small": (10_000, "calls in the small log"),
    "large": (100_000, "calls in the large log"),
    "rounds": (5, "rounds of verdicts and checks"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    with stage(on) as own:
        figures = _ask(own, "rules", options.rounds)
        for calls in (options.small, options.large):
            _ask(own, "fill", calls)
            figures |= _ask(own, "replay", calls)
    return figures, "\n".join(f"{name:<48}{value:>12,.3f}" for name, value in figures.items())


def _ask(own: Stage, part: str, size: int) -> Figures:
    """Each part has a process to itself, so that its peak of memory is its own."""
    report = next(own.start("bench.policy", part, size).stdout or iter(()), None)
    if report is None:
        raise Unfit(f"the part `{part}` failed.")
    return dict(json.loads(report))
