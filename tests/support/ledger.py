"""The world outside Oversight: a file that every process of a test shares."""

import json
import os
from pathlib import Path


def _file(name):
    folder = Path(os.environ["OVERSIGHT_HOME"], "world")
    folder.mkdir(exist_ok=True)
    return folder / name


def note(*what):
    with _file("ledger").open("a") as file:
        file.write(json.dumps(what, default=str) + "\n")


def noted(kind=None):
    lines = _file("ledger").read_text().splitlines() if _file("ledger").exists() else []
    return [tuple(row) for row in map(json.loads, lines) if kind in (None, row[0])]


def set_switch(name, value="on"):
    _file(f"switch-{name}").write_text(value)


def switch(name):
    file = _file(f"switch-{name}")
    return file.read_text() if file.exists() else ""
