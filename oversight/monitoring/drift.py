"""Compares the runs that started after a change with those that started before it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

from django.db.models import Exists, OuterRef

from approvals.attention.statistics import fisher
from approvals.models import Run
from audit.values import Json
from oversight.monitoring.changes import FEWEST
from oversight.monitoring.models import Change, RunFacts
from oversight.monitoring.sums import MOST_PATHS

FALSE_ALARMS = 0.05  # For one change: over all measures, paths, directions and looks together.
LOOKS = tuple(FEWEST * 2**doubled for doubled in range(6))
RATES: dict[str, Callable[[RunFacts], bool]] = {
    "asked": lambda run: run.asked,
    "rejections": lambda run: run.rejections > 0,
    "denials": lambda run: run.denials > 0,
    "failures": lambda run: run.failures > 0,
    "retries": lambda run: run.retries > 0,
}
# A median must move by a fifth, and by this much. Less is real at times, and never matters.
AMOUNTS = {"cost": 1, "latency": 250}
LEAST_MOVE = 0.2


class Side(NamedTuple):
    ended: Sequence[RunFacts]
    live: int = 0

    def where(self, test: Callable[[RunFacts], bool]) -> "Side":
        return Side([*filter(test, self.ended)], self.live)


def measure() -> None:
    for change in Change.objects.filter(settled=False):
        _measure(change)


def _measure(change: Change) -> None:
    others = Change.objects.filter(flow=change.flow).values_list("run", flat=True)
    previous = others.filter(run__lt=change.run).order_by("run").last()
    following = others.filter(run__gt=change.run).order_by("run").first()
    tried = RunFacts.objects.filter(run=OuterRef("id")).exclude(candidate="")
    ids = Run.objects.filter(~Exists(tried), flow=change.flow, drill=False).values_list(
        "id", flat=True
    )
    earlier = ids.filter(id__gte=previous or "", id__lt=change.run).order_by("-id")
    later = ids.filter(id__gte=change.run, **({"id__lt": following} if following else {}))
    since = list(later.order_by("id")[: LOOKS[-1]])
    look = max((each for each in LOOKS if each <= len(since)), default=0)
    before, after = _side(list(earlier[: LOOKS[-1]])), _side(since[:look])
    compared = (len(before.ended), len(after.ended))
    if compared != (change.before, change.after):
        (change.before, change.after), change.drift = compared, compare(before, after)
    change.settled = bool(following or look == LOOKS[-1]) and not (before.live or after.live)
    change.save(update_fields=["before", "after", "drift", "settled"])


def _side(ids: list[str]) -> Side:
    ended = list(RunFacts.objects.filter(run__in=ids))
    return Side(ended, len(ids) - len(ended))


def compare(before: Side, after: Side) -> list[Json]:
    """What moved beyond chance, in the whole flow (`path` None) and on each common path."""
    # Half of the allowance is for the whole flow, and each half is shared by two directions.
    level = FALSE_ALARMS / len(LOOKS) / 4
    found = [each | {"path": None} for each in _moved(before, after, level)]
    common = Counter(run.path for run in (*before.ended, *after.ended)).most_common(MOST_PATHS)
    for path, _ in common if len(common) > 1 else ():
        found += _on_path(path, before, after, level / len(common))
    return found


def _on_path(path: str, before: Side, after: Side, level: float) -> list[Json]:
    def taken(run: RunFacts) -> bool:
        return run.path == path

    found = [*_moved(before.where(taken), after.where(taken), level / 2)]
    if _differ(taken, before, after, level / 2):
        found.insert(0, _shares("share", taken, before, after))
    return [each | {"path": path} for each in found]


def _moved(before: Side, after: Side, level: float) -> Iterator[dict[str, Json]]:
    level /= len(RATES) + len(AMOUNTS)
    for name, test in RATES.items():
        if _differ(test, before, after, level):
            yield _shares(name, test, before, after)
    for name in AMOUNTS:
        yield from _amount(name, before, after, level)


def _amount(name: str, before: Side, after: Side, level: float) -> Iterator[dict[str, Json]]:
    """Mood's test: whether the share above the common median differs."""
    if name == "cost":
        before, after = (side.where(lambda run: not run.unpriced) for side in (before, after))
    old, new = ([getattr(run, name) for run in side.ended] for side in (before, after))
    if not (old and new):
        return
    was, now, middle = map(median_low, (old, new, old + new))
    if abs(now - was) < max(AMOUNTS[name], LEAST_MOVE * was):
        return
    # Equal values go to the smaller half.
    cut = middle - (sum((each < middle) - (each > middle) for each in old + new) > 0)
    if _differ(lambda run: getattr(run, name) > cut, before, after, level):
        yield {"measure": name, "before": was, "after": now}


def _differ(test: Callable[[RunFacts], bool], one: Side, other: Side, level: float) -> bool:
    """Whichever way the live runs end. They wait for people, so they are no fair sample."""
    for high, low in ((one, other), (other, one)):
        fewest, most = sum(map(test, high.ended)), sum(map(test, low.ended)) + low.live
        if fisher(fewest, len(high.ended) + high.live, most, len(low.ended) + low.live) < level:
            return True
    return False


def _shares(name: str, test: Callable[[RunFacts], bool], *sides: Side) -> dict[str, Json]:
    was, now = (sum(map(test, side.ended)) / len(side.ended) for side in sides)
    return {"measure": name, "before": was, "after": now}
