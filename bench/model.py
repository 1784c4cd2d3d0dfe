"""The Claude API on loopback, answering in a second: `python -m bench.model`. Prints its port.

The tests' mock takes a thread and a connection for each request, which would be what is measured.
"""

import asyncio
import json
import re
from contextlib import suppress

from bench.work import payload
from tests.support import claude

SECONDS = 1
SLOW = "slow"  # A request with this as its data is never answered.
HEAD = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n"
STOP = {"stop_reason": "end_turn", "stop_sequence": None}


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            [length] = re.findall(rb"(?i)content-length: *(\d+)", head)
            request = json.loads(await reader.readexactly(int(length)))
            [data] = re.findall(r'"(\w+)"', request["messages"][0]["content"])
            await (asyncio.Event().wait() if data == SLOW else asyncio.sleep(SECONDS))
            said = [{"type": "text", "text": json.dumps({"value": payload(data)})}]
            events = claude._events(request["model"], said, STOP, claude.USAGE)
            body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
            writer.write((HEAD.format(len(body)) + body).encode())


async def serve() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", backlog=1000)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
