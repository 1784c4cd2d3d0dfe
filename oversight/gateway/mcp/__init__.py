"""What the server keeps for `oversight mcp-proxy`: tools' definitions (docs/mcp-proxy.md)."""
