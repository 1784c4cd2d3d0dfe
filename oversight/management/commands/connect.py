import getpass
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from audit import commands
from audit.errors import Invalid
from oversight.gateway.claude_code import connecting, settings_file
from oversight.gateway.claude_code.connecting import TOKEN_FILE

MAX_WAIT = 86_400


class Command(commands.Command):
    help = "Put Claude Code under the policy. Without an option, only print its hook settings."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent", choices=["claude-code"])
        where = parser.add_mutually_exclusive_group()
        where.add_argument("--user", action="store_true", help="Set up your hooks and token.")
        where.add_argument(
            "--managed",
            nargs="?",
            type=Path,
            const=settings_file.MANAGED,
            metavar="FILE",
            help="Set up the hooks of every user of this machine.",
        )
        where.add_argument("--token-only", action="store_true", help="Set up only your token.")
        parser.add_argument("--url", default=settings.OVERSIGHT_URL or "http://127.0.0.1:8000")
        parser.add_argument("--wait", type=int, default=3600, help="Seconds to hold a call.")
        parser.add_argument("--name", help="The agent's user. Default: claude-code-LOGIN.")
        parser.add_argument("--token-stdin", action="store_true", help="Read the token.")
        parser.add_argument(
            "--starter-policy", action="store_true", help="Add it to a policy that exists."
        )

    def handle(self, *args: Any, url: str, wait: int, managed: Path | None, **options: Any) -> None:
        url, own = connecting.checked_url(url), options["user"] or options["token_only"]
        if not 1 <= wait <= MAX_WAIT:
            raise Invalid(f"--wait takes 1 to {MAX_WAIT:,} seconds.")
        if not own and (options["name"] or options["token_stdin"] or options["starter_policy"]):
            raise Invalid("That option needs --user or --token-only.")
        token_file = str(Path(TOKEN_FILE).expanduser()) if own else TOKEN_FILE
        hooks = settings_file.hooks(url, token_file, wait)
        file = settings_file.user_file() if options["user"] else managed
        before = (
            settings_file.read(file) if file else {}
        )  # A bad file is refused before any change.
        if own:
            self._equip(url, options)
        if file:
            self._merge(file, before, hooks, shared=bool(managed))
        if own:
            self._check(url)
        elif managed:
            self.stdout.write("Each user now needs a token: connect claude-code --token-only")
        else:
            self.stdout.write(settings_file.as_text(settings_file.merged({}, hooks)))
            self.stderr.write("Nothing was changed. --user merges this and sets up a token.", str)

    def _equip(self, url: str, options: dict[str, Any]) -> None:
        if options["token_stdin"] or not connecting.is_here(url):
            self._take_token(options)
            return
        commands.prepare_database()
        if connecting.served_from_elsewhere(url):
            self.stdout.write(f"Kept the token. {url} does not use {settings.OVERSIGHT_HOME}.")
            self._take_token(options)
            return
        name = options["name"] or f"claude-code-{getpass.getuser()}"
        did = "Stored a new" if connecting.issue_token(name) else "Kept the"
        self.stdout.write(f"{did} token of the agent {name} in {TOKEN_FILE}.")
        self.stdout.write(
            f"It is for the server whose OVERSIGHT_HOME is {settings.OVERSIGHT_HOME}."
        )
        if connecting.has_policy() and not options["starter_policy"]:
            self.stdout.write("Kept the policy. --starter-policy adds any starter rules it lacks.")
        elif not options["starter_policy"] and (tool := connecting.tool_of_others()):
            self.stdout.write(
                f"Published no policy: the starter rules would also allow calls of {tool}, "
                "which is not Claude Code's. --starter-policy publishes them all the same."
            )
        elif version := connecting.add_starter_policy():
            self.stdout.write(f"Published the starter policy as version {version}.")

    def _take_token(self, options: dict[str, Any]) -> None:
        if options["name"] or options["starter_policy"]:
            raise Invalid("--name and --starter-policy need the server's database and no token.")
        if options["token_stdin"]:
            given = getpass.getpass("Token: ") if sys.stdin.isatty() else sys.stdin.read(200)
            connecting.store_token(given.strip())
            self.stdout.write(f"Stored the token in {TOKEN_FILE}.")
        elif not connecting.stored_token():
            raise Invalid("That server is elsewhere. Give an agent's token with --token-stdin.")

    def _merge(
        self, file: Path, before: dict[str, Any], hooks: dict[str, Any], shared: bool
    ) -> None:
        after = settings_file.merged(before, hooks)
        if after == before:
            self.stdout.write(f"{file} has the hooks already.")
        else:
            backup = settings_file.write(file, after, shared)
            self.stdout.write(f"Added the hooks to {file}. Restart Claude Code.")
            if settings_file.SKILL_SHELL not in before:
                self.stdout.write(
                    f"Set {settings_file.SKILL_SHELL}, since no hook sees a skill's !`commands`."
                )
            if backup:
                self.stdout.write(f"Its earlier content is in {backup}.")
        if after.get("disableAllHooks"):
            raise Invalid(f"Nothing is governed until you remove disableAllHooks from {file}.")
        if not shared and (setting := settings_file.managed_obstacle()):
            raise Invalid(
                f"Nothing is governed: {setting} in {settings_file.MANAGED} switches off a "
                "user's hooks. Its owner can connect with --managed."
            )

    def _check(self, url: str) -> None:
        if fault := connecting.fault_of(url):
            self.stderr.write(f"Claude Code is blocked until Oversight answers. {fault}")
        else:
            self.stdout.write(f"{url} accepts the token.")
