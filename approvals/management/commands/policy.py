from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from approvals import catalog
from approvals.policy.parse import parse
from approvals.policy.rules import ANY_TOOL, ORGANISATION
from approvals.policy.versions import publish
from audit import commands
from audit.access import operator
from audit.errors import Invalid


class Command(commands.Command):
    help = "Publish the organisation's policy."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        load = actions.add_parser("load", help="Publish the policy in a YAML file.")
        load.add_argument("file", type=Path)
        load.add_argument("--reason", default="Loaded from a file.")

    def handle(self, *args: Any, file: Path, reason: str, **options: Any) -> None:
        try:
            text = file.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise Invalid(f"Cannot read {file} as UTF-8 text: {error}") from None
        rules = parse(text, ORGANISATION).rules
        known = {ANY_TOOL, *(name.casefold() for name in catalog.tools)}
        for rule in rules:
            if rule.tool.casefold() not in known:
                self.stderr.write(f"Line {rule.line}: no loaded flow has a tool `{rule.tool}`.")
        commands.prepare_database()
        version = publish(operator, text, reason)
        self.stdout.write(f"Published policy version {version} with {len(rules)} rules.")
