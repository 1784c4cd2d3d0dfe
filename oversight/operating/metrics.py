"""Figures for Prometheus. They come from the database, so every web process gives the same.

Each query reads live rows, the end of an index or sums by day, and none reads through the log.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from approvals.models import Checkpoint, Run
from approvals.words import LIVE, CheckpointStatus, Kind
from audit import jobs, sealer
from audit.models import Unsealed
from oversight.monitoring.facts import ENDED
from oversight.monitoring.models import Day
from oversight.operating import health


class Figures(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _present()
        yield from _totals()


def _present() -> Iterator[Metric]:
    yield _labelled("healthy", "1 while the check passes.", "check", health.checks().items())
    runs = Run.objects.filter(status__in=LIVE, drill=False)
    yield _counted("runs", "Runs that have not ended.", runs, "status", LIVE)
    pending = Checkpoint.objects.filter(status=CheckpointStatus.PENDING, run__drill=False)
    yield _counted("checkpoints", "Checkpoints that wait for a person.", pending, "kind", Kind)
    opened = pending.aggregate(first=Min("opened"))["first"]
    due = Run.objects.filter(due__lte=timezone.now()).aggregate(first=Min("due"))["first"]
    for name, meaning, value in (
        ("checkpoint_wait_seconds", "The longest wait for a person.", health.age(opened)),
        ("run_wait_seconds", "The longest wait for a worker.", health.age(due)),
        ("worker_silence_seconds", "Since a worker took a wake-up.", health.worker_silence()),
        ("seal_lag_seconds", "The age of the oldest unsealed event.", health.seal_lag()),
        ("unsealed_events", "Events that wait for a seal.", Unsealed.objects.count()),
        ("jobs_due", "Jobs that wait for a worker.", jobs.due().count()),
    ):
        yield GaugeMetricFamily(f"oversight_{name}", meaning, value)


def _totals() -> Iterator[Metric]:
    [(size,)] = sealer.query(sealer.TREE_SIZE)
    yield CounterMetricFamily("oversight_sealed_events", "Events in the sealed tree.", size)
    sums = defaultdict[str, Counter[str]](Counter)
    for flow, counts in Day.objects.values_list("flow", "counts").iterator():
        sums[flow].update(counts)
    ended = CounterMetricFamily("oversight_runs_ended", "Ended runs.", labels=["flow", "status"])
    cost = CounterMetricFamily(
        "oversight_cost_dollars", "The known cost of ended runs' models.", labels=["flow"]
    )
    for flow, counts in sums.items():
        cost.add_metric([flow], counts["cost"] / 10**6)
        for status in ENDED:  # Zeros too, or Prometheus would miss the first failure.
            ended.add_metric([flow, str(status)], counts[status])
    yield from (ended, cost)


def _counted(
    name: str, meaning: str, rows: QuerySet[Run] | QuerySet[Checkpoint], by: str, all: Iterable[str]
) -> Metric:
    counts = dict(rows.order_by().values_list(by).annotate(Count("pk")))
    return _labelled(name, meaning, by, ((each, counts.get(each, 0)) for each in all))


def _labelled(name: str, meaning: str, label: str, values: Iterable[tuple[str, float]]) -> Metric:
    family = GaugeMetricFamily(f"oversight_{name}", meaning, labels=[label])
    for key, value in values:
        family.add_metric([str(key)], value)
    return family
