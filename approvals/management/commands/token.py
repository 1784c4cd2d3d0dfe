from argparse import ArgumentParser
from typing import Any

from approvals.accounts.table import table
from approvals.accounts.tokens import add_token, revoke_token
from approvals.accounts.users import user_named
from approvals.models import Token
from audit import commands
from audit.access import operator


class Command(commands.Command):
    help = "Create, list and revoke API tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="Print a new token for a user.")
        add.add_argument("name")
        add.add_argument("--flow", action="extend", nargs="+", help="reach only these flows")
        actions.add_parser("list", help="List all tokens, without their secrets.")
        revoke = actions.add_parser("revoke", help="Revoke a token by its id in the list.")
        revoke.add_argument("id", type=int)

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        commands.prepare_database()
        if action == "add":
            user = user_named(options["name"])
            self.stdout.write(add_token(operator, user, options["flow"] or ()))
        elif action == "revoke":
            revoke_token(operator, options["id"])
            self.stdout.write(f"Revoked token {options['id']}.")
        else:
            tokens = Token.objects.select_related("user").order_by("id")
            heading = ("ID", "USER", "FLOWS", "CREATED", "STATE")
            self.stdout.write(table([heading, *map(_row, tokens)]))


def _row(token: Token) -> tuple[str, ...]:
    state = "revoked" if token.revoked else "active" if token.user.is_active else "disabled"
    flows, created = ",".join(token.flows) or "*", f"{token.created:%Y-%m-%dT%H:%MZ}"
    return str(token.pk), token.user.username, flows, created, state
