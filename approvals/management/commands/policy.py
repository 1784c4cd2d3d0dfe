import time
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.db import OperationalError, connection

from approvals import catalog
from approvals.control import Control
from approvals.policy import importing, versions
from approvals.policy.checks import findings
from approvals.policy.losses import losses
from approvals.policy.parse import MAX_CHARACTERS, parse, read
from approvals.policy.rules import ORGANISATION, flow_layer
from approvals.trials import cases, replay
from approvals.trials.report import Summary
from audit import commands
from audit.access import operator
from audit.errors import Invalid, Refused
from audit.jobs import Progress
from audit.models import Entry
from audit.pages.text import replace_hidden


class Command(commands.Command):
    help = "Check, test or publish a policy in a YAML file, or Claude Code's settings.json."
    noted = 0  # Warnings about a settings file.

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        load = actions.add_parser("load", help="Publish it, unless it has errors.")
        check = actions.add_parser("check", help="List its errors and warnings.")
        test = actions.add_parser("test", help="Try it on written cases, or on the log.")
        for action in (load, check, test):
            action.add_argument("file", type=Path)
            action.add_argument("--flow", help="It is this flow's layer, not the organisation's.")
        load.add_argument("--reason", default="Loaded from a file.")
        check.add_argument("--strict", action="store_true", help="Fail on warnings too.")
        test.add_argument("cases", type=Path, nargs="?", help="Calls and their expected verdicts.")
        test.add_argument("--history", action="store_true", help="Replay it over the log.")
        test.add_argument("--days", type=int, help=f"Of history. Default {replay.DEFAULT_DAYS}.")

    def handle(self, *args: Any, action: str, file: Path, flow: str | None, **options: Any) -> None:
        if flow is not None and not flow.isidentifier():
            raise Invalid("--flow takes the name of one flow.")
        self.file, self.text = file, _read(file)
        self.layer = flow_layer(flow) if flow else ORGANISATION
        if importing.is_settings(file.name, self.text):
            if action == "load":
                self._import(options["reason"])
                return
            self._take_settings(bool(options.get("history")))
        getattr(self, f"_{action}")(options)

    def _import(self, reason: str) -> None:
        commands.prepare_database()
        imported, version = importing.load(
            self.text, self.file.name, reason, self.layer, self._before_importing
        )
        self.stdout.write(
            f"Published policy version {version} with {self._rules()}, "
            f"{imported.rules:,} from {self.file.name}."
        )

    def _before_importing(self, imported: importing.Imported) -> None:
        self._report_notes(imported)
        self.text = imported.text
        self._report_losses()

    def _take_settings(self, history: bool) -> None:
        """Only a replay needs the rest of the layer, and with it the database."""
        if history:
            _require_log()
        current = versions.in_force(self.layer) if history else versions.EMPTY
        imported = importing.merged(self.text, self.file.name, current, self.layer)
        self._report_notes(imported)
        self.text, self.noted = imported.text, len(imported.notes)

    def _report_notes(self, imported: importing.Imported) -> None:
        for note in imported.notes:
            self.stderr.write(f"{self.file}: warning: {replace_hidden(note, ascii)}")

    def _load(self, options: dict[str, Any]) -> None:
        commands.prepare_database()
        self._report_findings(database=True)
        self._report_losses()
        version = versions.publish(operator, self.text, options["reason"], self.layer)
        self.stdout.write(f"Published policy version {version} with {self._rules()}.")

    def _check(self, options: dict[str, Any]) -> None:
        warnings = self._report_findings(database=False)
        try:
            warnings += self._report_losses() if _has_log() else 0
        except OperationalError:
            self.stderr.write("The database cannot be used, so the register is not checked.")
        summary = f"{self.file} has {self._rules()}, no errors and {_count(warnings, 'warning')}."
        if warnings and options["strict"]:
            raise Refused(summary)
        self.stdout.write(summary)

    def _test(self, options: dict[str, Any]) -> None:
        history, days = options["history"], options["days"]
        if not (options["cases"] or history):
            raise Invalid("Give a file of cases, --history, or both.")
        if days is not None and not history:
            raise Invalid("--days belongs only with --history.")
        if history:
            _require_log()
        self._report_findings(database=history)
        faults = [
            options["cases"] and self._try_cases(options["cases"]),
            history and self._replay(replay.DEFAULT_DAYS if days is None else days),
        ]
        if any(faults):
            raise Refused(" ".join(filter(None, faults)))

    def _try_cases(self, file: Path) -> str:
        try:
            written = cases.read(_read(file))
        except Invalid as error:
            raise Invalid(f"{file}: {error}") from None
        state, failed = Control("", {}).with_layer(self.layer, self.text), 0
        for case in written:
            if failure := case.failure(state):
                self.stderr.write(f"{file}: Line {case.line}: {case.name}: {failure}")
                failed += 1
        self.stdout.write(f"{len(written) - failed:,} of {_count(len(written), 'case')} passed.")
        return f"{_count(failed, 'case')} failed." if failed else ""

    def _replay(self, days: int) -> str:
        period = replay.last_days(days)
        summary = Summary(replay.replay(self.text, self.layer, *period, self._progress()))
        for line in summary.lines():
            self.stdout.write(line)
        return summary.overruled if summary.rejected else ""

    def _progress(self) -> Progress:
        due = 0.0

        def show(doing: str, done: int, total: int) -> None:
            nonlocal due
            if done == total or time.monotonic() >= due:
                due = time.monotonic() + 1
                self.stderr.write(f"{doing}: {done:,} of {total:,}", style_func=str)

        return show

    def _report_findings(self, database: bool) -> int:
        """Refuses errors, and returns the number of warnings."""
        found = findings(self.text, self.layer, database)
        rules = read(self.text, self.layer).layer.rules if len(self.text) <= MAX_CHARACTERS else ()
        if not (catalog.tools or any(rule.pattern.is_outside for rule in rules)):
            self.stderr.write("No tools are loaded to check rules against. Set OVERSIGHT_FLOWS.")
        for line, severity, message in found:
            self.stderr.write(f"{self.file}: {severity}: Line {line}: {message}")
        if errors := sum(finding.severity == "error" for finding in found):
            raise Invalid(f"{self.file} has {_count(errors, 'error')}.")
        return len(found) + self.noted

    def _report_losses(self) -> int:
        found = losses(self.text, self.layer)
        for loss in found:
            self.stderr.write(f"{self.file}: warning: {replace_hidden(loss.message, ascii)}")
        return len(found)

    def _rules(self) -> str:
        return _count(len(parse(self.text, self.layer).rules), "rule")


def _has_log() -> bool:
    # Connecting would make SQLite's file.
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return False
    return Entry._meta.db_table in connection.introspection.table_names()


def _require_log() -> None:
    """A replay over a database that was just made would pass any policy."""
    if not _has_log():
        raise Invalid("There is no log here. Set OVERSIGHT_HOME or DATABASE_URL as for the server.")
    commands.prepare_database()


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _read(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            return opened.read(MAX_CHARACTERS + 1)  # Enough to be refused as too large.
    except (OSError, UnicodeDecodeError) as error:
        raise Invalid(f"Cannot read {file} as UTF-8 text: {error}") from None
