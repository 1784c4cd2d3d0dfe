"""`oversight mcp-proxy`, which puts an MCP server's tools under the gate (docs/mcp-proxy.md)."""
