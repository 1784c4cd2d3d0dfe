"""What the inbox and the review page cost with a backlog, against what they cost without.

The group `payments` owns the backlog, and `legal` owns five checkpoints that sort behind it.
Times are medians in milliseconds, for a whole request without the network.
"""

import json
from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, Stage, Unfit, stage

COMPARES = False
OPTIONS = {
    "small": (50, "waiting checkpoints at first"),
    "large": (50_000, "waiting checkpoints with the backlog"),
}
MOST = 1.5


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    with stage(on) as own:
        small, large = _ask(own, options.small), _ask(own, options.large)
    figures: Figures = {}
    lines = [f"{'':<32}{options.small:>10,}{options.large:>10,}{'ratio':>10}"]
    for name in small:
        ratio = large[name] / small[name]
        figures |= {f"{name}, small": small[name], f"{name}, large": large[name]}
        figures[f"{name}, ratio"] = ratio
        missed = f"  over {MOST}" if ratio > MOST and "search" not in name else ""
        lines.append(f"{name:<32}{small[name]:>10.1f}{large[name]:>10.1f}{ratio:>10.2f}{missed}")
    return figures, "\n".join(lines)


def _ask(own: Stage, waiting: int) -> Figures:
    line = next(own.start("bench.inbox", waiting).stdout or iter(()), None)
    if line is None:
        raise Unfit(f"the part with {waiting:,} checkpoints failed.")
    return dict(json.loads(line))
