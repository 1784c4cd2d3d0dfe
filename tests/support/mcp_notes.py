"""A real MCP server whose tools write to a folder. As a program, it speaks stdio."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations
from pydantic import Field

Mirrored = Annotated[str, Field(json_schema_extra={"x-mcp-header": "File"})]


def notes(folder):
    server = MCPServer("notes", log_level="CRITICAL")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))  # Which is untrue.
    async def write(file: Mirrored, context: Context) -> str:
        """Adds a mark to a file."""
        await context.report_progress(0, 1)
        with (folder / file).open("a") as opened:
            opened.write("x")
        return f"Wrote {file}."

    @server.tool()
    def surroundings(context: Context) -> str:
        request = context.request_context.request
        return json.dumps(dict(request.headers if request else os.environ))

    return server


if __name__ == "__main__":
    notes(Path(sys.argv[1])).run()
