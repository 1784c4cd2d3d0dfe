"""Stands on loopback in front of a streamable HTTP server. Only this module needs `mcp`."""

import asyncio
import re
import socket
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
import uvicorn
from mcp.shared import inbound
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from oversight_client.mcp_proxy import messages
from oversight_client.mcp_proxy.asking import ServerGate
from oversight_client.mcp_proxy.messages import MAX_BYTES, Malformed, Message, within
from oversight_client.mcp_proxy.sessions import Session, briefly, cancelled_in

SESSION, METHOD, NAME, PARAM = "mcp-session-id", "mcp-method", "mcp-name", "mcp-param-"
JSON, EVENTS = "application/json", "text/event-stream"
# The client's credentials are not among them.
_SENT = ("accept", "last-event-id", "mcp-protocol-version", SESSION, METHOD, NAME)
_RETURNED = ("content-type", "allow", "retry-after", "mcp-protocol-version", SESSION)
_LOCAL = re.compile(r"(https?://)?(127\.0\.0\.1|localhost)(:\d+)?")


class Proxy:
    def __init__(self, gate: ServerGate, upstream: str, headers: Mapping[str, str]) -> None:
        self.gate, self.upstream = gate, upstream
        self.sessions: dict[str, Session] = {}  # Those with a call under way.
        self.exchanges: set[Exchange] = set()
        self.client = httpx2.AsyncClient(
            headers=headers,
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None),
            trust_env=False,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        places = [request.headers.get("host", ""), *request.headers.getlist("origin")]
        if not all(map(_LOCAL.fullmatch, places)):  # A web page could otherwise call tools.
            await Response("Only this machine may use the proxy.", 403)(scope, receive, send)
            return
        exchange = Exchange(self, request, send)
        self.exchanges.add(exchange)
        try:
            await exchange.run()
        finally:
            self.exchanges.discard(exchange)
            self._forget(exchange)

    def session(self, id: str) -> Session:
        """Without a session id, each request stands alone."""
        shared = (each.session for each in self.exchanges if id and each.session_id == id)
        return self.sessions.get(id) or next(shared, None) or Session(self.gate)

    def _forget(self, exchange: "Exchange") -> None:
        """In a session, a result may still arrive on a stream that the client resumes."""
        id, session = exchange.session_id, exchange.session
        if not id or exchange.request.method == "DELETE":
            session.close()
        if session.running:
            self.sessions[id] = session
        else:
            self.sessions.pop(id, None)

    def cancel_without_session(self, sent: Any) -> None:
        """Clients choose their ids alone, so an id that two of them hold says nothing."""
        for id in cancelled_in(sent):
            holders = [
                e.session for e in self.exchanges if not e.session_id and id in e.session.held
            ]
            if len(holders) == 1:
                holders[0].from_client(sent)

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with self.client:
            yield
        for session in [*self.sessions.values(), *(each.session for each in self.exchanges)]:
            session.close()
        await self.gate.close()


