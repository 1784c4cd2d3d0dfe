"""Crash testing on servers of its own. Exits with 1 if the checker finds anything."""

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import django
from django.core.management import call_command

from chaos import checker
from chaos.removals import REMOVALS, WITHOUT
from tests.support.backend import Backend
from tests.support.processes import Processes

# It sees no other process or port, and whatever it started ends with it.
APART = "--dev-bind / / --proc /proc --unshare-pid --unshare-net --unshare-ipc --die-with-parent"
MIB = 2**20


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--backend", choices=["servers", "embedded"], default="servers")
    parser.add_argument("--patience", type=float, default=60, help="Seconds without an effect.")
    parser.add_argument(
        "--without",
        choices=[*REMOVALS, "each"],
        help="Removes a safeguard. Then it exits with 1 if the checker does not notice.",
    )
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if not shutil.which("bwrap"):
        parser.error("it needs Linux and bubblewrap, for a disk of its own to fill")
    return options


def play(options: argparse.Namespace, folder: Path) -> Counter[str]:
    tempfile.tempdir = str(folder / "disk")
    backend = Backend(options.backend)
    tempfile.tempdir = None
    backend.settings |= {"OVERSIGHT_FLOWS": "chaos.flows"}
    if options.without:
        backend.settings |= {"OVERSIGHT_FLOWS": "chaos.flows,chaos.weak", WITHOUT: options.without}
    os.environ.update(backend.settings)
    django.setup()
    logging.disable(logging.WARNING)  # Lost connections are the point.
    call_command("migrate", verbosity=0)

    from chaos.stage import Stage
    from chaos.storm import Storm

    stage = Stage(Processes(backend, folder), folder / "disk")
    try:
        storm = Storm(stage, options.seed, options.patience)
        return storm.run(options.runs, partial(print, file=sys.stderr))
    finally:
        stage.clear()
        backend.remove()


def trial(options: argparse.Namespace, without: str | None) -> bool:
    """Plays one storm apart from the rest of the machine, and judges it from outside."""
    folder, began = Path(tempfile.mkdtemp(prefix="oversight-chaos-")), time.monotonic()
    folder.chmod(0o711)  # PostgreSQL's user must reach the small disk.
    print(f"Seed {options.seed}. Ledgers, the export and each process's output: {folder}")
    size = 200 * MIB + options.runs * MIB // 8
    disk = ["--perms", "1777", "--size", str(size), "--tmpfs", folder / "disk"]
    inner = [sys.executable, "-m", "chaos", *sys.argv[1:], "--inside", folder]
    inner += ["--without", without] if without else []
    if subprocess.run(["bwrap", *APART.split(), *disk, *inner]).returncode:
        sys.exit("The storm did not come to its end, so there is nothing to check.")
    found = report(checker.read(folder))
    if without:
        passed = REMOVALS[without].finding in found
        verdict = f"Without {without}: {'noticed' if passed else 'NOT NOTICED'}"
    else:
        passed, verdict = not found, "FAILED" if found else "Clean"
    print(f"{verdict}, after {time.monotonic() - began:.0f} s.")
    if passed:
        shutil.rmtree(folder)
    return passed


def report(history: checker.History) -> dict[str, list[str]]:
    show(history.counts())
    found = checker.check(history)
    for kind in checker.KINDS:
        texts = found.get(kind, [])
        print(f"{kind}: {len(texts)}", *texts[:3], sep="\n    ")
    return found


def show(counts: Counter[str]) -> None:
    for name, count in sorted(counts.items()):
        print(f"{count:>9,}  {name}")


def main() -> int:
    options = parse()
    sys.stdout.reconfigure(line_buffering=True)
    if options.inside:
        show(play(options, options.inside))
        return 0
    names = REMOVALS if options.without == "each" else [options.without]
    failed = [name for name in names if not trial(options, name)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
