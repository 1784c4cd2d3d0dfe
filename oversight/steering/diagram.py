"""Lays paths out from top to bottom, for a template to draw as SVG.

Boxes take the even rows. A line gets a slot of its own in every row that it passes, so that it
runs through no box, and its count sits in the first of them, where no other count can be.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import catalog
from oversight.steering.paths import START, UNFINISHED, Node

MAX_LINES = 80
ROW, BOX_HEIGHT, GAP, MARGIN = 50, 44, 14, 10
LETTER, CAPTION_LETTER = 7.3, 5.4  # Their widths in the stylesheet's fonts.
MAX_LETTERS = 28
SWEEPS = 4
# By a node's kind and detail.
CAPTIONS = {
    ("flow", ""): gettext_lazy("Nested flow"),
    ("decision", ""): gettext_lazy("Model"),
    ("tool", "read"): gettext_lazy("Read tool"),
    ("tool", "reversible"): gettext_lazy("Reversible tool"),
    ("tool", "irreversible"): gettext_lazy("Irreversible tool"),
    ("checkpoint", "plan"): gettext_lazy("Plan checkpoint"),
    ("checkpoint", "action"): gettext_lazy("Action checkpoint"),
    ("checkpoint", "result"): gettext_lazy("Result checkpoint"),
    ("checkpoint", "question"): gettext_lazy("Question checkpoint"),
    ("checkpoint", "in_doubt"): gettext_lazy("In doubt checkpoint"),
    ("refused", ""): gettext_lazy("Refused"),
    ("failed", ""): gettext_lazy("Failed"),
}

Edge = tuple[Node, Node]


class Box(NamedTuple):
    node: Node
    label: str
    caption: str
    x: int  # Of its middle.
    y: int
    width: int

    @property
    def title(self) -> str:
        return title(self.node)

    @property
    def left(self) -> int:
        return -self.width // 2


class Line(NamedTuple):
    path: str
    weight: float
    back: bool  # It closes a loop.
    times: int
    x: int  # Of its count.
    y: int


class Diagram(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    lines: list[Line]
    left_out: int


@dataclass(eq=False)
class _Slot:
    row: int
    width: float
    x: float = 0
    above: list["_Slot"] = field(default_factory=list)
    below: list["_Slot"] = field(default_factory=list)

    @property
    def y(self) -> int:
        return MARGIN + BOX_HEIGHT // 2 + self.row * ROW


def caption(node: Node) -> str:
    return str(CAPTIONS.get((node.kind, node.detail), ""))


def title(node: Node) -> str:
    if node.number:
        return _("Decision point %(number)s") % {"number": node.number}
    # The name of a tool or a flow is its author's, even where it is a word of ours too.
    authors = node.name in catalog.tools or node.name in catalog.flows
    return node.name if authors else _(node.name)


def draw(counts: Counter[Edge]) -> Diagram:
    # Repeats and unfinished runs are counted in a box, since any box may have them.
    between = [(a, b) for (a, b), _ in counts.most_common() if b not in (a, UNFINISHED)]
    between = between or list(counts)
    edges = between[:MAX_LINES]
    texts = {node: _texts(node, counts) for edge in edges for node in edge}
    slots = {
        node: _Slot(
            2 * rank, 24 + max(LETTER * len(texts[node][0]), CAPTION_LETTER * len(texts[node][1]))
        )
        for node, rank in _ranks(edges).items()
    }
    chains = {edge: _chain(slots[edge[0]], slots[edge[1]]) for edge in edges}
    width = _place(list(dict.fromkeys(slot for chain in chains.values() for slot in chain)))
    boxes = [Box(node, *texts[node], round(s.x), s.y, round(s.width)) for node, s in slots.items()]
    lines = [_line(chain, counts[edge], counts[edges[0]]) for edge, chain in chains.items()]
    height = max(box.y for box in boxes) + BOX_HEIGHT // 2 + MARGIN
    return Diagram(width, height, boxes, lines, len(between) - len(edges))


def _texts(node: Node, counts: Counter[Edge]) -> tuple[str, str]:
    visits = sum(times for edge, times in counts.items() if edge[node != START] == node)
    parts = [caption(node), f"{intcomma(visits)}\N{MULTIPLICATION SIGN}"]
    if count := counts[node, node]:
        parts.append(_("%(count)s repeated") % {"count": intcomma(count)})
    if count := counts[node, UNFINISHED]:
        parts.append(_("%(count)s here now") % {"count": intcomma(count)})
    name = title(node)
    label = name if len(name) <= MAX_LETTERS else f"{name[: MAX_LETTERS - 1]}…"
    return label, " · ".join(filter(None, parts))


def _ranks(edges: list[Edge]) -> dict[Node, int]:
    """The longest way to each node, leaving out the edges that close a loop."""
    onward: dict[Node, list[Node]] = {node: [] for edge in edges for node in edge}
    for source, target in edges:
        onward[source].append(target)
    seen: set[Node] = set()
    ranks: dict[Node, int] = {}

    def finish(node: Node) -> None:
        if node not in seen:
            seen.add(node)
            for target in onward[node]:
                finish(target)
            ranks[node] = 0

    for node in sorted(onward, key=lambda node: node != START):
        finish(node)
    passed = set()
    for node in reversed(ranks):
        passed.add(node)
        for target in onward[node]:
            if target not in passed:
                ranks[target] = max(ranks[target], ranks[node] + 1)
    return dict(reversed(ranks.items()))


def _chain(source: _Slot, target: _Slot) -> list[_Slot]:
    step = 1 if target.row > source.row else -1
    rows = range(source.row + step, target.row, step)
    chain = [source, *(_Slot(row, 30 if row == rows[0] else 6) for row in rows), target]
    for upper, lower in pairwise(chain[::step]):
        upper.below.append(lower)
        lower.above.append(upper)
    return chain


def _place(slots: list[_Slot]) -> int:
    """Moves each slot towards its neighbours, and returns the width of the whole."""
    rows = defaultdict(list)
    for slot in slots:
        rows[slot.row].append(slot)
    for sweep in range(2 * SWEEPS + 1):
        upwards = sweep % 2 == 1
        for row in map(rows.__getitem__, sorted(rows, reverse=upwards)):
            pulls = {slot: (slot.below if upwards else slot.above) or [slot] for slot in row}
            _spread({slot: fmean(other.x for other in pulls[slot]) for slot in row})
    left = min(slot.x - slot.width / 2 for slot in slots) - MARGIN
    for slot in slots:
        slot.x -= left
    return round(max(slot.x + slot.width / 2 for slot in slots)) + MARGIN


def _spread(wanted: dict[_Slot, float]) -> None:
    """As near to the wanted places as slots can be without touching: an isotonic regression."""
    row = sorted(wanted, key=lambda slot: (wanted[slot], slot.x))
    packed = [0, *accumulate((a.width + b.width) / 2 + GAP for a, b in pairwise(row))]
    pools: list[list[float]] = []
    for slot, least in zip(row, packed, strict=True):
        pools.append([wanted[slot] - least])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = [shift for pool in pools for shift in [fmean(pool)] * len(pool)]
    for slot, least, shift in zip(row, packed, shifts, strict=True):
        slot.x = least + shift


def _line(chain: list[_Slot], times: int, most: int) -> Line:
    back = chain[-1].row < chain[0].row
    half = BOX_HEIGHT // 2 * (-1 if back else 1)
    points = [(_port(chain[0], chain[1]), chain[0].y + half)]
    for slot in chain[1:-1]:
        # Straight past the boxes of a row.
        reach = 0 if slot.row % 2 else half
        points += dict.fromkeys([(round(slot.x), slot.y - reach), (round(slot.x), slot.y + reach)])
    # The arrowhead takes the rest of the way.
    points.append((_port(chain[-1], chain[-2]), chain[-1].y - half + (7 if back else -7)))
    curves = (
        f"C{x},{(y + to_y) // 2} {to_x},{(y + to_y) // 2} {to_x},{to_y}"
        for (x, y), (to_x, to_y) in pairwise(points)
    )
    path = f"M{points[0][0]},{points[0][1]}{''.join(curves)}"
    return Line(path, round(1 + 2 * times / most, 1), back, times, *points[1])


def _port(box: _Slot, towards: _Slot) -> int:
    """Lines meet a box side by side, in the order in which they come."""
    side = sorted(box.below if towards.row > box.row else box.above, key=lambda slot: slot.x)
    spacing = min(22, (box.width - 16) / len(side))
    return round(box.x + (side.index(towards) - (len(side) - 1) / 2) * spacing)
