"""Tools of an MCP server, for use in flows (docs/mcp-tools.md)."""

from oversight.mcp_tools.servers import McpServer

__all__ = ["McpServer"]
