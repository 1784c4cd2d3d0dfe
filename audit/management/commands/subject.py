import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from audit import commands
from audit.access import operator
from audit.erasure import access_request, erasing, requests
from audit.erasure.deferrals import Deferral
from audit.erasure.lock import exporting
from audit.exports.formats import write_file
from audit.subjects import checked_key


class Command(commands.Command):
    help = "Find, export or erase one data subject's content."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        find = actions.add_parser("find", help="List the subject's runs.")
        export = actions.add_parser("export", help="Write a file for an access request.")
        erase = actions.add_parser("erase", help="Show what would go; with --confirm, erase it.")
        for action in (find, export, erase):
            action.add_argument("name", help="Or -, to read it from standard input.")
        export.add_argument("--out", type=Path, required=True, metavar="F.json")
        erase.add_argument("--confirm", action="store_true")
        erase.add_argument("--reference", default="", help="Your number for the request.")

    def handle(self, *args: Any, action: str, name: str, **options: Any) -> None:
        commands.prepare_database()
        name = sys.stdin.readline() if name == "-" else name
        if action == "export":
            parameters = {"key": checked_key(name)}
            with exporting():
                events = write_file(options["out"], operator, access_request.FORMAT, parameters)
            self.stdout.write(f"Wrote {options['out']}. Events: {events}.")
        elif options.get("confirm"):
            self._erase(requests.request(operator, name, options["reference"]))
        else:
            self._show(requests.find(operator, name))
            if action == "erase":
                self.stdout.write("Nothing was erased. Add --confirm to erase this for good.")

    def _show(self, found: requests.Found) -> None:
        for share in found.latest:
            counts = f"{share.going} bodies would go, {share.staying} would stay"
            self.stdout.write(f"{share.started.stream} ({share.started.root}): {counts}.")
            self._explain(share.deferrals)
        self.stdout.write(f"Runs: {found.runs}. Listed: {len(found.latest)}.")

    def _erase(self, erasure_id: str) -> None:
        while erasing.carry_out(erasure_id):
            pass
        for stream, deferrals in requests.waiting(erasure_id).items():
            self.stdout.write(f"{stream} waits.")
            self._explain(deferrals)
        left = requests.standing(erasure_id).left
        state = f"has {left} left, which the scheduler will finish" if left else "is complete"
        self.stdout.write(f"Erasure {erasure_id} {state}.")

    def _explain(self, deferrals: list[Deferral]) -> None:
        for _, reason, until in deferrals:
            self.stdout.write(f"  {reason!r}" + (f" until {until:%Y-%m-%d}" if until else ""))
