"""A stand-in for the Claude API's POST /v1/messages, on loopback, for the real SDK to call."""

import json
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "dummy-key-for-the-mock"
USAGE = {"input_tokens": 100, "output_tokens": 20}
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class MockClaude:
    """Answers from a queue, in order. With nothing queued it answers 400, which is not retried.

    The nth request gets the request id `req_n`, counting from 1.
    """

    path = "/v1/messages"

    def __init__(self):
        self.requests = []
        self.headers = []
        self._queue = deque()
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.environment = self._environment(f"http://127.0.0.1:{self._server.server_port}")
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _environment(self, url):
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}

    def reply(
        self, content, stop_reason=None, *, calls=(), thinking=None, usage=USAGE, details=None
    ):
        """`content` is text, a value to send as JSON, or None for a reply with no text block.

        `calls` are pairs of a name and arguments. The mth of request n has the id `toolu_req_n_m`.
        """
        text = content if isinstance(content, str | None) else json.dumps(content)
        blocks = [] if text is None else [{"type": "text", "text": text}]
        if thinking is not None:
            blocks.insert(0, {"type": "thinking", "thinking": thinking, "signature": "c2lnbmVk"})
        stop_reason = stop_reason or ("tool_use" if calls else "end_turn")
        stop = {"stop_reason": stop_reason, "stop_sequence": None, "stop_details": details}

        def respond(to):
            uses = [
                {"type": "tool_use", "id": f"toolu_{to.request_id}_{m}", "name": name, "input": of}
                for m, (name, of) in enumerate(calls, 1)
            ]
            to.stream(_events(to.body["model"], blocks + uses, stop, usage))

        self._queue.append(respond)

    def fail(self, status, retry_after=None, *, message="The mock was told to fail."):
        headers = {} if retry_after is None else {"retry-after": str(retry_after)}
        body = json.dumps(_error(status, message))
        self._queue.append(lambda to: to.send(status, "application/json", body, headers))

    def break_off(self, status=None):
        """Starts a reply, then sends the error event of `status`, or just stops."""
        last = [_error(status, "The mock broke off.")] if status else []
        self._queue.append(lambda to: to.stream([_start(to.body["model"], USAGE), *last]))

    def stall(self):
        """Never answers."""
        self._queue.append(lambda to: self._closing.wait())

    def drip(self):
        """Starts a reply, then only keeps the connection alive."""

        def events(model):
            yield _start(model, USAGE)
            while not self._closing.wait(0.02):
                yield {"type": "ping"}

        self._queue.append(lambda to: to.stream(events(to.body["model"])))

    def page(self, html):
        """Answers 200 with a web page, as a wrong address might."""
        self._queue.append(lambda to: to.send(200, "text/html", html))

    def forget(self):
        for kept in (self.requests, self.headers, self._queue):
            kept.clear()

    def _take(self, body, headers):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            if not self._queue:
                self.fail(400, message="The mock has no reply queued.")
            return f"req_{len(self.requests)}", self._queue.popleft()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path != self.server.mock.path:
            self.send_error(404)
            return
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.request_id, respond = self.server.mock._take(self.body, self.headers)
        with suppress(ConnectionError):  # The caller may have given up, or been killed.
            respond(self)

    def send(self, status, content_type, text, headers=None):
        self.send_response(status)
        always = {"content-type": content_type, "request-id": self.request_id}
        for name, value in (always | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def stream(self, events):
        self.send(200, "text/event-stream", "")
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def _error(status, message):
    kind = ERROR_TYPES.get(status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _start(model, usage):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    empty = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    return {"type": "message_start", "message": message | empty}


def _in_pieces(block):
    if block["type"] == "tool_use":
        text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        pieces = [{"type": "input_json_delta", "partial_json": p} for p in (text[:5], text[5:])]
        return block | {"input": {}}, pieces
    parts = {name: value for name, value in block.items() if name != "type"}
    pieces = [{"type": f"{name}_delta", name: value} for name, value in parts.items()]
    return block | dict.fromkeys(parts, ""), pieces


def _events(model, blocks, stop, usage):
    yield _start(model, usage)
    for index, block in enumerate(blocks):
        empty, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": stop,
        "usage": {"output_tokens": usage["output_tokens"]},
    }
    yield {"type": "message_stop"}
