"""Each stated limit on size, at a quarter of it, at it and one past it, under caps.

Times are CPU seconds of a process that tries one limit. Memory is that process's peak.
"""

from argparse import Namespace

from bench.contest import Figures
from bench.stage import Servers, stage

COMPARES = False
OPTIONS = {
    "seconds": (60, "cap on the CPU time for one limit"),
    "memory": (2048, "cap on memory, in MiB, with the stacks of threads"),
    "sqlite": (False, "use SQLite, and no servers"),
}
COLUMNS = ("quarter", "at", "past", "MiB")


def measure(on: Servers | None, options: Namespace) -> tuple[Figures, str]:
    with stage(on, OVERSIGHT_FLOWS="bench.limits.runs") as own:
        tried = own.ask("bench.limits", options.seconds, options.memory)
    figures: Figures = {}
    lines = [f"{'':<46}{'limit':>12}{''.join(f'{name:>9}' for name in COLUMNS)}"]
    for name, found in tried.items():
        figures |= {f"{name}: {column}": found[column] for column in COLUMNS if column in found}
        cells = (f"{found[column]:>9.2f}" if column in found else " " * 9 for column in COLUMNS)
        lines.append(f"{name:<46}{found['limit']:>12,}{''.join(cells)}  {found['fault']}".rstrip())
    figures["faults"] = sum(bool(found["fault"]) for found in tried.values())
    return figures, "\n".join([*lines, f"Faults: {figures['faults']}"])
