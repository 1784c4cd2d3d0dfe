"""Figures at two sizes, side by side."""

from argparse import Namespace
from collections.abc import Callable

from bench.contest import Figures

MOST = 1.5


def side_by_side(
    small: Figures, large: Figures, options: Namespace, bounded: Callable[[str], bool]
) -> tuple[Figures, str]:
    """`bounded` says which figures must not grow."""
    figures: Figures = {}
    lines = [f"{'':<32}{options.small:>10,}{options.large:>10,}{'ratio':>10}"]
    for name in small:
        ratio = large[name] / small[name]
        figures |= {f"{name}, small": small[name], f"{name}, large": large[name]}
        figures[f"{name}, ratio"] = ratio
        missed = f"  over {MOST}" if ratio > MOST and bounded(name) else ""
        lines.append(f"{name:<32}{small[name]:>10.1f}{large[name]:>10.1f}{ratio:>10.2f}{missed}")
    return figures, "\n".join(lines)
