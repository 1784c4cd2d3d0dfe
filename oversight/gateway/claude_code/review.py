"""What a reviewer is shown of Claude Code's calls: a file's change as a difference."""

from collections.abc import Iterator, Mapping
from difflib import unified_diff
from typing import NamedTuple

from audit import log
from audit.events import Event
from audit.values import Json

MAX_LINES = 2000  # Matching takes quadratic time. Past this, all is removed and all is added.
LOOK_BACK = 200  # Events.


class FileChange(NamedTuple):
    path: str
    rows: list[str]  # As in a unified difference.
    # `part` or `every` for an edit. A whole file is `compared`, or `whole` with nothing to go by.
    extent: str
    others: dict[str, Json]  # The arguments that the rows do not show.


def file_change(opened: Event) -> FileChange | None:
    tool, others = opened.entry.get("tool"), dict(opened.body["arguments"])
    names = {"Edit": ("old_string", "new_string"), "Write": ("content",)}.get(tool or "", ())
    path, *texts = (others.pop(name, None) for name in ("file_path", *names))
    if not (texts and all(isinstance(each, str) for each in (path, *texts))):
        return None
    if tool == "Edit":
        every = others.pop("replace_all") if isinstance(others.get("replace_all"), bool) else False
        rows = _rows(texts[0], texts[1], MAX_LINES)
        return FileChange(path, rows, "every" if every else "part", others)
    before = _last_seen(opened, path)
    rows = _rows(before or "", texts[0], 3)
    return FileChange(path, rows, "whole" if before is None else "compared", others)


def _rows(before: str, after: str, context: int) -> list[str]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    if all(text.endswith("\n") or not text for text in (before, after)):
        old, new = old[:-1], new[:-1]
    if max(len(old), len(new)) > MAX_LINES:
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    rows = list(unified_diff(old, new, n=context, lineterm=""))[2:]
    # The line numbers of a part would pass for the file's.
    return rows[1:] if context == MAX_LINES or not old else rows


def _last_seen(opened: Event, path: str) -> str | None:
    """From the log, since a hook that read the file would upload what a rule may forbid reading."""
    seq = opened.entry["seq"]
    events = log.read(opened.entry["stream"], max(seq - LOOK_BACK, 1), seq)
    return [None, *_contents(events, path)][-1]


def _contents(events: list[Event], path: str) -> Iterator[str | None]:
    """The file after each call that read or changed it. None where that is not known."""
    steps = {
        event.entry["step"]: event.body["arguments"]
        for event in events
        if event.type == "tool.intent" and event.body.get("arguments", {}).get("file_path") == path
    }
    for event in events:
        if event.type == "tool.result" and event.entry["step"] in steps:
            yield _content(
                event.entry["tool"], steps[event.entry["step"]], event.body.get("result")
            )


def _content(tool: str, arguments: Mapping[str, Json], result: Json) -> str | None:
    match tool, arguments, result:
        case "Write", {"content": str(content)}, _:
            return content
        case "Read", _, {"file": {"content": str(content), "numLines": read, "totalLines": total}}:
            return content if read == total else None
        case "Edit", {"old_string": str(old), "new_string": str(new)}, {"originalFile": str(was)}:
            return was.replace(old, new, -1 if arguments.get("replace_all") else 1)
    return None
