"""Figures at two sizes, side by side."""

from argparse import Namespace
from collections.abc import Callable
from statistics import median

from bench.contest import Figures, spread
from bench.stage import Part, Servers, stage

MOST = 1.5
SCAN = 0.02  # To read a larger share of the log is to scan it.
FLOWS = "tests.support.flows,oversight.shop.flows"


def side_by_side(
    small: Figures, large: Figures, options: Namespace, bounded: Callable[[str], bool]
) -> tuple[Figures, str]:
    """`bounded` says which figures must not grow."""
    figures: Figures = {}
    lines = [f"{'':<48}{options.small:>10,}{options.large:>10,}{'ratio':>10}"]
    for name in small:
        ratio = large[name] / small[name]
        figures |= {f"{name}, small": small[name], f"{name}, large": large[name]}
        figures[f"{name}, ratio"] = ratio
        missed = f"  over {MOST}" if ratio > MOST and bounded(name) else ""
        lines.append(f"{name:<48}{small[name]:>10.1f}{large[name]:>10.1f}{ratio:>10.2f}{missed}")
    return figures, "\n".join(lines)


def tour(on: Servers | None, options: Namespace, everything: bool) -> Figures:
    """Each visit of `bench.tour`, made in turns to a small and a large installation."""
    with stage(on, OVERSIGHT_FLOWS=FLOWS) as one, stage(on, OVERSIGHT_FLOWS=FLOWS) as other:
        parts = {"small": Part(one, "bench.tour"), "large": Part(other, "bench.tour")}
        for size, part in parts.items():
            part.tell("build", getattr(options, size))
        events = {size: part.answer() for size, part in parts.items()}
        names, _ = (part.ask("plan", everything) for part in parts.values())
        return {"events": events, "visits": {name: _visit(parts, name, options) for name in names}}


def _visit(parts: dict[str, Part], name: str, options: Namespace) -> Figures:
    def once() -> list[float]:
        return [part.ask("time", name) for part in parts.values()]

    command = name.startswith("oversight ")  # A process of its own, so it has nothing to warm up.
    if not command:
        once()
    times = [once() for _ in range(options.commands if command else options.requests)]
    small, large = map(spread, zip(*times, strict=True))
    figures = {"small": small, "large": large, "ratio": round(large["median"] / small["median"], 2)}
    if not command:
        figures["rows"] = {size: part.ask("rows", name) for size, part in parts.items()}
    return figures


def toured(figures: Figures, worst: int) -> str:
    """The worst come last, next to the verdict."""
    events, visits = figures["events"], figures["visits"]
    sizes = "".join(f"{each:>22,}" for each in events.values())
    lines = [
        f"{'Median ms (range), by events in the log':<64}{sizes}   ratio  rows of the log read"
    ]
    for name, each in sorted(visits.items(), key=lambda visit: visit[1]["ratio"])[-worst:]:
        times = ("{median:.1f} ({min:.0f}-{max:.0f})".format_map(each[size]) for size in events)
        rows = "".join(f"{count:>11,}" for count in _rows(each))
        lines.append(f"{name:<64}{''.join(f'{t:>22}' for t in times)}{each['ratio']:>7.2f}x{rows}")
    ratios = [each["ratio"] for each in visits.values()]
    lines.append(
        f"Of {len(ratios)} visits, {sum(ratio > MOST for ratio in ratios)} take over {MOST}x. "
        f"The median is {median(ratios):.2f}x."
    )
    if read := {name: rows[-1] for name, each in visits.items() if (rows := _rows(each))}:
        scanning = [name for name in read if read[name] > SCAN * events["large"]]
        lines.append(
            f"By PostgreSQL's statistics, the median visit reads {median(read.values()):,.0f} rows "
            f"of the large log. Over {SCAN:.0%} of it: {'; '.join(scanning) or 'none'}."
        )
    return "\n".join(lines)


def _rows(visit: Figures) -> list[int]:
    return [read["log"] for read in visit.get("rows", {}).values() if read]
