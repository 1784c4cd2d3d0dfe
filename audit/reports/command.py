"""`oversight audit report`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from audit import language
from audit.access import operator
from audit.erasure.lock import exporting
from audit.errors import Invalid
from audit.exports import FORMATS
from audit.exports.formats import write_file
from audit.reports.forms import DEFAULT, PRESETS
from audit.reports.output import FORMAT

SUMMARY = "Write the AI Act report as a PDF."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="F.pdf")
    parser.add_argument("--period", choices=PRESETS, help=f"By default, {DEFAULT}.")
    parser.add_argument("--since", help="The first day, as 2026-03-31, in UTC.")
    parser.add_argument("--until", help="The last day.")
    parser.add_argument("--flow", action="append", help="With those nested in it. Repeatable.")
    parser.add_argument("--language", choices=dict(settings.LANGUAGES), help="By default, en.")


def run(options: dict[str, Any]) -> str:
    if options["period"] and (options["since"] or options["until"]):
        raise Invalid("Give --period or dates, not both.")
    parameters = FORMATS[FORMAT].settle(options)
    with exporting(), language.speaking(options["language"]):
        write_file(options["out"], operator, FORMAT, parameters)
    return f"Wrote {options['out']}. {FORMATS[FORMAT].describe(parameters)}."
