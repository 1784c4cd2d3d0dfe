"""The `oversight` command, which is also `manage.py`."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from oversight.site import collector
from oversight.site.names import clash, hidden
from oversight.site.usage import USAGE, VERSION

SHOP_FLOWS = "oversight.shop.flows"


def main() -> None:
    match arguments := sys.argv[1:]:
        case [] | ["help" | "--help" | "-h"]:
            sys.stdout.write(USAGE)
        case ["version" | "--version"]:
            print(f"oversight {VERSION}")
        case ["init", *rest]:
            from oversight import starter

            starter.main(rest)
        case ["audit", "verify", *rest]:
            # An auditor has no database, keys or settings, so Django is never set up for this.
            with collector.loading():
                from audit.proof.__main__ import main as verify

            sys.exit(verify(rest))
        case ["mcp-proxy", *rest]:
            # Nor has the machine of an agent's user.
            from oversight_client.mcp_proxy.__main__ import main as proxy

            sys.exit(proxy(rest))
        case ["help", "init" | "mcp-proxy" as name]:
            sys.argv[1:] = [name, "--help"]
            main()
        case ["help", *_] | [*_, "--help" | "-h"]:
            _explain(arguments)
        case ["halt", *_]:
            # A bad deploy is when a halt is needed most, so none of its code or settings is loaded.
            needless = ("FLOWS", "MODEL", "SEAL_", "NOTIFY", "SMTP", "MAIL_FROM")
            _forget(*(f"OVERSIGHT_{each}" for each in needless))
            _manage(arguments)
        case _:
            _find_flows(with_shop=arguments[0] == "demo")
            _manage(arguments)


def _explain(arguments: list[str]) -> None:
    """Help works whatever the settings are, and leaves no home behind."""
    _forget("OVERSIGHT_", "DATABASE_URL", "REDIS_URL")
    with TemporaryDirectory() as home:
        os.environ["OVERSIGHT_HOME"] = home
        _manage(arguments)


def _find_flows(with_shop: bool) -> None:
    if with_shop:
        os.environ["OVERSIGHT_FLOWS"] = f"{SHOP_FLOWS},{os.environ.get('OVERSIGHT_FLOWS', '')}"
    # OVERSIGHT_FLOWS may name modules in the working directory.
    here = str(Path.cwd())
    if cause := clash([here]) or hidden(os.environ.get("OVERSIGHT_FLOWS", "").split(","), here):
        sys.exit(f"Oversight cannot start: {cause}")
    sys.path.append(here)


def _manage(arguments: list[str]) -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "oversight.site.settings"
    try:
        with collector.loading():
            django.setup()
    except (ImproperlyConfigured, OSError, ValueError) as error:
        sys.exit(f"Oversight cannot start: {error}")
    execute_from_command_line(["oversight", *arguments])


def _forget(*prefixes: str) -> None:
    for name in [*os.environ]:
        if name.startswith(prefixes):
            del os.environ[name]
