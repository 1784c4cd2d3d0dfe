"""An MCP server as a flow's author declares it. Loading a flow reads a file and starts nothing."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from approvals.words import Effect
from oversight.errors import DefinitionError, NotDone
from oversight.mcp_tools.signatures import SchemaSignature
from oversight.tools import Tool, tool

PIN_SECONDS = 60
# A function is called when a connection is made, so that only workers need the secret.
Given = Mapping[str, str] | Callable[[], Mapping[str, str]]


class McpServer:
    def __init__(
        self,
        name: str,
        *,
        pinned: str | Path,
        command: Sequence[str] = (),
        env: Given | None = None,
        url: str = "",
        headers: Given | None = None,
    ) -> None:
        stdio = command and not isinstance(command, str) and not (url or headers)
        http = url.startswith(("http://", "https://")) and not (command or env)
        if not (stdio or http):
            raise DefinitionError(
                f"The MCP server {name} needs either command= as a list, with env=, "
                "or an http(s) url=, with headers=."
            )
        self.name, self.pinned = name, Path(pinned)
        self._address, self._given = url or command, env or headers or {}

    def tool(
        self,
        remote: str,
        *,
        name: str = "",
        effect: Effect = Effect.IRREVERSIBLE,
        timeout: float = 60,
        **options: Any,
    ) -> Tool[..., Any]:
        """One of the pinned tools. `options` are those of `@tool`."""
        pinned = self._read()
        if remote not in pinned:
            raise DefinitionError(
                f"{self.pinned} has no tool {remote!r}. It has: {', '.join(pinned) or 'none'}. "
                "To pin the server's tools, run: python -m oversight.mcp_tools MODULE:NAME"
            )
        name = name or re.sub(r"\W", "_", f"{self.name}_{remote}")
        definition = pinned[remote]
        signature = SchemaSignature(name, definition["inputSchema"])

        def call(**arguments: Any) -> Any:
            reads = effect == Effect.READ
            return self._call(remote, definition, signature.sent(arguments), timeout, reads)

        call.__name__, call.__qualname__ = name, f"{self.name}.{remote}"
        call.__doc__ = definition.get("description")
        call.declared_signature = signature  # type: ignore[attr-defined]
        return tool(effect=effect, timeout=timeout, **options)(call)

    def pin(self) -> list[str]:
        """Saves the server's current definitions, and returns a line for each that differs."""
        before, connections = self._read(), _connections()
        try:
            now = asyncio.run(connections.listed(self._connection(), PIN_SECONDS))
        except connections.Unreachable as error:
            raise ConnectionError(
                f"The MCP server {self.name} cannot be reached. {error}"
            ) from None
        self.pinned.write_text(json.dumps(now, indent=2) + "\n")
        return [
            f"{'removed' if name not in now else 'changed' if name in before else 'added'} {name!r}"
            for name in sorted({*before, *now})
            if before.get(name) != now.get(name)
        ]

    def _call(
        self, remote: str, definition: Any, arguments: dict[str, Any], seconds: float, reads: bool
    ) -> Any:
        try:
            connections, connection = _connections(), self._connection()
        except Exception as error:
            raise NotDone(f"The MCP server {self.name} is not set up. {error!r}") from None
        try:
            return asyncio.run(connections.call(connection, remote, definition, arguments, seconds))
        except connections.Unreachable as error:
            failure = ConnectionError if reads else NotDone  # A read is worth another attempt.
            raise failure(f"The MCP server {self.name} cannot be reached. {error}") from None
        except connections.ServerError as error:
            if reads:
                raise NotDone(str(error)) from None
            raise

    def _connection(self) -> Any:
        given = self._given() if callable(self._given) else self._given
        return _connections().connect(self._address, given)

    def _read(self) -> dict[str, Any]:
        try:
            pinned = json.loads(self.pinned.read_bytes()) if self.pinned.exists() else {}
            return {
                name: {**each, "inputSchema": each["inputSchema"]} for name, each in pinned.items()
            }
        except (ValueError, AttributeError, TypeError, KeyError) as error:
            raise DefinitionError(f"{self.pinned} does not hold pinned tools: {error}") from None


def _connections() -> Any:
    try:
        from oversight.mcp_tools import connections
    except ImportError as error:
        raise ImportError(f"MCP tools need the extra oversight[mcp]: {error}") from None
    return connections