class Exchange:
    """One request of the client. Its reply becomes an event stream once a call is held."""

    def __init__(self, proxy: Proxy, request: Request, send: Send) -> None:
        self.proxy, self.request, self._send = proxy, request, send
        self.headers = {
            name: value
            for name, value in request.headers.items()
            if (name in _SENT or name.startswith(PARAM)) and value.isascii()
        }
        self.session_id = self.headers.get(SESSION, "")
        self.session: Session = proxy.session(self.session_id)
        self._started = False

    async def run(self) -> None:
        try:
            sent = await self._read() if self.request.method == "POST" else None
        except Malformed as fault:
            await self._reply(400, fault.reply)
        else:
            work = asyncio.create_task(self._answer(sent))
            leaving = asyncio.create_task(self._until_closed())
            try:
                await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
            finally:
                work.cancel()
                leaving.cancel()
            with suppress(asyncio.CancelledError):
                await work
        await self._start(200, {"content-type": EVENTS})  # A cancelled call gets no reply.
        await self._send({"type": "http.response.body"})

    async def _until_closed(self) -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass

    async def _read(self) -> Message | list[Message]:
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                break
        sent = messages.parse(bytes(body))
        said = sent if isinstance(sent, dict) else {}
        mirrored = {METHOD: said.get("method")}
        mirrored |= {NAME: said["params"]["name"]} if messages.is_call(said) else {}
        for name, value in mirrored.items():
            if any(
                inbound.decode_header_value(v) != value for v in self.request.headers.getlist(name)
            ):
                raise Malformed(
                    f"The header {name} differs from the body.", sent, messages.MISMATCH
                )
        self.session.from_client(sent)
        if not self.session_id:
            self.proxy.cancel_without_session(sent)
        return sent

    async def _answer(self, sent: Any) -> None:
        if messages.is_call(sent):
            sent = await self.session.admit(sent, self._tell, self._request)
            if not messages.is_call(sent):
                await self._reply(200, sent)
                return
            self._mirror(sent["params"])
        id = messages.request_id(sent)
        try:
            async with self._upstream(sent, self.headers) as reply:
                await self._relay(reply, id)
        except (httpx2.HTTPError, ValueError) as fault:
            cause = f"The exchange with the MCP server failed: {type(fault).__name__}."
            await self._fail(502, id, cause)

    def _mirror(self, params: Message) -> None:
        """Headers that repeat arguments are made anew from those that were allowed."""
        self.headers = {k: v for k, v in self.headers.items() if not k.startswith(PARAM)}
        schema = self.proxy.gate.definitions.get(params["name"], {}).get("inputSchema")
        if METHOD in self.headers and not inbound.find_invalid_x_mcp_header(schema):
            mirrored = inbound.x_mcp_header_map(schema)
            self.headers |= inbound.mcp_param_headers(mirrored, within(params, "arguments"))

    def _upstream(self, sent: Any, headers: dict[str, str]) -> Any:
        body = None if sent is None else messages.written(sent)
        headers = headers | ({"content-type": JSON} if body else {})
        return self.proxy.client.stream(
            self.request.method, self.proxy.upstream, content=body, headers=headers
        )

    async def _request(self, message: Message) -> Message:
        headers = {k: v for k, v in self.headers.items() if not k.startswith((NAME, PARAM))}
        headers |= {METHOD: message["method"]} if METHOD in headers else {}
        with suppress(httpx2.HTTPError, ValueError):
            async with self._upstream(message, headers) as reply:
                async for _, data in _events(reply):
                    for each in messages.parts(messages.leniently(data)):
                        if each.get("id") == message["id"]:
                            self.session.from_server(each)
                            return each
        return {}

    async def _relay(self, reply: httpx2.Response, id: Any) -> None:
        headers = {name: reply.headers[name] for name in _RETURNED if name in reply.headers}
        if streamed := _is_stream(reply):
            await self._start(reply.status_code, headers)
        async for fields, data in _events(reply):
            sent = messages.leniently(data)
            answers = any(each.get("id") == id for each in messages.parts(sent))
            if not (streamed or answers) and self._started:
                await self._fail(502, id, f"The MCP server answered {reply.status_code}.")
                return
            await briefly(self.session.from_server(sent))
            data = data if sent is None else messages.written(sent)
            if not self._started:
                await self._start(reply.status_code, headers)
                await self._write(data)
            else:
                await self._write(b"".join(fields) + _event(data))
        if not streamed and id in self.session.running:
            cause = f"The MCP server answered {reply.status_code}."
            self.session.from_server(messages.error(id, messages.FAILED, cause))

    async def _fail(self, status: int, id: Any, cause: str) -> None:
        failure = messages.error(id, messages.FAILED, cause)
        await briefly(self.session.from_server(failure))
        if id is not None or not self._started:
            await self._reply(status, failure)

    async def _reply(self, status: int, message: Any) -> None:
        if self._started:
            await self._tell(message)
        else:
            await self._start(status, {"content-type": JSON})
            await self._write(messages.written(message))

    async def _tell(self, message: Message | None) -> None:
        await self._start(200, {"content-type": EVENTS})
        await self._write(_event(messages.written(message)) if message else b": held\n\n")

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        if not self._started:
            self._started = True
            pairs = [(k.encode(), v.encode()) for k, v in headers.items()]
            await self._send({"type": "http.response.start", "status": status, "headers": pairs})

    async def _write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})


def _is_stream(reply: httpx2.Response) -> bool:
    return reply.headers.get("content-type", "").startswith(EVENTS)


def _event(data: bytes) -> bytes:
    return b"".join(b"data: " + line + b"\n" for line in data.splitlines()) + b"\n"


async def _events(reply: httpx2.Response) -> AsyncIterator[tuple[list[bytes], bytes]]:
    """Each event's data, after its other lines, ids and comments too. A plain body is one event."""
    if not _is_stream(reply):
        body = bytearray()
        async for chunk in reply.aiter_bytes():
            _extend(body, chunk)
        yield [], bytes(body)
        return
    line, data, fields = bytearray(), bytearray(), []
    async for chunk in reply.aiter_bytes():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            whole = bytes(line + end).removesuffix(b"\r")
            line.clear()
            if whole.startswith(b"data:"):
                _extend(data, whole[5:].removeprefix(b" ") + b"\n")
            elif whole:
                fields.append(whole + b"\n")
            else:
                yield fields, bytes(data)
                data, fields = bytearray(), []
        _extend(line, rest)


def _extend(buffer: bytearray, more: bytes) -> None:
    buffer += more
    if len(buffer) > MAX_BYTES:
        raise ValueError("The server's message is too large.")


async def serve(gate: ServerGate, upstream: str, headers: Mapping[str, str], port: int) -> int:
    proxy = Proxy(gate, upstream, headers)
    route = Route("/mcp", proxy, methods=["GET", "POST", "DELETE"])
    app = Starlette(routes=[route], lifespan=proxy.lifespan)
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=1)
    with socket.create_server(("127.0.0.1", port)) as listener:
        print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
        await uvicorn.Server(config).serve([listener])
    return 0
