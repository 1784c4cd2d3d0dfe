"""The calls that one client has under way, whatever the transport."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

from oversight_client.mcp_proxy import messages
from oversight_client.mcp_proxy.asking import CANCELLED, GRACE, Call, Request, ServerGate
from oversight_client.mcp_proxy.messages import Malformed, Message, has_id, parts, within
from oversight_client.protocol import Denied, GateError

PROGRESS = "notifications/progress"
_HELD = "Waiting for a reviewer in Oversight."
_REDEFINED = "Not run, because the server changed this tool while the call waited. Call it again."
_EDITED = "These arguments were changed in Oversight before the call ran: "

Tell = Callable[[Message | None], Awaitable[None]]  # None only keeps the connection alive.


class Session:
    def __init__(self, gate: ServerGate) -> None:
        self.gate = gate
        self.held: dict[Any, asyncio.Task[Message]] = {}  # By the request's id, as are the others.
        self.running: dict[Any, Call] = {}
        self._edits: dict[Any, Message] = {}

    def from_client(self, sent: Message | list[Message]) -> None:
        for message in parts(sent):
            id = messages.request_id(message)
            if id in self.held or id in self.running:  # Its reply would pass for the call's.
                raise Malformed("A call with this id is still under way.", sent)
        for id in cancelled_in(sent):
            self._drop(id, "The client cancelled the call. It may have taken effect.")

    def admit(self, message: Message, tell: Tell, request: Request) -> asyncio.Task[Message]:
        """Gives the call to send to the server, or else a reply for the client."""
        self.held[message["id"]] = self.gate.start(self._admit(message, tell, request))
        return self.held[message["id"]]

    async def _admit(self, message: Message, tell: Tell, request: Request) -> Message:
        id, params = message["id"], message["params"]
        call = self.gate.call_of(params)

        async def beat() -> None:
            told = {"progressToken": call.progress_token, "progress": call.beats, "message": _HELD}
            call.beats += 1
            progress = {"jsonrpc": "2.0", "method": PROGRESS, "params": told}
            await tell(None if call.progress_token is None else progress)

        try:
            await self.gate.look_up(params, request)
            defined = self.gate.definitions.get(call.name)
            final = await self.gate.permit(call, beat)
            if defined:
                await self._still_defined(call, defined, params, request)
        except Denied as denial:
            return messages.refusal(id, str(denial))
        except GateError as fault:
            return messages.refusal(id, f"Not run, because Oversight gave no verdict. {fault}")
        finally:
            if self.held.get(id) is asyncio.current_task():
                del self.held[id]
        self.running[id] = call
        if final is None:
            return message
        self._edits[id] = {k: v for k, v in final.items() if call.arguments.get(k) != v}
        return message | {"params": params | {"arguments": final}}

    async def _still_defined(
        self, call: Call, defined: Message, params: Message, request: Request
    ) -> None:
        """A verdict is for the definition that was judged, and a call may be held for long."""
        cause = CANCELLED
        try:
            await self.gate.look_up(params, request)
            if self.gate.definitions.get(call.name) != defined:
                raise Denied(cause := _REDEFINED)
        except BaseException:
            self.gate.start(self.gate.report(call.id, error=cause))
            raise

    def from_server(self, sent: Any) -> list[asyncio.Task[Any]]:
        """May change the message. Returns what Oversight should be told before the client is."""
        return [task for message in parts(sent) if (task := self._follow(message))]

    def _follow(self, message: Message) -> asyncio.Task[Any] | None:
        method, result = message.get("method"), within(message, "result")
        if method == PROGRESS:
            self._continue_progress(within(message, "params"))
        elif method == "notifications/tools/list_changed":
            self.gate.definitions.clear()
        elif method is None and has_id(message) and message["id"] in self.running:
            return self._finish(message, result)
        elif isinstance(result.get("tools"), list):
            return self.gate.learn(result["tools"])
        return None

    def _continue_progress(self, told: Message) -> None:
        """Progress must rise, so the server's goes on from where ours ended."""
        for call in self.running.values():
            if call.progress_token == told.get("progressToken"):
                for key in ("progress", "total"):
                    if isinstance(told.get(key), int | float):
                        told[key] += call.beats

    def _finish(self, reply: Message, result: Message) -> asyncio.Task[Any] | None:
        call, edits = self.running.pop(reply["id"]), self._edits.pop(reply["id"], None)
        if result.get("resultType") == "input_required":
            self.gate.expect_again(call, result.get("requestState"))
            return None
        error = None
        if "error" in reply:
            error = str(within(reply, "error").get("message"))
        elif result.get("isError"):
            error = "\n".join(str(each.get("text", "")) for each in parts(result.get("content")))
        reporting = self.gate.start(self.gate.report(call.id, None if error else result, error))
        if edits and isinstance(result.get("content"), list):
            note = {"type": "text", "text": _EDITED + json.dumps(edits)}
            reply["result"] = result | {"content": [*result["content"], note]}
        return reporting

    def _drop(self, id: Any, cause: str) -> None:
        self._edits.pop(id, None)
        if held := self.held.pop(id, None):
            held.cancel()
        elif call := self.running.pop(id, None):
            self.gate.start(self.gate.report(call.id, error=cause))

    def close(self) -> None:
        for id in [*self.held, *self.running]:
            self._drop(id, "The connection ended before a result. The call may have taken effect.")


def cancelled_in(sent: Any) -> list[Any]:
    notes = [each for each in parts(sent) if each.get("method") == "notifications/cancelled"]
    ids = [within(note, "params").get("requestId") for note in notes]
    return [id for id in ids if type(id) in (str, int)]


async def briefly(tasks: list[asyncio.Task[Any]]) -> None:
    """The client must get its reply even if Oversight cannot be told."""
    if tasks:
        await asyncio.wait(tasks, timeout=GRACE)
