"""`oversight audit export`."""

import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from audit.access import operator
from audit.erasure.lock import exporting
from audit.errors import Invalid
from audit.exports.formats import OF_THE_LOG, write_file
from audit.pages.filters import INCOMPLETE, LogFilter, describe
from audit.pages.periods import PERIODS
from audit.subjects import MAX_NAME, checked_key

SUMMARY = "Write the log, or part of it, to a file."
FILTERS = {
    "since": "The first day, as 2026-03-31, in UTC.",
    "until": "The last day.",
    "article": "An article or paragraph, such as 14 or '14(4)(d)'.",
    "tool": "A tool's name.",
    "outcome": "A verdict or the way a run ended, such as reject or failed.",
    "kind": "A kind of checkpoint.",
    "actor": "A user's name.",
    "stream": "A stream, such as run/ID.",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--format", choices=OF_THE_LOG, help="By default, the file's ending.")
    parser.add_argument("--period", choices=PERIODS)
    parser.add_argument("--flow", action="append", help="Runs in which it took part. Repeatable.")
    parser.add_argument("--type", action="append", help="A type of event. Repeatable.")
    for name, words in FILTERS.items():
        parser.add_argument(f"--{name}", help=words)
    parser.add_argument(
        "--subject-from-stdin",
        action="store_true",
        help="Read a data subject's name from standard input, out of the shell's history.",
    )


def run(options: dict[str, Any]) -> str:
    path: Path = options["out"]
    format = options["format"] or path.suffix[1:].lower()
    if format not in OF_THE_LOG:
        raise Invalid(f"End the file's name in .{', .'.join(OF_THE_LOG)}, or give --format.")
    query = {name: options[name] for name in (*FILTERS, "period", "flow", "type")}
    # An unset shell variable must not widen the export to the whole log.
    for name, value in query.items():
        if value is not None and not "".join(value).strip(", "):
            raise Invalid(f"--{name} is empty.")
    if options["subject_from_stdin"]:
        query["subject"] = checked_key(sys.stdin.readline(2 * MAX_NAME).strip())
    parameters = LogFilter(query).parameters()
    with exporting():
        events = write_file(path, operator, format, parameters)
    told = f"Wrote {path}." if events is None else f"Wrote {path}. Entries: {events}."
    return f"{told}\n{describe(parameters)}.\n{INCOMPLETE}" if parameters else told
