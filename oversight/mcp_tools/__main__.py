"""`python -m oversight.mcp_tools MODULE:NAME` pins a server's definitions."""

import argparse
import pkgutil
import sys

from oversight.mcp_tools import McpServer


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m oversight.mcp_tools", description="Pin the tools of an MCP server."
    )
    parser.add_argument("server", metavar="MODULE:NAME", help="Where the McpServer is declared.")
    place = parser.parse_args(arguments).server
    try:
        server = pkgutil.resolve_name(place)
        if not isinstance(server, McpServer):
            sys.exit(f"{place} is not an McpServer.")
        changes = server.pin()
    except (ImportError, AttributeError, ValueError, OSError) as error:
        sys.exit(str(error))
    print("\n".join(changes) or "Nothing changed.")


if __name__ == "__main__":
    main()
