"""Paths, normalised by their text alone, and patterns for them in the manner of gitignore."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from approvals.policy.patterns.wildcards import HOLE, Fit, matches, overlap

MAX_CHARACTERS = 4096
MAX_DEPTH = 100
ANY_DEPTH = "**"
_SPECIAL = re.compile(r"[*?]|\[[^\]]*\]")

Path = tuple[str, ...]  # From the root. A `HOLE` in a name is a glob.


def normal(text: str, cwd: Path | None = None, home: Path | None = None) -> Path | None:
    """None if it cannot be told where the path leads."""
    if re.match(r"[A-Za-z]:[\\/]", text):
        text = f"/{text[0].lower()}{text[2:]}".replace("\\", "/")
    names = unicodedata.normalize("NFC", text).split("/")
    start = () if text.startswith("/") else cwd
    if text.startswith("~"):
        start = home if names.pop(0) == "~" else None
    if start is None or len(text) > MAX_CHARACTERS:
        return None
    path = [*start]
    for name in names:
        if name == "..":
            del path[-1:]
        elif name.startswith(f".{HOLE}") and matches(name.split(HOLE), ".."):
            return None  # In some shells `.*` finds the folder above.
        elif name not in ("", "."):
            path.append(name)
    # The links in /proc lead anywhere.
    linked = path[:1] == ["proc"] and {"root", "cwd", "fd"} & {*path}
    return None if linked or len(path) > MAX_DEPTH else tuple(path)


def folded(path: Path) -> Path:
    return tuple(name.casefold() for name in path)


class Place(NamedTuple):
    """Where an agent works."""

    cwd: Path | None
    home: Path | None
    project: Path | None

    @classmethod
    def of(cls, context: Mapping[str, str] | None) -> "Place":
        cwd, home, project = (normal((context or {}).get(name) or "") for name in cls._fields)
        return cls(cwd, home, cwd if project is None else project)

    def in_project(self, path: Path | None) -> bool:
        root = self.project
        return path is not None and root is not None and path[: len(root)] == root


class PathPattern:
    def __init__(self, text: str) -> None:
        self.anchor = next((each for each in ("//", "~/", "/") if text.startswith(each)), "")
        rest = unicodedata.normalize("NFC", text.removeprefix(self.anchor))
        rest = re.sub(r"\\(.)", lambda m: f"[{m[1]}]" if m[1] in "*?[" else m[1], rest)
        names = [name for name in rest.split("/") if name not in ("", ".")]
        self.needle = max(_SPECIAL.split("*".join(names)), key=len).casefold()
        loose = not self.anchor and len(names) == 1
        # A folder stands for all that is in it.
        self._allowing = (*[ANY_DEPTH] * (loose and "/" not in text[:-1]), *names, ANY_DEPTH)
        loose |= not self.anchor and names[1:] == [ANY_DEPTH]
        self._guarding = folded((*[ANY_DEPTH] * loose, *names, ANY_DEPTH))

    def covers(self, path: Path | None, place: Place) -> bool:
        """For an allow rule."""
        # Changing to another folder must not take the permission along.
        base = self._bases(place)[-1 if place.in_project(place.cwd) else 0]
        if path is None or base is None or path[: len(base)] != base:
            return False
        return _walk(self._allowing, path[len(base) :], _is)

    def _lies_in(self, path: Path, place: Place) -> bool:
        """Whether a search, copy or removal of this folder would reach a fixed place it names.

        The project's folders do not count, or every search there would ask.
        """
        base = self._bases(place)[0]
        if base is None or self.anchor not in ("//", "~/"):
            return False
        fixed = (*folded(base), *takewhile(lambda name: name != ANY_DEPTH, self._guarding))
        above = len(path) < len(fixed) and all(map(_may_be, fixed, folded(path)))
        return above and not place.in_project(path)

    def fit(self, path: Path | None, place: Place) -> Fit:
        """For a deny or ask rule. It ignores letter case, as some file systems do."""
        if path is None:
            return Fit.MAYBE
        path, found = folded(path), Fit(self._lies_in(path, place))
        for base in {*self._bases(place)}:
            if base is None:
                found = max(found, Fit(_walk((ANY_DEPTH, *self._guarding), path, _may_be)))
                continue
            head, rest = path[: len(base)], path[len(base) :]
            if head == folded(base) and _walk(self._guarding, rest, _is):
                return Fit.YES
            if any(HOLE in name for name in path) and len(head) == len(base):
                inside = all(map(_may_be, folded(base), head))
                found = max(found, Fit(inside and _walk(self._guarding, rest, _may_be)))
        return found

    def _bases(self, place: Place) -> list[Path | None]:
        anchored: dict[str, Path | None] = {"//": (), "~/": place.home, "/": place.project}
        return [anchored[self.anchor]] if self.anchor else [place.project, place.cwd]


def _is(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern)


def _may_be(pattern: str, name: str) -> bool:
    if HOLE not in name:
        return _is(pattern, name)
    hidden = pattern.startswith(".") and name.startswith(HOLE)  # A glob skips such files.
    return not hidden and overlap(_SPECIAL.split(pattern), name.split(HOLE))


def _walk(pattern: Sequence[str], path: Path, alike: Callable[[str, str], bool]) -> bool:
    """Keeps every place that the pattern can have reached, so nothing is tried twice."""
    reached = [0]
    for name in pattern:
        if name == ANY_DEPTH:
            reached = [*range(reached[0], len(path) + 1)]
        else:
            reached = [n + 1 for n in reached if n < len(path) and alike(name, path[n])]
        if not reached:
            return False
    return len(path) in reached
