"""Which events a report counts: a period, some flows, and a seal."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from urllib.parse import urlencode

from django.db.models import (
    BooleanField,
    CharField,
    Exists,
    Func,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Value,
)
from django.db.models.functions import Concat, Replace
from django.db.models.lookups import In, IsNull, StartsWith

from audit.models import Entry, EntryQuerySet
from audit.values import Json

DAY = timedelta(days=1)
EXPLANATIONS = "explanations/"  # Streams that belong to the run with the same id.
MAX_SLICES = 16
SLICE_DAYS = (1, 7, 28, 91, 364)


class Field(Func):
    """A field of the entry that has no column, such as `Field("versions.model")`."""

    output_field = CharField()

    def __init__(self, path: str, line: Any = "line") -> None:
        super().__init__(line, path=path, parts=path.replace(".", ","))

    def as_sqlite(self, compiler: Any, connection: Any, **more: Any) -> Any:
        return self.as_sql(
            compiler, connection, template="json_extract(%(expressions)s, '$.%(path)s')"
        )

    def as_postgresql(self, compiler: Any, connection: Any, **more: Any) -> Any:
        template = "(%(expressions)s::json #>> '{%(parts)s}')"
        return self.as_sql(compiler, connection, template=template)


class _TwoDeep(Func):
    """Whether a step lies in a flow within a nested flow. It spares most rows a subquery."""

    template = "(%(expressions)s LIKE '%%%%.%%%%.%%%%')"
    output_field = BooleanField()


def has(field: str, value: str | None = None) -> Q:
    """Cheaper than `Field`, for our own fixed words. An entry's canonical form has no spaces."""
    return Q(line__contains=f'"{field}":' if value is None else f'"{field}":"{value}"')


def in_same_run(type: str) -> EntryQuerySet:
    return Entry.objects.filter(stream=OuterRef("stream")).sifted(type)


def _drill_streams() -> QuerySet[Entry, Any]:
    """A subquery of the runs' streams that are drills, which spares reading each entry's line."""
    planted = Entry.objects.filter(type="drill.planted")
    return planted.values(run=Replace("stream", Value("drill/"), Value("run/")))


@dataclass(frozen=True)
class Scope:
    since: date
    until: date
    flows: tuple[str, ...] = ()  # Empty: every flow.
    sealed: int | None = None  # A seal's size. With it, a count comes out the same for ever.

    @classmethod
    def read(cls, stored: Json) -> "Scope":
        since, until = date.fromisoformat(stored["since"]), date.fromisoformat(stored["until"])
        return cls(since, until, tuple(stored["flow"]), stored.get("sealed"))

    def stored(self) -> dict[str, Json]:
        """As a job's parameters, and as the query of an address."""
        chosen = {"since": str(self.since), "until": str(self.until), "flow": [*self.flows]}
        return chosen if self.sealed is None else chosen | {"sealed": self.sealed}

    def query(self, **more: str) -> str:
        return urlencode(self.stored() | more, doseq=True)

    @property
    def start(self) -> datetime:
        return datetime.combine(self.since, time.min, UTC)

    @property
    def end(self) -> datetime:
        """The first moment after the period."""
        return datetime.combine(self.until + DAY, time.min, UTC)

    def slices(self) -> list["Scope"]:
        days = (self.until - self.since).days + 1
        size = next(size for size in SLICE_DAYS if days <= size * MAX_SLICES)
        firsts = (self.since + DAY * passed for passed in range(0, days, size))
        return [
            replace(self, since=first, until=min(first + DAY * (size - 1), self.until))
            for first in firsts
        ]

    def so_far(self) -> EntryQuerySet:
        """Everything up to the period's end, of any flow."""
        return Entry.objects.filter(self._under_seal(), time__lt=self.end)

    def _under_seal(self) -> Q:
        return Q() if self.sealed is None else Q(leaf__index__lt=self.sealed)

    def entries(self) -> EntryQuerySet:
        found = self.so_far().filter(time__gte=self.start).exclude(stream__in=_drill_streams())
        return found.filter(_within(self.flows, self._under_seal())) if self.flows else found


def _within(flows: tuple[str, ...], under_seal: Q) -> Q:
    """An entry names only its outermost and innermost flow. Step keys tell those between."""
    chosen = In(Field("nested"), flows)
    run = Replace(OuterRef("stream"), Value(EXPLANATIONS), Value("run/"))
    entered = Entry.objects.filter(stream=run).sifted("flow.entered").filter(chosen, under_seal)
    own_step = Concat(Field("step", OuterRef("line")), Value("."))
    around = entered.filter(StartsWith(own_step, Concat(Field("step"), Value("."))))
    return (
        Q(root__in=flows)
        | Q(flow__in=flows)
        | ~(Q(stream__startswith="run/") | Q(stream__startswith=EXPLANATIONS))
        | (Q(type="flow.entered") & Q(chosen))
        # For EXISTS, PostgreSQL would gather the answers in advance, from the whole log.
        | (~has("step") & Q(IsNull(Subquery(entered.values("id")[:1]), False)))
        | (Q(_TwoDeep(Field("step"))) & Q(Exists(around)))
    )
