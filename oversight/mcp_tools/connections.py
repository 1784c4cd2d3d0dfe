"""One connection to an MCP server. Only this module needs the `mcp` package."""

import shutil
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, TextContent

from oversight.engine.replay import error_text
from oversight.errors import NotDone

MAX_PAGES = 100
MAX_ERROR = 2_000
Definitions = dict[str, dict[str, Any]]
# What a model is told and what arguments mean. Annotations are hints, on which nothing depends.
_PINNED = {"description", "input_schema", "output_schema"}


class Unreachable(ConnectionError):
    """No call was sent."""


class ServerError(Exception):
    """The server answered with `isError`, perhaps after doing part of the work."""


@asynccontextmanager
async def connect(address: str | Sequence[str], given: Mapping[str, str]) -> AsyncIterator[Client]:
    """`given` holds the headers for a URL, or the environment for a command."""
    if isinstance(address, str):
        async with (
            httpx2.AsyncClient(headers=given, timeout=None, trust_env=False) as http,
            _client(streamable_http_client(address, http_client=http)) as client,
        ):
            yield client
        return
    if not (program := shutil.which(address[0])):
        raise FileNotFoundError(f"There is no program {address[0]}.")
    # The library adds some of our own variables, and has no option to leave them out.
    unset = [
        word for name in DEFAULT_INHERITED_ENV_VARS if name not in given for word in ("-u", name)
    ]
    started = StdioServerParameters(
        command="/usr/bin/env", args=[*unset, program, *address[1:]], env=dict(given)
    )
    # Celery replaces `sys.stderr` with something that a process cannot inherit.
    async with _client(stdio_client(started, errlog=sys.__stderr__ or sys.stderr)) as client:
        yield client


def _client(transport: Any) -> Client:
    # A result that misfits its schema still says that the call happened.
    return Client(transport, cache=None, validate_tool_results=False)


async def _definitions(client: Client) -> Definitions:
    found, cursor = {}, None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            found[tool.name] = tool.model_dump(include=_PINNED, by_alias=True, exclude_none=True)
        if not (cursor := page.next_cursor):
            return found
    raise ValueError(f"The list of tools has more than {MAX_PAGES} pages.")


async def listed(connection: Any, seconds: float) -> Definitions:
    try:
        with anyio.fail_after(seconds):
            async with connection as client:
                return await _definitions(client)
    except Exception as error:
        raise Unreachable(_cause(error)) from None


async def call(
    connection: Any, name: str, pinned: Any, arguments: dict[str, Any], seconds: float
) -> Any:
    sent, result, began = False, None, anyio.current_time()
    try:
        with anyio.fail_after(seconds / 2) as limit:
            async with connection as client:
                if (await _definitions(client)).get(name) == pinned:
                    # The engine gives up first, and so knows that the call may still be running.
                    sent, limit.deadline = True, began + seconds + 1
                    result = await client.call_tool(name, arguments)
    except Exception as error:
        if result is None:  # Otherwise only hanging up failed.
            raise (ConnectionError if sent else Unreachable)(_cause(error)) from None
    if result is None:
        raise NotDone(
            f"The MCP server has changed or removed {name} since it was pinned, so it was not "
            "called. Pin the server again and review the difference."
        )
    return _value(result)


def _value(result: CallToolResult) -> Any:
    text = "\n".join(
        block.text if isinstance(block, TextContent) else f"({block.type} left out)"
        for block in result.content
    )
    if result.is_error:
        raise ServerError(text[:MAX_ERROR] or "The server gave no reason.")
    return text if result.structured_content is None else result.structured_content


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.LocalProtocolError):  # Its message would quote the header.
        return "A header is not valid."
    return error_text(error)[:MAX_ERROR]
