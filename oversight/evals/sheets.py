"""Cases in a spreadsheet's CSV: a row for each, under a row of headings."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from audit.errors import Invalid
from oversight.engine.codecs import Codec
from oversight.evals import attachments
from oversight.evals.cases import Case, folded
from oversight.files import File
from oversight.flows import Flow

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 20
UNREAD = ("ignore", "notes", "remarks", "comment", "comments")
LITERAL = re.compile(r"true|false|null|-?(0|[1-9][0-9]{0,40})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_EITHER_WAY = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_ROUNDED = re.compile(r"[0-9]([.,][0-9]+)?E\+(1[1-9]|[2-9][0-9])")  # As it shows a long id.
_NESTED = ("input", "tools", "arguments", "signals", "values", "never")

csv.field_size_limit(2**31 - 1)  # A cell is held only to the limits of a file and of an input.

Key = tuple[str, ...]  # Where a column goes in a case. Empty: nowhere.


def rows(
    name: str, text: str, flow: Flow[..., Any], columns: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    headings, number = _Headings(flow, columns), 0
    try:
        delimiter, above = headings.find(text)
        for number, cells in enumerate(islice(_reader(text, delimiter), above, None), above + 1):
            if number == above + 1:
                keys = headings.keys(cells)
            elif any(map(str.strip, cells)) and [*map(headings.key, cells[: len(keys)])] != keys:
                yield f"row {number}", _case(keys, cells, flow, delimiter)
    except csv.Error as error:
        raise Invalid(f"{name}, row {number + 1}: {error}. Check its quotation marks.") from None
    except Invalid as error:
        raise Invalid(f"{name}, row {number}: {error}" if number else f"{name}: {error}") from None


def _reader(text: str, delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline=None)
    return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=True)


class _Headings:
    def __init__(self, flow: Flow[..., Any], columns: Mapping[str, str]) -> None:
        self.renamed = {folded(heading): meant for heading, meant in columns.items()}
        self.parameters = [*flow.signature.codecs]
        self.known: dict[str, Key] = dict.fromkeys(UNREAD, ())
        for field in Case.model_fields:
            self.known |= {field: (field,), f"expected_{field}": (field,)}
        for parameter in self.parameters:
            self.known |= dict.fromkeys(
                (folded(parameter), f"input.{folded(parameter)}"), ("input", parameter)
            )

    def key(self, heading: str) -> Key | None:
        name = folded(self.renamed.get(folded(heading), heading))
        if re.fullmatch(r"arguments\.\w+\.\w+", name):
            return tuple(name.split("."))
        return self.known.get(name)

    def find(self, text: str) -> tuple[str, int]:
        """The delimiter, and the rows above the headings: the reading that knows the most."""
        best, found = 0, (",", 0)
        for delimiter in DELIMITERS:
            for above, cells in enumerate(islice(_reader(text, delimiter, False), MAX_TITLE_ROWS)):
                if (known := len({*map(self.key, cells)} - {None})) > best:
                    best, found = known, (delimiter, above)
        if not best:
            raise Invalid(f"No row of headings was found. {self._advice()}")
        return found

    def keys(self, cells: list[str]) -> list[Key | None]:
        keys = [*map(self.key, cells)]
        for place, (heading, key) in enumerate(zip(cells, keys, strict=True)):
            if key is None and heading.strip():
                raise Invalid(f"The heading {heading[:100]!r} means nothing. {self._advice()}")
            if key and any(other and _overlap(key, other) for other in keys[:place]):
                raise Invalid(f"The heading {heading!r} repeats an earlier one.")
        return keys

    def _advice(self) -> str:
        usual = ", ".join([*self.parameters, "name", "route", "required", "forbidden", "note"])
        return f"Headings are such as {usual}. A YAML file's `columns` can rename or ignore others."


def _overlap(key: Key, other: Key) -> bool:
    return key[: len(other)] == other[: len(key)]


def _case(
    keys: list[Key | None], cells: list[str], flow: Flow[..., Any], delimiter: str
) -> dict[str, Any]:
    case: dict[str, Any] = {}
    for place, cell in enumerate(map(str.strip, cells)):
        key = keys[place] if place < len(keys) else None
        if cell and key is None:
            raise Invalid(f"{cell[:100]!r} has no heading. Quote a text that holds {delimiter!r}.")
        if cell and key:
            inner = case
            for part in key[:-1]:
                inner = inner.setdefault(part, {})
            inner[key[-1]] = _value(key, cell, flow, delimiter)
    return case


def _value(key: Key, cell: str, flow: Flow[..., Any], delimiter: str) -> Any:
    if _ROUNDED.fullmatch(cell):
        raise Invalid(f"The spreadsheet has rounded {cell}. Format the column as text.")
    is_input = key[0] == "input" and len(key) > 1
    if is_input and _takes_text(flow.signature.codecs[key[1]]):
        return cell
    if is_input and flow.signature.codecs[key[1]].annotation in (File, File | None):
        return {attachments.KEY: cell}
    if cell[0] in "[{" and key[0] in (*_NESTED, "result", "reviews", "then"):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            raise Invalid(f"{'.'.join(key)} begins with {cell[0]}, but is not JSON.") from None
    if not (is_input or key[0] in ("arguments", "result")):
        return cell
    if _EITHER_WAY.fullmatch(cell) and ("," in cell or delimiter != ","):
        raise Invalid(f"{cell} may be thousands or a fraction. Leave out the mark, or add a 0.")
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


def _takes_text(codec: Codec) -> bool:
    try:
        return isinstance(codec.decode("0,5"), str)
    except ValueError:
        return False
