"""Sends each ended run to an OpenTelemetry collector. It follows the sealed log, so no run waits.

Only the scheduler imports this, and only if traces are wanted, as it needs the extra `traces`.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby

from django.db import close_old_connections
from django.db.models import Case, When
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator

from approvals.following import Follower
from approvals.models import Bookmark
from audit import sealer
from audit.events import Event
from audit.models import Entry, EntryQuerySet
from audit.sending import Undelivered
from oversight.monitoring.facts import ENDINGS
from oversight.operating.spans import BODIES_READ, Span, span_of

BOOKMARK = "traces"
REQUEST_SPANS = 512
_EPOCH = datetime.fromtimestamp(0, UTC)


class _Ids(IdGenerator):
    """A trace has its run's id, and a span that is sent again has the id that it had before."""

    run, spans = 0, 0

    def begin(self, stream: str) -> None:
        self.run, self.spans = int(stream.removeprefix("run/"), 16), 0

    def generate_trace_id(self) -> int:
        return self.run

    def generate_span_id(self) -> int:
        self.spans += 1
        return (self.run + self.spans) % (2**64 - 1) + 1


class Sender(SpanProcessor):
    """The SDK's own processors drop what a collector does not take. This tries again."""

    def __init__(self, url: str) -> None:
        self._exporter, self._ids = OTLPSpanExporter(url), _Ids()
        self._ended: list[ReadableSpan] = []
        service = Resource.create({"service.name": "oversight"})
        provider = TracerProvider(resource=service, id_generator=self._ids, shutdown_on_exit=False)
        provider.add_span_processor(self)
        self._tracer = provider.get_tracer("oversight")

    def send_traces(self) -> None:
        # A collector has no use for the years before it was named.
        [(size,)] = sealer.query(sealer.TREE_SIZE)
        Bookmark.objects.get_or_create(name=BOOKMARK, defaults={"position": size})
        Follower(BOOKMARK, ENDINGS, self._send).follow(batches=1)  # A failure repeats them all.

    def on_end(self, span: ReadableSpan) -> None:
        self._ended.append(span)

    def _send(self, endings: EntryQuerySet) -> Callable[[], None]:
        self._ended = []
        for events in _runs(endings):
            self._ids.begin(events[0].entry["stream"])
            self._record(span_of(events), Context())
        close_old_connections()  # The other duties need it while a collector is slow.
        for start in range(0, len(self._ended), REQUEST_SPANS):
            sent = self._exporter.export(self._ended[start : start + REQUEST_SPANS])
            if sent is not SpanExportResult.SUCCESS:
                raise Undelivered("The collector did not take the spans.")
        return lambda: None

    def _record(self, span: Span, parent: Context) -> None:
        kind = trace.SpanKind.CLIENT if span.remote else trace.SpanKind.INTERNAL
        made = self._tracer.start_span(
            span.name, parent, kind, span.attributes, start_time=_nanoseconds(span.start)
        )
        if span.failed:
            made.set_status(trace.StatusCode.ERROR)
        for child in span.children:
            self._record(child, trace.set_span_in_context(made, parent))
        made.end(_nanoseconds(span.end))


def _runs(endings: EntryQuerySet) -> Iterator[list[Event]]:
    ends = dict(endings.values_list("stream", "seq"))
    entries = Entry.objects.filter(stream__in=ends).with_bodies().order_by("stream", "seq")
    rows = entries.values_list("line", Case(When(type__in=BODIES_READ, then="body")))
    parsed = (Event.parse(*row) for row in rows.iterator(100))
    for stream, own in groupby(parsed, lambda event: event.entry["stream"]):
        events = [event for event in own if event.entry["seq"] <= ends[stream]]
        if "drill" not in events[0].entry:
            yield events


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000
