"""Events as JSON Lines, CSV and XLSX. Text stays text, and none is cut."""

import codecs
import csv
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

import orjson
import xlsxwriter
from django.utils.translation import gettext_noop

from audit.exports.rows import Row, Selection
from audit.pages.filters import INCOMPLETE, describe

# With their widths in a sheet.
HEADINGS = {
    "Time (UTC)": 20,
    "What happened": 30,
    "Who": 14,
    "Flow": 16,
    "Tool": 18,
    "Outcome": 12,
    "Evidence for articles": 30,
    "Outermost flow": 16,
    "Type": 20,
    "Stream": 38,
    "Number": 10,
    "Content is": 12,
    "Part": 8,
    "Content": 100,
}
FROM_OUTSIDE = [
    list(HEADINGS).index(name)
    for name in ("Who", "Flow", "Tool", "Outermost flow", "Stream", "Content")
]
# Excel's cell holds 32,767 UTF-16 units, and an emoji takes two.
PART = 16_000
SHEET_ROWS = 1_048_576
# Where lists are separated by semicolons, Excel starts a new cell after one, quoted or not.
FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[\s"\\]*[-=+@])')

Cells = list[datetime | int | str]


def write_jsonl(out: IO[bytes], selection: Selection) -> None:
    for row in selection:
        line = row._asdict()
        line["entry"] = orjson.Fragment(row.entry)
        line["body"] = row.body and orjson.Fragment(row.body)
        out.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))


def _cells(row: Row, content: str) -> Iterator[Cells]:
    """Long content goes on in further rows, which repeat only the event's place."""
    parts = [content[start : start + PART] for start in range(0, len(content), PART)] or [""]
    lead: Cells = [*row[:6], ", ".join(row.articles), row.root, row.type]
    for number, part in enumerate(parts, 1):
        label = f"{number} of {len(parts)}" if len(parts) > 1 else ""
        yield [*lead, row.stream, row.seq, row.state, label, part]
        lead = [""] * len(lead)


def write_csv(out: IO[bytes], selection: Selection) -> None:
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(out))
    writer.writerow(HEADINGS)
    for row in selection:
        content = FORMULA_AFTER_SEMICOLON.sub(r"\\u003b", row.body or "")
        for cells in _cells(row, content):
            cells[0] = cells[0] and f"{cells[0]:%Y-%m-%d %H:%M:%S}"
            for column in FROM_OUTSIDE:
                cells[column] = _as_text(str(cells[column]))
            writer.writerow(cells)


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from taking the cell for a formula, number or date."""
    return cell if not cell or cell[0].isalpha() or cell[0] == "{" else f"'{cell}"


def write_xlsx(out: IO[bytes], selection: Selection) -> None:
    options = {
        "constant_memory": True,
        "tmpdir": str(Path(out.name).parent),  # Scratch files hold content too.
        "use_zip64": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    with xlsxwriter.Workbook(out, options) as book:
        rows = (cells for row in selection for cells in _cells(row, row.body or ""))
        _fill_sheet(book, "Events", rows)
        for number, first in zip(count(2), rows):
            _fill_sheet(book, f"Events {number}", chain([first], rows))
        _about(book, selection)
        selection.progress(gettext_noop("Packing the workbook"), 0, 0)


def _fill_sheet(book: Any, name: str, rows: Iterator[Cells]) -> None:
    sheet = book.add_worksheet(name)
    for column, width in enumerate(HEADINGS.values()):
        sheet.set_column(column, column, width)
    sheet.write_row(0, 0, HEADINGS, book.add_format({"bold": True, "bottom": 1}))
    sheet.freeze_panes(1, 0)
    last = 0
    for last, cells in enumerate(islice(rows, SHEET_ROWS - 1), 1):
        for column, cell in enumerate(cells):
            _write_cell(sheet, last, column, cell)
    sheet.autofilter(0, 0, last, len(HEADINGS) - 1)


def _write_cell(sheet: Any, row: int, column: int, cell: datetime | int | str) -> None:
    if not isinstance(cell, str):
        sheet.write(row, column, cell)
    elif cell:  # `write` would make formulas and links.
        sheet.write_string(row, column, cell)


def _about(book: Any, selection: Selection) -> None:
    facts = {
        "Chosen": describe(selection.parameters),
        "Events": f"{selection.count:,}",
        "Exported": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC",
        "Articles": "Of the EU AI Act. Which event is evidence for which is our reading, and not "
        "legal advice.",
        "Long content": f"Past {PART:,} characters it goes on in the next row: see Part.",
        "Proof": "This workbook proves nothing by itself. The verifiable zip does.",
    }
    if selection.parameters:
        facts["Completeness"] = INCOMPLETE
    sheet = book.add_worksheet("About")
    sheet.set_column(0, 0, 16, book.add_format({"bold": True, "valign": "top"}))
    sheet.set_column(1, 1, 100, book.add_format({"text_wrap": True}))
    for row, fact in enumerate(facts.items()):
        for column, cell in enumerate(fact):
            _write_cell(sheet, row, column, cell)
