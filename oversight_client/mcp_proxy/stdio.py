"""Stands between a client on our standard streams and a server that we start."""

import asyncio
import os
import signal
import sys
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from oversight_client.mcp_proxy import messages
from oversight_client.mcp_proxy.asking import ServerGate
from oversight_client.mcp_proxy.messages import MAX_BYTES, Malformed, Message
from oversight_client.mcp_proxy.sessions import Session, briefly

EXIT = 1  # Seconds for the server to leave, before each firmer request.


class Relay:
    def __init__(self, gate: ServerGate, server: Process) -> None:
        assert server.stdin and server.stdout
        self.gate, self.session, self.over = gate, Session(gate), asyncio.Event()
        self._input, self._output = server.stdin, server.stdout
        self._own: dict[str, asyncio.Future[Message]] = {}

    def read_client(self, loop: asyncio.AbstractEventLoop) -> None:
        """In a thread, since standard input may be a file or a terminal."""
        with suppress(RuntimeError), os.fdopen(0, "rb", closefd=False) as lines:
            while line := lines.readline(MAX_BYTES + 1):
                rest = line
                while rest and not rest.endswith(b"\n"):
                    rest = lines.readline(MAX_BYTES)
                if line.strip():
                    loop.call_soon_threadsafe(self._from_client, line)
            loop.call_soon_threadsafe(self.over.set)

    def _from_client(self, line: bytes) -> None:
        try:
            sent = messages.parse(line)
            self.session.from_client(sent)
        except Malformed as fault:
            self._to_client(messages.written(fault.reply))
            return
        if isinstance(sent, dict) and messages.is_call(sent):
            self.session.admit(sent, self._tell, self._request).add_done_callback(self._admitted)
        else:
            self._to_server(sent)

    def _admitted(self, task: asyncio.Task[Message]) -> None:
        if task.cancelled():
            return
        if not messages.is_call(outcome := task.result()):
            self._to_client(messages.written(outcome))
        elif outcome["id"] in self.session.running:  # Or it has been cancelled this instant.
            self._to_server(outcome)

    async def read_server(self) -> None:
        try:
            while line := await self._output.readline():
                self._from_server(line.rstrip(b"\n"))
        except ValueError:
            print(f"The server sent a message of more than {MAX_BYTES:,} bytes.", file=sys.stderr)
        finally:
            self.over.set()

    def _from_server(self, line: bytes) -> None:
        sent = messages.leniently(line)
        telling = self.session.from_server(sent)
        if isinstance(sent, dict) and (own := self._own.pop(str(sent.get("id")), None)):
            if not own.done():
                own.set_result(sent)
        elif telling:
            self.gate.start(self._later(telling, sent))
        else:
            self._to_client(line if sent is None else messages.written(sent))

    async def _later(self, telling: list[asyncio.Task[Any]], sent: Any) -> None:
        await briefly(telling)
        await self._tell(sent)

    async def _request(self, message: Message) -> Message:
        reply = self._own[message["id"]] = asyncio.Future[Message]()
        self._to_server(message)
        return await reply

    async def _tell(self, message: Message | None) -> None:
        if message is not None:
            self._to_client(messages.written(message))

    def _to_server(self, sent: Any) -> None:
        self._input.write(messages.written(sent) + b"\n")

    def _to_client(self, line: bytes) -> None:
        try:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()
        except OSError:
            self.over.set()


async def serve(gate: ServerGate, command: Sequence[str], environment: Mapping[str, str]) -> int:
    server = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, env=environment, limit=MAX_BYTES
    )
    relay, loop = Relay(gate, server), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, relay.over.set)
    threading.Thread(target=relay.read_client, args=[loop], daemon=True).start()
    reading = asyncio.create_task(relay.read_server())
    await relay.over.wait()
    for held in relay.session.held.values():
        held.cancel()
    await _stop(server)
    await asyncio.wait([reading], timeout=EXIT)
    relay.session.close()
    await gate.close()
    return max(server.returncode or 0, 0)


async def _stop(server: Process) -> None:
    assert server.stdin
    for request in (server.stdin.close, server.terminate, server.kill):
        with suppress(TimeoutError, ProcessLookupError):
            request()
            await asyncio.wait_for(server.wait(), EXIT)
            return
