"""Counts from index rows. The result is numbers and names from code, so a job may keep it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate

from django.db.models import (
    Case,
    Count,
    Exists,
    F,
    Max,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Value,
    When,
)
from django.db.models.functions import Concat, StrIndex
from django.db.models.lookups import GreaterThan

from approvals.attention import votes
from approvals.attention.statistics import median
from approvals.attention.votes import APPROVED, EDITED, KINDS, REJECTED
from approvals.models import Checkpoint, Run, Vote
from approvals.words import CheckpointStatus, stream_of
from audit.reports import teams
from audit.reports.forms import EARLIEST
from audit.reports.scope import Scope
from audit.values import Json

PLACES = (5, 10, 20, 40)  # Each stretch of a sitting ends at one, and the last is open.
SECONDS = (5, 10, 30, 120)
ENOUGH = 20  # Decisions, before a rule is named.
NEARLY_ALWAYS = 0.9
MOST_NAMED = 20
DRILL = "drill"  # Counted as a kind of its own, and in no stretch.


class Sum:
    """Some votes, taken together."""

    def __init__(self, parts: Iterable["Sum"] = ()) -> None:
        self.outcomes, self.seconds = Counter[str](), Counter[int]()
        for part in parts:
            self.outcomes.update(part.outcomes)
            self.seconds.update(part.seconds)

    def add(self, outcome: str, seconds: int | None, count: int) -> None:
        self.outcomes[outcome] += count
        if seconds is not None:
            self.seconds[seconds] += count

    def plain(self) -> dict[str, Json]:
        counts = {name: self.outcomes[name] for name in (APPROVED, EDITED, REJECTED)}
        return counts | {"decisions": self.outcomes.total(), "median": median(self.seconds)}


def for_report(scope: Scope) -> dict[str, Json]:
    votes.follower.follow()
    return Counting(scope).figures()


class Counting:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        rows = Vote.objects.filter(time__gte=scope.start, time__lt=scope.end)
        if scope.sealed is not None:
            rows = rows.filter(leaf__lt=scope.sealed)
        if scope.flows:
            # Unlike `contains`, this tells capitals apart on SQLite too.
            places = (StrIndex("flows", Value(f",{flow},")) for flow in scope.flows)
            rows = rows.filter(Q(*(GreaterThan(each, 0) for each in places), _connector=Q.OR))
        self.people, self.kinds = defaultdict[str, Sum](Sum), defaultdict[str, Sum](Sum)
        self.stretches = defaultdict[int, Sum](Sum)
        self.rules: dict[str, dict[str, Json]] = {}
        self._count(rows)

    def _count(self, rows: QuerySet[Vote]) -> None:
        """In one pass over the votes."""
        alike = rows.values_list(
            "outcome", "seconds", "drill", "actor", "kind", _stretch(), "rule", "quick"
        ).annotate(count=Count("*"), version=Max("policy"))
        for outcome, seconds, drill, actor, kind, stretch, rule, quick, count, version in alike:
            if drill:
                self.kinds[DRILL].add(outcome, seconds, count)
                continue
            for each in (self.people[actor], self.kinds[kind], self.stretches[stretch]):
                each.add(outcome, seconds, count)
            if rule:
                own = self.rules.setdefault(rule, {"decisions": 0, "fast": 0, "version": version})
                own["decisions"] += count
                own["fast"] += count * quick
                own["version"] = max(own["version"], version)

    def figures(self) -> dict[str, Json]:
        """Nothing here is about one person."""
        kinds, stretches = self.kinds, self.stretches
        everyone = Sum(self.people.values())
        spans = Counter[int]()
        for seconds, count in everyone.seconds.items():
            spans[sum(seconds > most for most in SECONDS)] += count
        return {
            "all": everyone.plain(),
            "kinds": {kind: kinds[kind].plain() for kind in KINDS},
            "seconds": [spans[span] for span in range(len(SECONDS) + 1)],
            "stretches": [stretches[each].plain() for each in range(len(PLACES) + 1)],
            "teams": [
                [team, len(members), Sum(self.people[each] for each in members).plain()]
                for team, members in teams.at_end_of(self.scope, among={*self.people}).items()
            ],
            "rules": self._waved_through(),
            "drills": kinds[DRILL].plain(),
            **_backlog(self.scope),
        }

    def _waved_through(self) -> list[Json]:
        named = [
            {"rule": rule, **own}
            for rule, own in self.rules.items()
            if own["decisions"] >= ENOUGH and own["fast"] >= NEARLY_ALWAYS * own["decisions"]
        ]
        return sorted(named, key=lambda each: (-each["decisions"], each["rule"]))[:MOST_NAMED]


def _stretch() -> Case:
    ends = (When(place__lte=last, then=Value(each)) for each, last in enumerate(PLACES))
    return Case(*ends, default=Value(len(PLACES)))


def _backlog(scope: Scope) -> dict[str, Json]:
    """For each span that has begun: what was waiting at its end, and what expired in it."""
    ends = [part.end for part in scope.slices() if part.start <= datetime.now(UTC)]

    def span(column: str) -> Case:
        earlier = (When(**{f"{column}__lt": end}, then=Value(n)) for n, end in enumerate(ends))
        return Case(*earlier, default=Value(len(ends)))

    rows = Checkpoint.objects.filter(
        Q(closed=None) | Q(closed__gte=scope.start), opened__lt=scope.end
    )
    rows = rows.exclude(groups=",@requester,")  # Those wait for a customer, not for a reviewer.
    # Most are decided in the span in which they opened, and change neither figure.
    spans = rows.annotate(first=span("opened"), last=span("closed")).filter(
        Q(status=CheckpointStatus.EXPIRED) | Q(first__lt=F("last"))
    )
    # A join would read every run, and this only those of the few checkpoints that count.
    drill = Run.objects.filter(id=OuterRef("run_id")).values("drill")
    spans = spans.alias(drill=Subquery(drill)).filter(drill=False)
    if scope.flows:
        stream = Concat(Value(stream_of("")), OuterRef("run_id"))
        within = replace(scope, since=EARLIEST).entries()
        spans = spans.filter(Exists(within.filter(stream=stream, seq=OuterRef("seq"))))
    change, expired = Counter[int](), Counter[int]()
    for first, last, status, count in spans.values_list("first", "last", "status").annotate(
        count=Count("*")
    ):
        change[first] += count
        change[last] -= count
        expired[last] += count if status == CheckpointStatus.EXPIRED else 0
    begun = range(len(ends))
    return {
        "waiting": list(accumulate(change[each] for each in begun)),
        "expired": [expired[each] for each in begun],
    }
