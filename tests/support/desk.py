"""A real MCP server, which the tests serve over HTTP or start as a program."""

from pathlib import Path
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field


class Contact(BaseModel):
    name: str
    by: Literal["mail", "phone"]


def make_desk(closed):
    server = MCPServer("desk", log_level="CRITICAL")

    @server.tool()
    def find(words: str) -> dict[str, int]:
        """Finds a ticket."""
        if words != "kettle":
            raise ToolError("No such ticket.")
        return {"ticket": 7}

    hints = ToolAnnotations(read_only_hint=True, idempotent_hint=True)

    @server.tool(name="close-ticket", annotations=hints, structured_output=False)
    def close(
        ticket: int, credit: Annotated[float, Field(le=50)] = 0, tell: Contact | None = None
    ) -> str:
        closed.append((ticket, credit, tell and tell.by))
        if ticket == 13:
            raise ToolError("Closed, but the mail bounced.")
        return f"Closed {ticket}."

    @server.tool(structured_output=False)
    def environment() -> str:
        return Path("/proc/self/environ").read_text().replace("\0", " ").strip()

    return server


if __name__ == "__main__":
    make_desk([]).run()
