"""The command line of `oversight mcp-proxy`. It needs no database and no settings."""

import argparse
import asyncio
import logging
import os
import re
import sys
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from oversight_client.mcp_proxy import stdio
from oversight_client.mcp_proxy.asking import ServerGate
from oversight_client.protocol import GateError

MAX_WAIT = 86_400


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="oversight mcp-proxy", description="Put an MCP server's tools under Oversight's gate."
    )
    add = parser.add_argument
    add("--name", required=True, help="The server's name in rules: mcp__NAME__tool.")
    add("--url", default=os.environ.get("OVERSIGHT_URL"), help="Default: OVERSIGHT_URL.")
    add("--token-file", type=Path, metavar="FILE", help="Default: the token in OVERSIGHT_TOKEN.")
    add("--agent", default="mcp", help="The name under which its runs appear. Default: mcp.")
    add("--wait", type=int, default=3600, metavar="SECONDS", help="How long to hold a call.")
    add("--upstream", metavar="URL", help="A streamable HTTP server, instead of a command.")
    add("--port", type=int, default=8100, help="Where to listen, with --upstream. Default: 8100.")
    add(
        "--header",
        action="append",
        default=[],
        metavar="NAME=VARIABLE",
        help="Send the upstream this header, with the value of that environment variable.",
    )
    add("command", nargs="*", metavar="-- COMMAND", help="Starts a stdio server.")
    return parser


def _serving(options: argparse.Namespace) -> Coroutine[Any, Any, int]:
    # With two underscores in a server's name, a rule could not tell server from tool.
    if not re.fullmatch("[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", options.name) or options.name[64:]:
        raise ValueError("--name takes up to 64 letters, digits, - and single inner _.")
    if not 1 <= options.wait <= MAX_WAIT:
        raise ValueError(f"--wait takes 1 to {MAX_WAIT:,} seconds.")
    if bool(options.command) == bool(options.upstream) or (options.command and options.header):
        raise ValueError("Give either -- COMMAND, or --upstream URL with any --header.")
    file, variable = options.token_file, os.environ.get("OVERSIGHT_TOKEN", "")
    token = (file.expanduser().read_text() if file else variable).strip()
    if not (options.url and token):
        raise ValueError("Give --url and --token-file, or set OVERSIGHT_URL and OVERSIGHT_TOKEN.")
    gate = ServerGate(options.name, options.agent, options.url, token, options.wait)
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("OVERSIGHT_") and token not in value
    }
    if options.command:
        return stdio.serve(gate, options.command, environment)
    if not options.upstream.startswith(("http://", "https://")) or not 0 <= options.port < 2**16:
        raise ValueError("--upstream takes an http(s) URL, and --port 0 to 65535.")
    headers = dict(_header(given, environment) for given in options.header)
    try:
        from oversight_client.mcp_proxy import http
    except ImportError as error:
        raise ValueError(f"--upstream needs the extra oversight[mcp]: {error}") from None
    return http.serve(gate, options.upstream, headers, options.port)


def _header(given: str, environment: dict[str, str]) -> tuple[str, str]:
    name, _, variable = given.partition("=")
    value = environment.get(variable, "").strip()
    if not (re.fullmatch("[A-Za-z0-9_-]+", name) and re.fullmatch("[ -~]+", value)):
        raise ValueError(
            "--header takes NAME=VARIABLE. The variable holds one line of ASCII, "
            "and is not one of Oversight's own."
        )
    return name, value


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    logging.basicConfig(format="oversight mcp-proxy: %(message)s")
    try:
        with suppress(KeyboardInterrupt):
            return asyncio.run(_serving(options))
    except (ValueError, OSError, GateError) as error:
        print(f"oversight mcp-proxy: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
