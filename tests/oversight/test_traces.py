"""Traces, as a collector on loopback receives them."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from approvals import runs
from approvals.models import Bookmark
from audit import sealer
from audit.access import operator
from audit.sending import Undelivered
from oversight import Denied, Effect, agent, flow, tool
from oversight.operating.traces import BOOKMARK, Sender
from tests.support.driving import publish, run, start, work
from tests.support.flows import mailing, payment, repayment, send_mail
from tests.support.ledger import set_switch
from tests.support.servers import wait_for

PERSON = "erika.mustermann@example.org"
MODEL = "claude-sonnet-5-6"
INTERNAL, CLIENT, ERROR = 1, 3, 2


@tool(effect=Effect.READ)
def find_person(address: str) -> str:
    return address


@flow(tools=[find_person])
def finding(address: str) -> str:
    return agent("Find the person.", data=address)


@flow(tools=[send_mail], flows=[finding])
def enquiry(address: str) -> str:
    finding(address)
    try:
        send_mail(address)
    except Denied:
        raise ValueError(address) from None
    return address


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(db):
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/v1/traces"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def send(collector):
    sealer.seal()
    Sender(collector.url).send_traces()


def received(collector):
    """In the order in which they began."""
    requests = map(ExportTraceServiceRequest.FromString, collector.bodies)
    scopes = [scope for r in requests for each in r.resource_spans for scope in each.scope_spans]
    spans = [span for scope in scopes for span in scope.spans]
    return sorted(spans, key=lambda span: (span.start_time_unix_nano, -span.end_time_unix_nano))


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def outline(spans, parent=None):
    below = [span for span in spans if span.parent_span_id == (parent.span_id if parent else b"")]
    for span in below:
        yield span.name
        yield from (f"  {line}" for line in outline(spans, span))
        assert not parent or span.end_time_unix_nano <= parent.end_time_unix_nano


@pytest.mark.once
def test_a_run_is_one_trace_by_the_conventions_and_without_content(collector, claude):
    run(mailing, text="Before the collector was named.")
    send(collector)
    publish(f"rules: [{{deny: send_mail, reason: Not to {PERSON}}}]")
    claude.fail(529, message=PERSON)
    cached = {"cache_read_input_tokens": 700, "cache_creation_input_tokens": 30}
    usage = {"input_tokens": 100, "output_tokens": 20, **cached}
    claude.reply(PERSON, calls=[("find_person", {"address": PERSON})], usage=usage)
    claude.reply(PERSON)
    asked = start(enquiry, address=PERSON)
    work(MODEL)
    send(collector)

    spans = received(collector)
    assert [*outline(spans)] == [
        "invoke_workflow enquiry",
        "  invoke_workflow finding",
        "    invoke_agent finding",
        f"      chat {MODEL}",
        f"      chat {MODEL}",
        "      execute_tool find_person",
        f"      chat {MODEL}",
        "  refused send_mail",
    ]
    assert {span.trace_id.hex() for span in spans} == {asked.id}
    assert PERSON.encode() not in b"".join(collector.bodies)
    errors = [attributes(span)["error.type"] for span in spans if span.status.code == ERROR]
    assert errors == ["failed", "provider"]
    chat, call = spans[4:6]
    assert (chat.kind, call.kind) == (CLIENT, INTERNAL)
    assert attributes(call)["gen_ai.tool.name"] == "find_person"
    assert {k: v for k, v in attributes(chat).items() if not k.startswith("oversight.")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": MODEL,
        "gen_ai.response.model": MODEL,
        "gen_ai.usage.input_tokens": 830,
        "gen_ai.usage.cache_read.input_tokens": 700,
        "gen_ai.usage.cache_write.input_tokens": 30,
        "gen_ai.usage.output_tokens": 20,
    }


def test_waits_for_people_are_spans_and_a_refused_trace_is_sent_again(collector):
    send(collector)
    set_switch("bank", "errs")
    doubtful = run(repayment, message="7 50").approve().approve()
    send(collector)
    assert not collector.bodies  # It has not ended.
    runs.stop(operator, doubtful.id, PERSON)
    collector.status = 401
    with pytest.raises(Undelivered):
        send(collector)
    refused, collector.bodies, collector.status = received(collector), [], 200
    send(collector), send(collector)

    spans = received(collector)
    assert spans == refused
    told = ("oversight.status", "oversight.verdict", "error.type")
    assert [(span.name, *filter(None, map(attributes(span).get, told))) for span in spans] == [
        ("invoke_workflow repayment", "stopped"),
        ("chat read_request",),
        ("execute_tool send_mail", "allow"),
        ("execute_tool order_total", "allow"),
        ("checkpoint plan", "approve"),
        ("checkpoint action", "approve"),
        ("execute_tool pay", "ask", "exception"),
        ("checkpoint in_doubt", "ask"),
    ]


@pytest.mark.once
def test_the_scheduler_sends_them(collector, processes):
    processes.start("scheduler", OVERSIGHT_TRACES_URL=collector.url)
    wait_for(Bookmark.objects.filter(name=BOOKMARK).exists)
    rejected = run(payment, order=7, amount=50).reject()
    assert wait_for(lambda: received(collector))[0].trace_id.hex() == rejected.id
