"""The kinds of file that can be exported. Other packages add theirs to `FORMATS`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from audit import language, log
from audit.access import Actor, Role
from audit.errors import Invalid
from audit.events import event
from audit.export import STREAM, export_zip
from audit.exports import files, tables
from audit.exports.rows import Selection
from audit.jobs import Progress
from audit.pages.filters import LogFilter, describe
from audit.reading import READERS
from audit.stored_files.exporting import write_zip
from audit.values import Json

# Returns how many events it wrote, where that applies.
Write = Callable[[IO[bytes], Actor, Json, Progress], int | None]


@dataclass(frozen=True)
class Format:
    label: language.Words
    ending: str
    write: Write
    describe: Callable[[Json], str]  # Words for the parameters, to find an export by.
    settle: Callable[[Json], Json] = dict  # Refuses bad parameters, and gives the ones to keep.
    roles: tuple[Role, ...] = READERS
    logs_itself: bool = False
    translated: bool = False  # In the language and zone of whoever asks. Otherwise English, in UTC.


def _filtered(parameters: Json) -> Json:
    return LogFilter(parameters).parameters()


def _table(label: str, ending: str, write: Callable[[IO[bytes], Selection], None]) -> Format:
    def write_selection(out: IO[bytes], actor: Actor, parameters: Json, progress: Progress) -> int:
        selection = Selection(parameters, progress)
        write(out, selection)
        return selection.count

    return Format(label, ending, write_selection, describe, _filtered)


def _zip(out: IO[bytes], actor: Actor, parameters: Json, progress: Progress) -> int | None:
    if not parameters:
        return export_zip(out, actor, progress=progress).size
    entries = LogFilter(parameters).entries(exporting=True)
    export_zip(out, actor, entries, describe(parameters), progress)
    return None


def _files(out: IO[bytes], actor: Actor, parameters: Json, progress: Progress) -> None:
    write_zip(out, LogFilter(parameters).entries(), progress)


FORMATS = {
    "xlsx": _table("Excel", "xlsx", tables.write_xlsx),
    "csv": _table("CSV", "csv", tables.write_csv),
    "jsonl": _table("JSON Lines", "jsonl", tables.write_jsonl),
    "zip": Format(
        gettext_lazy("Verifiable zip"), "zip", _zip, describe, _filtered, logs_itself=True
    ),
    "files": Format(gettext_lazy("Files"), "zip", _files, describe, _filtered),
}
OF_THE_LOG = tuple(FORMATS)  # These take a `LogFilter`'s parameters.


def labels() -> dict[str, str]:
    return {name: str(FORMATS[name].label) for name in OF_THE_LOG}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise Invalid(
            _("There is no format “%(name)s”. Use %(formats)s.")
            % {"name": name[:40], "formats": ", ".join(OF_THE_LOG)}
        )
    return FORMATS[name]


def write_file(
    path: Path, actor: Actor, format: str, parameters: Json, progress: Progress = lambda *_: None
) -> int | None:
    """The caller holds `exporting()`. The export is logged before any content is read."""
    chosen = format_named(format)
    actor.require(*chosen.roles)
    with files.creating(path) as out:
        if not chosen.logs_itself:
            body = {"format": format, "parameters": parameters}
            log.record(STREAM, event("log.exported", body, actor.id))
        return chosen.write(out, actor, parameters, progress)
