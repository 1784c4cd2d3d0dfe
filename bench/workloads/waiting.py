"""What waiting runs cost: the rate of refunds and a worker's memory, with them and without.

Two installations take turns, and each is frozen while the other works. In one, the runs wait for
the approval of a plan: 500 that its workers played, and copies of those.
"""

from argparse import Namespace
from collections import defaultdict

from bench.contest import Figures, spread, table
from bench.stage import Part, Servers, stage
from bench.work import Setup
from bench.workloads import refund

COMPARES = False
OPTIONS = {
    "waiting": (100_000, "waiting runs"),
    "runs": (500, "refunds in each round, after as many to warm up"),
    "rounds": (3, "rounds"),
}
SETUP = Setup(*(refund.OPTIONS[name][0] for name in ("workers", "clients", "at-once")))


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    found = defaultdict(list)
    with stage(on) as one, stage(on) as other:
        parts = {0: Part(one, "bench.backlog"), options.waiting: Part(other, "bench.backlog")}
        for waiting, part in parts.items():
            part.tell("build", waiting, SETUP)
        for part in parts.values():
            part.answer()
        for _ in range(options.rounds + 1):
            for waiting, part in parts.items():
                with parts[options.waiting - waiting].frozen():
                    found["refund, runs/s", waiting].append(part.ask("refund", options.runs))
                found["a worker, MB", waiting].append(part.ask("megabytes"))
    figures, lines = {}, []
    for name in ("refund, runs/s", "a worker, MB"):
        both = {f"{waiting:,} waiting": spread(found[name, waiting][1:]) for waiting in parts}
        without, among = (each["median"] for each in both.values())
        figures[name] = both | {"ratio": round(among / without, 2)}
        lines.append(f"{table(name, both)}{among / without:>14.2f}x")
    return figures, "\n\n".join(lines)
