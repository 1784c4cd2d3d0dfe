from argparse import ArgumentParser
from typing import Any

from approvals.accounts import external, factors, users
from approvals.accounts.table import table
from approvals.models import User
from audit import commands
from audit.access import Role, operator

ACTIONS = {
    "add": "Add a user. A person's generated password is printed.",
    "set": "Replace a user's roles, groups or both.",
    "email": "Set a person's mail address, or remove it.",
    "password": "Generate and print a new password, ending the person's sessions.",
    "reset-factors": "Remove a person's second factors and recovery codes.",
    "link": "Hand a person's account to the single sign-on provider.",
    "disable": "Refuse a user's sign-in, sessions and tokens.",
    "enable": "Undo `disable`.",
}


class Command(commands.Command):
    help = "Add, change and list users."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="List all users.")
        for action, help in ACTIONS.items():
            each = actions.add_parser(action, help=help)
            each.add_argument("name")
            if action == "email":
                each.add_argument("address", nargs="?", default="")
            if action == "link":
                each.add_argument("sub", help="the person's `sub` claim at the provider")
            if action in ("add", "set"):
                each.add_argument(
                    "--role",
                    action="extend",
                    nargs="+",
                    required=action == "add",
                    help=", ".join(Role),
                )
                each.add_argument("--group", action="extend", nargs="*", help="for a reviewer")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        commands.prepare_database()
        if action == "list":
            self.show(*User.objects.order_by("username").prefetch_related("groups"))
        elif action == "add":
            self.add(options["name"], options["role"], options["group"] or [])
        elif action == "password":
            password = users.new_password()
            users.set_password(operator, users.user_named(options["name"]), password)
            self.stdout.write(password)
        elif action == "email":
            user = users.user_named(options["name"])
            users.change_profile(operator, user, email=options["address"])
            self.stdout.write(f"{user.username}: {user.email or 'no mail address'}")
        elif action == "reset-factors":
            factors.reset(operator, users.user_named(options["name"]))
            self.stdout.write(f"{options['name']} has no second factor now.")
        elif action == "link":
            external.link(operator, users.user_named(options["name"]), options["sub"])
            self.stdout.write(f"{options['name']} now signs in through single sign-on only.")
        else:
            user = users.user_named(options["name"])
            roles, groups = options.get("role"), options.get("group")
            active = {"disable": False, "enable": True}.get(action)
            self.show(users.change_user(operator, user, roles, groups, active))

    def add(self, name: str, roles: list[str], groups: list[str]) -> None:
        if Role.AGENT in roles:
            users.add_user(operator, name, roles, groups)
            self.stdout.write(f"Added {name}. Give it a token with `oversight token add {name}`.")
        else:
            password = users.new_password()
            users.add_user(operator, name, roles, groups, password)
            self.stdout.write(f"Added {name}. Password, shown only now: {password}")

    def show(self, *shown: User) -> None:
        rows = [("NAME", "ROLES", "GROUPS", "STATE", "PSEUDONYM")]
        for user in shown:
            held = users.standing(user)
            roles, groups = ",".join(held["roles"]), ",".join(held["groups"]) or "-"
            state = "active" if user.is_active else "disabled"
            rows.append((user.username, roles, groups, state, user.pseudonym))
        self.stdout.write(table(rows))
