"""The `oversight` command, which is also `manage.py`."""

import os
import sys
from pathlib import Path

SHOP_FLOWS = "oversight.shop.flows"


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:2] == ["audit", "verify"]:
        # An auditor has no database, keys or settings, so Django is never set up for this.
        from audit.proof.__main__ import main as verify

        sys.exit(verify(arguments[2:]))
    if arguments[:1] == ["mcp-proxy"]:
        # Nor has the machine of an agent's user.
        from oversight_client.mcp_proxy.__main__ import main as proxy

        sys.exit(proxy(arguments[1:]))

    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "oversight.site.settings"
    if arguments[:1] == ["demo"]:
        os.environ["OVERSIGHT_FLOWS"] = f"{SHOP_FLOWS},{os.environ.get('OVERSIGHT_FLOWS', '')}"
    # OVERSIGHT_FLOWS may name modules in the working directory.
    sys.path.append(str(Path.cwd()))
    if arguments[:1] == ["halt"]:
        _load_no_flows()
    try:
        django.setup()
    except (ImproperlyConfigured, OSError, ValueError) as error:
        sys.exit(f"Oversight cannot start: {error}")
    execute_from_command_line(["oversight", *arguments])


def _load_no_flows() -> None:
    """A bad deploy is when a halt is needed most, so none of its code or settings is loaded."""
    needless = ("FLOWS", "MODEL", "SEAL_", "NOTIFY", "SMTP", "MAIL_FROM")
    for name in [*os.environ]:
        if name.startswith(tuple(f"OVERSIGHT_{each}" for each in needless)):
            del os.environ[name]
