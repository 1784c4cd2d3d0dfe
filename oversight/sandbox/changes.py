"""Compares folders before and after a command, without following a link."""

import difflib
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oversight.sandbox.results import ChangedFile

MAX_ENTRIES = 20_000
MAX_DEPTH = 40
MAX_TEXT_BYTES = 32 * 2**10
MAX_TEXT_LINES = 1_000  # Comparing lines takes quadratic time at worst.
MAX_READ_BYTES = 16 * 2**20
# With the default limit on output, these keep a usual result small enough for the timeline.
MAX_LISTED = 50
MAX_DIFFERENCE_CHARACTERS = 6_000
_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Entry(NamedTuple):
    mode: int
    size: int
    stamp: tuple[int, int]  # The inode and its change time, which a command cannot set back.
    link: str | None
    content: bytes | None


class Snapshot:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.entries: dict[str, Entry] = {}
        self.complete, self._read_bytes = True, 0
        for folder in folders:
            self._enter(str(folder), str(folder), None, 0)

    def _enter(self, path: str, name: str, parent: int | None, depth: int) -> None:
        try:
            folder = os.open(name, _NO_LINK | os.O_DIRECTORY, dir_fd=parent)
            try:
                self._list(path, folder, depth)
            finally:
                os.close(folder)
        except OSError:
            self.complete = False

    def _list(self, path: str, folder: int, depth: int) -> None:
        with os.scandir(folder) as found:
            for each in found:
                if len(self.entries) >= MAX_ENTRIES or depth >= MAX_DEPTH:
                    self.complete = False
                    return
                self.entries[f"{path}/{each.name}"] = entry = self._entry(each, folder)
                if stat.S_ISDIR(entry.mode):
                    self._enter(f"{path}/{each.name}", each.name, folder, depth + 1)

    def _entry(self, found: os.DirEntry[str], folder: int) -> Entry:
        about = found.stat(follow_symlinks=False)
        mode, size = about.st_mode, about.st_size
        if stat.S_ISDIR(mode):  # What changes inside it is listed by itself.
            return Entry(mode, 0, (0, 0), None, None)
        link = os.readlink(found.name, dir_fd=folder) if stat.S_ISLNK(mode) else None
        content = None
        if stat.S_ISREG(mode) and size <= min(MAX_TEXT_BYTES, MAX_READ_BYTES - self._read_bytes):
            self._read_bytes += size
            with (
                suppress(OSError),
                os.fdopen(os.open(found.name, _NO_LINK, dir_fd=folder), "rb") as f,
            ):
                content = f.read(MAX_TEXT_BYTES)
        return Entry(mode, size, (about.st_ino, about.st_ctime_ns), link, content)


def between(before: Snapshot, after: Snapshot) -> tuple[list[ChangedFile], int]:
    """The first changes by path, and the number of further ones."""
    old, new = before.entries, after.entries
    paths = [path for path in old.keys() & new.keys() if _differs(old[path], new[path])]
    # What a cut-off listing lacks may well have been there.
    paths += new.keys() - old.keys() if before.complete else ()
    paths += old.keys() - new.keys() if after.complete else ()
    listed, room = [], MAX_DIFFERENCE_CHARACTERS
    for path in sorted(paths)[:MAX_LISTED]:
        was, now = old.get(path), new.get(path)
        last, difference = now or old[path], _difference(was, now)
        needed = sum(len(line) + 3 for line in difference)
        fits = 0 < needed <= room
        room -= needed * fits
        listed.append(
            ChangedFile(
                path=_readable(path),
                change="changed" if was and now else "added" if now else "removed",
                mode=stat.filemode(last.mode),
                size=last.size,
                link=last.link and _readable(last.link),
                difference=difference if fits else None,
            )
        )
    return listed, len(paths) - len(listed)


def _differs(was: Entry, now: Entry) -> bool:
    if was.content is not None and now.content is not None:
        return (was.mode, was.content) != (now.mode, now.content)
    return was._replace(content=None) != now._replace(content=None)


def _difference(was: Entry | None, now: Entry | None) -> list[str]:
    old, new = _lines(was), _lines(now)
    if old is None or new is None:
        return []
    return [line.removesuffix("\n") for line in difflib.unified_diff(old, new, n=2)][2:]


def _lines(entry: Entry | None) -> list[str] | None:
    """None for anything but a small text file."""
    content = entry.content if entry else b""
    if (
        content is None
        or b"\0" in content
        or len(lines := content.splitlines(True)) > MAX_TEXT_LINES
    ):
        return None
    try:
        return [line.decode() for line in lines]
    except UnicodeDecodeError:
        return None


def _readable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
