"""What exporting, verifying and checking the log cost as it grows, and how soon it is sealed.

The filtered export takes one run in ten. The lag is that of each seal's oldest new entry, while
eight threads append to the large log and a scheduler does all of its duties.
On Linux a process inherits its parent's peak of memory, so no part shows less than that.
"""

from argparse import Namespace

from bench.contest import Figures
from bench.evidence import fill_log as fill_log
from bench.stage import Servers, Stage, stage

COMPARES = False
OPTIONS = {
    "small": (100_000, "events in the small log"),
    "large": (1_000_000, "events in the large log"),
    "rounds": (3, "rounds of verification and the bare loop, of which the fastest counts"),
    "seconds": (20, "how long the log is kept busy"),
}


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    figures: Figures = {}
    with stage(on) as own:
        for events in (options.small, options.large):
            found = _at_size(own, events, options.rounds)
            figures |= {f"{events:,} events: {name}": value for name, value in found.items()}
        own.start("oversight", "scheduler")
        figures |= own.ask("bench.evidence", "write", options.seconds)
    return figures, "\n".join(f"{name:<56}{value:>12,.3f}" for name, value in figures.items())


def _at_size(own: Stage, events: int, rounds: int) -> Figures:
    found = own.ask("bench.evidence", "fill", events) | own.ask("bench.evidence", "export", events)
    timed = [
        own.ask("bench.evidence", "verify", events) | own.ask("bench.evidence", "bare", events)
        for _ in range(rounds)
    ]
    for name in timed[0]:
        found[name] = (min if name.endswith(", s") else max)(each[name] for each in timed)
    found["verify / bare loop"] = found["verify full.zip, s"] / found["bare loop, s"]
    for part in ("export-filtered", "verify-filtered", "check"):
        found |= own.ask("bench.evidence", part, events)
    return found
