from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from approvals import control
from approvals.control import Control
from approvals.policy.parse import parse
from approvals.policy.rules import MANAGED, ORGANISATION
from audit import commands
from audit.access import operator
from audit.errors import Invalid
from oversight.evals import evaluating, figures, printing, reading
from oversight.evals.cases import flow_named
from oversight.evals.running import Eval, Options, Report


class Command(commands.Command):
    help = "Plays cases against recorded results and fakes. It causes no real effect."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("file", nargs="?", type=Path, help="YAML, JSON Lines or CSV; else regression cases")
        add("--flow", default="", help="the flow, if the file does not name it")
        add("-k", "--trials", type=int, default=1, help="for each case (default: 1)")
        add("--threshold", type=float, default=1.0, help="the lowest pass^k to accept (default: 1)")
        add("--model", default="", help="a model to pay for; else only stand-ins answer")
        add("--cap", type=float, default=1.0, help="the most dollars to spend (default: 1)")
        add("--candidate", default="", help="another version of the flow")
        add("--policy", type=Path, help="a policy in place of the organisation's")
        add("--concurrency", type=int, help="trials at a time (default: 8 with a model, or else 1)")
        add("--real-reads", action="store_true", help="run reads and previews that a case lacks")
        add("--junit", type=Path, help="write JUnit XML to this file")
        add("--encoding", default="", help="of the file, if it is not Unicode")
        add("--no-store", action="store_true", help="leave the result out of the log")

    def handle(self, *args: Any, **given: Any) -> None:
        if not 0 <= given["threshold"] <= 1:
            raise Invalid("The threshold is from 0 to 1, such as 0.95.")
        chosen = ("trials", "model", "candidate", "concurrency", "real_reads")
        options = Options(dollars=Decimal(str(given["cap"])), **{key: given[key] for key in chosen})
        if given["policy"] and given["model"] and not given["file"]:
            raise Invalid(
                "Regression cases hold the data of real runs, so only the live policy can let "
                "them go to a model. Leave out --policy or --model."
            )
        deployed, stored = _deployed(), []
        rules = _rules(deployed, given["policy"])
        _write(given["junit"], b"")  # Before anything is spent, and so no old result stays.
        if given["file"]:
            suite = reading.read(given["file"], given["flow"], given["encoding"])
            with _progress() as progress:
                report = Eval(suite, options, rules).run(progress)
        elif deployed and given["flow"]:
            stored = evaluating.stored_cases(flow_named(given["flow"]).name)
            with _progress() as progress:
                report = evaluating.run_stored(stored, options, rules, progress)
        else:
            raise Invalid("Give a file of cases, or in a deployment --flow for regression cases.")
        self.stdout.write(printing.as_text(report))
        live = rules.policy.version if deployed and not given["policy"] else None
        policy = given["policy"] or ("none given" if live is None else f"live, version {live}")
        self.stdout.write(f"Policy: {policy}.")
        _write(given["junit"], printing.as_junit(report))
        if deployed and not given["no_store"]:
            result_id = evaluating.keep(operator, report, live, stored)
            self.stdout.write(f"Logged: {settings.OVERSIGHT_URL}/evals/{result_id}")
        _require(report, given["threshold"])


def _deployed() -> bool:
    """It sets nothing up: a CI job has no use for a database."""
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return False
    if not MigrationRecorder(connection).applied_migrations():
        return False
    commands.prepare_database()
    return True


def _rules(deployed: bool, policy: Path | None) -> Control:
    rules = control.current() if deployed else Control("", {})
    managed = settings.OVERSIGHT_MANAGED_POLICY
    files = {MANAGED: Path(managed) if managed and not deployed else None, ORGANISATION: policy}
    for layer, path in files.items():
        if path:
            text = reading.text_of(path)
            try:
                parse(text, layer)
            except Invalid as error:
                raise Invalid(f"{path.name}: {error}") from None
            rules = rules.with_layer(layer, text)
    return rules


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line for each tenth in a CI job's output."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Cases", total=None)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if bar.disable and done % max(total // 10, 10) == 0:
                console.print(f"{done:,} of {total:,} cases", highlight=False)

        yield show


def _write(path: Path | None, data: bytes) -> None:
    try:
        if path:
            if path.suffix.lower() != ".xml":
                raise Invalid(f"--junit replaces its file, so {path.name} must end in .xml.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    except OSError as error:
        raise Invalid(f"{path} cannot be written: {error.strerror}.") from None


def _require(report: Report, threshold: float) -> None:
    if report.unplayed:
        raise CommandError(
            f"The spending cap left {len(report.unplayed):,} cases without all their trials. "
            "Raise --cap."
        )
    if (reached := figures.passes(report.cases)[-1].value) < threshold:
        raise CommandError(
            f"pass^{report.trials} is {reached:.4g}, under the threshold of {threshold:g}."
        )
