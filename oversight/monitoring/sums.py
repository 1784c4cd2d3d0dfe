"""Runs added up by day and path, so that a page's cost does not grow with the log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from math import log2

from approvals.attention.statistics import median
from audit.reports.scope import Scope
from audit.values import Json
from oversight.monitoring.models import Day, RunFacts

STEPS = 4  # Latencies are counted in this many classes to a doubling, which is exact to 9%.
MOST_PATHS = 12  # Of one flow, that are shown and tested apart.


def add(runs: Iterable[RunFacts]) -> None:
    """The caller keeps other writers out."""
    sums = defaultdict[tuple[date, str, str], Counter[str]](Counter)
    for run in runs:
        counts = {"runs": 1, run.status: 1, "asked": run.asked, "retries": run.retries}
        counts |= {"cost": run.cost, "unpriced": run.unpriced, "canary": bool(run.candidate)}
        counts[str(round(STEPS * log2(max(run.latency, 1))))] = 1
        sums[run.ended.date(), run.flow, run.path].update({k: int(n) for k, n in counts.items()})
    for (day, flow, path), more in sums.items():
        row = Day.objects.get_or_create(day=day, flow=flow, path=path)[0]
        row.counts = more + Counter(row.counts)
        row.save(update_fields=["counts"])


def by_flow(scope: Scope) -> list[Json]:
    """The busiest first. A chosen flow brings in every path that reaches it."""
    slices = scope.slices()
    size = (slices[0].until - slices[0].since).days + 1
    paths = defaultdict[str, defaultdict[str, Counter[str]]](lambda: defaultdict(Counter))
    spans = defaultdict[str, list[int]](lambda: [0] * len(slices))
    rows = Day.objects.filter(day__range=(scope.since, scope.until))
    for day, flow, path, counts in rows.values_list("day", "flow", "path", "counts"):
        if not scope.flows or not {flow, *path.split("/")}.isdisjoint(scope.flows):
            paths[flow][path].update(counts)
            spans[flow][(day - scope.since).days // size] += counts["runs"]
    flows = (
        _plain(flow, sum(own.values(), Counter()))
        | {"paths": _busiest(_plain(*each) for each in own.items()), "spans": spans[flow]}
        for flow, own in paths.items()
    )
    return _busiest(flows)


def _busiest(rows: Iterable[Json]) -> list[Json]:
    return sorted(rows, key=lambda each: (-each["counts"]["runs"], each["name"]))


def _plain(name: str, counts: Mapping[str, int]) -> dict[str, Json]:
    classes = {int(key): count for key, count in counts.items() if key.isdigit()}
    middle, slow = (median(classes, share) or 0 for share in (0.5, 0.95))
    return {
        "name": name,
        "counts": {key: count for key, count in counts.items() if not key.isdigit()},
        "median": 2 ** (middle / STEPS),
        "slow": 2 ** (slow / STEPS),
    }
