"""Claude Code under the gate, through its hooks (docs/claude-code.md)."""

AGENT = "claude_code"
