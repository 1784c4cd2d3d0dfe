"""Which patterns a call meets. A deny or ask needs one of its parts, and allows need them all."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Address
from urllib.parse import urlsplit

import orjson

from approvals.policy.outside import CANONICAL, EDITORS, READERS, SHELLS
from approvals.policy.patterns.paths import Path, Place, normal
from approvals.policy.patterns.scripts import Script, script_of
from approvals.policy.patterns.shell import Word
from approvals.policy.patterns.syntax import Pattern
from approvals.policy.patterns.wildcards import HOLE, Fit, best, matches, overlap
from audit.values import Json

MAX_FOLDERS = 8
_KIN = {
    **dict.fromkeys(READERS, ("read",)),
    **dict.fromkeys(EDITORS, ("edit", "read")),
    **dict.fromkeys(SHELLS, ("bash", "edit", "read")),
    "Agent": ("task",),
    "Task": ("agent",),
}


def concerns(pattern: Pattern, tool: str) -> bool:
    """Whether the pattern can have a say in calls to the tool."""
    if pattern.names(tool):
        return True
    kin = _KIN.get(tool, ())
    return pattern.name in kin and (pattern.name == kin[0] or pattern.kind in ("path", "tool"))


class Subject:
    """What the patterns look at in one call."""

    def __init__(
        self, tool: str, args: Mapping[str, Json], context: Mapping[str, str] | None
    ) -> None:
        self.tool, self.args = CANONICAL.get(tool.casefold(), tool), args
        self.place = Place.of(context)
        self.script: Script | None = None
        self.reads: set[Path | None] = set()
        self.writes: set[Path | None] = set()
        self.text: str | None = ""  # A host or a name. None if it cannot be read.
        self._folders = {self.place.cwd}
        if self.tool in SHELLS:
            self._command(script_of(self._argument("command")))
        elif self.tool in EDITORS:
            self.writes = self._named(self._argument(EDITORS[self.tool]))
        elif self.tool in READERS:
            self._reading(READERS[self.tool])
        elif self.tool == "WebFetch":
            self.text = _host(self._argument("url"))
        elif self.tool in ("Agent", "Task"):
            self.text = self._argument("subagent_type", "general-purpose")
        elif self.tool == "Skill":
            self.text = (
                f"{self._argument('skill').lstrip('/')} {self._argument('args', '')}".strip()
            )

    def haystack(self) -> str | None:
        """A pattern whose needle is not in this cannot match. None if any may."""
        paths, script = self.reads | self.writes, self.script
        astray = not all(map(self.place.in_project, paths))  # It may hold what a pattern names.
        if self.text is None or astray or (script and script.shapes):
            return None
        names = ("/".join(path) for path in paths if path)
        spelt = (*script.spellings, *(n for p in script.parts for n in p.names)) if script else ()
        text = "\n".join((self.text, *names, *spelt)).casefold()
        return None if HOLE in text else text

    @property
    def leaves_project(self) -> bool:
        known = self.place.project is not None and self.tool in EDITORS
        return known and not all(map(self.place.in_project, self.writes))

    def is_whole(self, pattern: Pattern) -> bool:
        """Whether the pattern is about the tool as such, whatever its arguments."""
        related = pattern.name in _KIN.get(self.tool, ())[:1]
        return pattern.kind == "tool" and (related or pattern.names(self.tool))

    def fit(self, pattern: Pattern, denies: bool) -> Fit:
        """For a deny or ask rule."""
        if self.is_whole(pattern):
            return Fit.YES
        if pattern.kind == "tool":
            return Fit.YES if self._files(pattern, False) else Fit.NO
        if pattern.path:
            return best(pattern.path.fit(f, self.place) for f in self._files(pattern, denies))
        if pattern.kind == "parameter":
            return _parameter_fit(pattern, self.args.get(pattern.parameter))
        if self.script:
            return _command_fit(pattern, self.script)
        if self.text is None or HOLE in self.text:
            return Fit.MAYBE
        return Fit.YES if self._is_named(pattern, True) else Fit.NO

    def covering(self, patterns: Sequence[Pattern]) -> set[Pattern]:
        """Of the patterns of allow rules, those that together cover the call. Empty if none do."""
        if whole := {pattern for pattern in patterns if self.is_whole(pattern)}:
            return whole
        needs = [*self._needs(patterns)]
        return set().union(*needs) if all(needs) else set()

    def _needs(self, patterns: Sequence[Pattern]) -> Iterator[set[Pattern]]:
        """For each part of the call, the patterns that cover it."""
        if self.script:
            yield from self._needs_of(self.script, patterns)
        elif self.reads or self.writes:
            own = [p for p in patterns if self.reads or p.name != "read"]
            yield from (self._over(path, own) for path in self.reads | self.writes)
        else:
            yield {pattern for pattern in patterns if self._is_named(pattern, False)}

    def _needs_of(self, script: Script, patterns: Sequence[Pattern]) -> Iterator[set[Pattern]]:
        if not script.resolved:
            yield set()
            return
        commands = [pattern for pattern in patterns if pattern.kind == "command"]
        if exact := {p for p in commands if [[script.text]] == p.forms}:
            yield exact
            return
        edits = [pattern for pattern in patterns if pattern.name == "edit"]
        for part in script.parts:
            found = {
                pattern
                for pattern in commands
                if any(matches(form, name) for form in pattern.forms for name in part.names)
            }
            if not found and part.writes:
                yield from (self._over(path, edits) for path in self._paths(part.writes))
            elif found or not part.harmless:
                yield found
        yield from (self._over(path, edits) for path in self._paths(script.redirected))

    def _over(self, path: Path | None, patterns: Sequence[Pattern]) -> set[Pattern]:
        if path is None:
            return set()
        return {p for p in patterns if not p.path or p.path.covers(path, self.place)}

    def _files(self, pattern: Pattern, denies: bool) -> set[Path | None]:
        if pattern.name == "read":  # What may not be read may not be changed either.
            return self.reads | self.writes if denies else self.reads
        return self.writes if pattern.name == "edit" else self.reads | self.writes

    def _is_named(self, pattern: Pattern, guarding: bool) -> bool:
        if self.text is None:
            return False
        if pattern.kind == "domain":
            labels, forms = self.text.split("."), pattern.forms
            if forms[0] == ["", ""] and len(labels) > len(forms):  # Subdomains at any depth.
                labels = labels[-len(forms) :]
            return len(labels) == len(forms) and all(map(matches, forms, labels))
        if not guarding:
            return any(matches(form, self.text) for form in pattern.forms)
        texts = (self.text.casefold(), self.text.casefold().partition(" ")[0])
        return any(matches([p.casefold() for p in f], t) for f in pattern.forms for t in texts)

    def _argument(self, name: str, default: str = HOLE) -> str:
        value = self.args.get(name)
        return default if value is None else value if isinstance(value, str) else HOLE

    def _named(self, text: str) -> set[Path | None]:
        return {None if HOLE in text else normal(text.strip(), self.place.cwd, self.place.home)}

    def _reading(self, name: str) -> None:
        text = self._argument(name, "." if name == "path" else HOLE)
        self.reads = self._named(text)
        if self.tool == "Grep" and (glob := self._argument("glob", "")):
            self.reads |= self._paths([Word(f"{text}/{glob}", "", f"{'_' * len(text)}/{glob}")])

    def _command(self, script: Script) -> None:
        self.script = script
        # A change of folder can fail, or end with its subshell, so every earlier one still counts.
        for folder in script.folders:
            self._folders |= self._paths([folder])
            if len(self._folders) > MAX_FOLDERS:
                self._folders = {self.place.cwd, None}
                break
        self.reads, self.writes = self._paths(script.reads), self._paths(script.writes)

    def _paths(self, words: Sequence[Word]) -> set[Path | None]:
        return {
            None if HOLE in word.text else normal(_located(word), folder, self.place.home)
            for word in words
            for folder in self._folders
        }


def _located(word: Word) -> str:
    """In quotes, a tilde is a name like any other."""
    quoted = word.text.startswith("~") and not word.bare.startswith("~")
    return "./" * quoted + word.shape


def _command_fit(pattern: Pattern, script: Script) -> Fit:
    forms = (*pattern.forms, *pattern.guarding)
    if any(matches(form, text) for form in forms for text in script.spellings):
        return Fit.YES
    if pattern.chain:
        return Fit.YES if any(matches(pattern.chain, c) for c in script.chains) else Fit.NO
    return Fit(any(overlap(form, shape) for form in forms for shape in script.shapes))


def _parameter_fit(pattern: Pattern, value: Json) -> Fit:
    if value is None:
        return Fit.NO
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    if matches(pattern.forms[0], text):
        return Fit.YES
    return Fit.MAYBE if isinstance(value, list | dict) else Fit.NO


def _host(url: str) -> str | None:
    """None for an address that a browser might read differently."""
    with suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode().lower().removesuffix(".")
        if re.fullmatch(r"\d+|0x\w*", host.rpartition(".")[2]):
            IPv4Address(host)
        if re.fullmatch(r"[\w.-]+", host) and not re.search(r"[\\\sßς]", parts.netloc):
            return host
    return None
