"""The proxy's side of the gate: one server's definitions, and the wait for a verdict."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from oversight_client.gate import AsyncGate
from oversight_client.mcp_proxy.messages import Message, parts, within
from oversight_client.protocol import PASSING, Answer, Denied, GateError, answer_in, new_id

logger = logging.getLogger(__package__)

BEAT = 10  # Seconds between signs of life for a held call.
GRACE = 3  # Seconds that a reply, or the exit, waits for Oversight to be told.
LISTING = 10  # Seconds for the server to list its tools.
MAX_PAGES = 100
MAX_UNFINISHED = 1000
AT_ONCE = 20  # Definitions in one request.
CANCELLED = "It was cancelled before it reached the server."
_DEFINING = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")
_ENVELOPE = "io.modelcontextprotocol/"

T = TypeVar("T")
Request = Callable[[Message], Awaitable[Message]]


@dataclass
class Call:
    id: str
    name: str
    arguments: Message  # As the client proposed them.
    attempt: str = field(default_factory=new_id)
    progress_token: Any = None
    beats: int = 0


class ServerGate(AsyncGate):
    def __init__(self, server: str, agent: str, url: str, token: str, patience: float) -> None:
        super().__init__(agent, f"{server}-{new_id()}", url=url, token=token, patience=patience)
        self.server = server
        self.definitions: dict[str, Message] = {}
        self._unfinished: dict[str, Call] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._used = False

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (fault := task.exception()):
            logger.error("%s", fault)

    def learn(self, listed: Any) -> asyncio.Task[None]:
        """Oversight hears of them now, because a hook asks about a call before the proxy does."""
        found = {
            each["name"]: {key: each[key] for key in _DEFINING if each.get(key) is not None}
            for each in parts(listed)
            if isinstance(each.get("name"), str)
        }
        self.definitions |= found
        return self.start(self._show([self._described(name) for name in found]))

    async def _show(self, tools: list[Message]) -> None:
        for first in range(0, len(tools), AT_ONCE):
            await self._drive(self._post("mcp/tools", 0, tools=tools[first : first + AT_ONCE]))

    def _described(self, name: str) -> Message:
        """Named as Claude Code names it, so that one rule covers hook and proxy."""
        tool = f"mcp__{self.server}__{re.sub('[^A-Za-z0-9_-]', '_', name)}"
        return {"tool": tool, "definition": self.definitions.get(name)}

    async def look_up(self, params: Message, request: Request) -> None:
        """A client need not list tools before it calls one. What is not found stays unknown."""
        meta = {k: v for k, v in within(params, "_meta").items() if k.startswith(_ENVELOPE)}
        asked: Message = {"_meta": meta} if meta else {}
        with suppress(TimeoutError):
            async with asyncio.timeout(LISTING):
                for _ in range(MAX_PAGES):
                    if params["name"] in self.definitions:
                        return
                    listing = {"jsonrpc": "2.0", "id": new_id(), "method": "tools/list"}
                    page = within(await request(listing | {"params": asked}), "result")
                    if not page.get("nextCursor"):
                        return
                    asked = asked | {"cursor": page["nextCursor"]}

    def call_of(self, params: Message) -> Call:
        name, arguments = params["name"], within(params, "arguments")
        meta, state = within(params, "_meta"), params.get("requestState")
        continues = state is not None or "inputResponses" in params
        call = self._unfinished.pop(_round(name, arguments, state), None) if continues else None
        shared = meta.get("claudecode/toolUseId")
        call = call or Call(shared if isinstance(shared, str) else new_id(), name, arguments)
        call.progress_token, call.beats = meta.get("progressToken"), 0
        return call

    def expect_again(self, call: Call, state: Any) -> None:
        """The server wants input first. The client's next request goes on with the same call."""
        self._unfinished[_round(call.name, call.arguments, state)] = call
        if len(self._unfinished) > MAX_UNFINISHED:
            self._abandon(next(iter(self._unfinished)))

    def _abandon(self, key: str) -> None:
        never = "The server asked for input, and the client gave none."
        self.start(self.report(self._unfinished.pop(key).id, error=never))

    async def permit(self, call: Call, beat: Callable[[], Awaitable[None]]) -> Message | None:
        """Returns the arguments if they were changed. Raises `NotAllowed`."""
        self._used = True
        asked = request = self.start(self._ask_about(call))
        try:
            answer = await asyncio.shield(asked)
            async with asyncio.timeout(self.patience):
                while answer.verdict == "pending":
                    request = self.start(self._wait_out(call))
                    while not request.done():
                        await beat()
                        await asyncio.wait([request], timeout=BEAT)
                    answer = request.result()
        except BaseException as fault:
            self.start(self._withdraw(call, asked, request))
            if isinstance(fault, TimeoutError):
                raise Denied(f"Nobody reviewed the call within {self.patience:g} s.") from None
            raise
        if answer.verdict != "allow":
            who = "A reviewer rejected this in" if answer.by_person else "Denied by"
            raise Denied(f"{who} Oversight: {answer.reason}")
        return answer.arguments

    async def _ask_about(self, call: Call) -> Answer:
        asked = {"id": call.id, "arguments": call.arguments, "attempt": call.attempt}
        exchange = self._post(
            "mcp/ask", 0, **asked, **self._described(call.name), patience=self.patience
        )
        return answer_in(await self._drive(exchange))

    async def _wait_out(self, call: Call) -> Answer:
        """A held call outlasts a restart of Oversight."""
        try:
            return await self.wait(call.id, attempt=call.attempt)
        except GateError as fault:
            if fault.status not in PASSING:
                raise
        await asyncio.sleep(1)
        return Answer("pending", False, "", None, None, "")

    async def _withdraw(
        self, call: Call, asked: asyncio.Task[Answer], latest: asyncio.Task[Answer]
    ) -> None:
        await asyncio.wait([asked])  # Or the withdrawal could overtake the question.
        if asked.exception():
            return
        await self.cancel(call.id)
        if (await latest).verdict == "allow":
            await self.report(call.id, error=CANCELLED)

    async def close(self) -> None:
        for key in [*self._unfinished]:
            self._abandon(key)
        with suppress(TimeoutError, GateError):
            async with asyncio.timeout(GRACE):
                while self._tasks:
                    await asyncio.wait(self._tasks)
                if self._used:
                    await self.end()


def _round(name: str, arguments: Message, state: Any) -> str:
    return json.dumps([name, arguments, state], sort_keys=True)
