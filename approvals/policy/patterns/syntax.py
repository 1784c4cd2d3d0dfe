"""What follows a rule's verdict: `Tool` or `Tool(specifier)`, as Claude Code writes it."""

import re
import shlex
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from django.utils.translation import gettext as _

from approvals.policy.outside import CANONICAL, EDITORS, READERS, SHELLS
from approvals.policy.patterns.paths import PathPattern
from approvals.policy.patterns.wildcards import matches

MAX_CHARACTERS = 1000
MCP = "mcp__"
_RULE = re.compile(r"([^\s()]+)(?:\((.*)\))?", re.DOTALL)
_PARAMETER = re.compile(r"([A-Za-z_][\w-]*)\s*:\s*(.+)", re.DOTALL)
_OPERATOR = re.compile(r"\s*(?<!\\)(&&|\|\||\||;)\s*")
# Where a tool's own specifier can hold a colon, only these name a parameter.
_PARAMETERS = {
    "command": ("description", "timeout", "run_in_background", "dangerouslyDisableSandbox"),
    "path": ("limit", "offset", "pattern", "glob", "replace_all", "output_mode"),
    "domain": ("prompt",),
    "name": ("model", "isolation", "run_in_background", "subagent_type", "mode", "skill", "args"),
}
_KINDS: dict[str, Literal["command", "path", "domain", "name"]] = {
    **dict.fromkeys(SHELLS, "command"),
    **dict.fromkeys((*READERS, *EDITORS), "path"),
    **dict.fromkeys(("Agent", "Task", "Skill"), "name"),
    "WebFetch": "domain",
}


class Pattern:
    """Raises `ValueError` for a text that cannot be honoured."""

    kind: Literal["tool", "command", "path", "domain", "name", "parameter"] = "tool"
    needle = ""  # Whatever it matches holds this, in any letter case.
    parameter = ""
    path: PathPattern | None = None
    chain: list[str] | None = None

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(
                _("a pattern may have at most %(most)s characters") % {"most": MAX_CHARACTERS}
            )
        found = _RULE.fullmatch(text)
        if not found or not _is_name(found[1]):
            raise ValueError(
                _('name one tool, "*" for all, or a pattern such as `Bash(git push *)`')
            )
        # With a pasted no-break space, a deny would look right and match nothing.
        if odd := next((c for c in text if not c.isprintable() and c not in "\t\n"), None):
            raise ValueError(
                _("the pattern has the invisible character %(code)s")
                % {"code": f"U+{ord(odd):04X}"}
            )
        self.tool, self.specifier = found[1], (found[2] or "").strip()
        self.normalised = unicodedata.normalize("NFKC", self.tool) + text.removeprefix(self.tool)
        self.name = self.tool.casefold()
        if self.name.startswith(MCP) and "__" not in self.name[len(MCP) :] and "*" not in self.name:
            self.name += "__*"
        self.forms: list[list[str]] = []  # Each is split at its stars.
        self.guarding: list[list[str]] = []  # More of them, for deny and ask.
        if self.specifier == "*" or (self.name, self.specifier) == ("webfetch", "domain:*"):
            self.specifier = ""
        elif found[2] is not None:
            self._specify(self.specifier)

    @property
    def key(self) -> str:
        """The same for two texts that differ only in the tool's letter case."""
        return f"{self.name}({self.specifier})" if self.specifier else self.name

    @property
    def is_outside(self) -> bool:
        return self.name in CANONICAL or self.name.startswith(MCP)

    def names(self, tool: str) -> bool:
        tool = tool.casefold()  # A flow's tool may be called `mcp__x`.
        return tool == self.tool.casefold() or matches(self.name.split("*"), tool)

    def require_allowable(self) -> None:
        if self.kind == "parameter":
            raise ValueError(_("a pattern on a parameter belongs only in a deny or ask rule"))
        if self.name != "*" and "*" in self.name and not re.match(r"mcp__[^*]+?__", self.name):
            raise ValueError(_("an allow rule can have * in a name only after mcp__server__"))
        if self.chain and "*" in self.specifier:
            raise ValueError(_("an allow rule with * names one command. Write a rule for each"))

    def _specify(self, text: str) -> None:
        kind = _KINDS.get(CANONICAL.get(self.name, ""))
        named = _PARAMETER.fullmatch(text)
        if text == "timeout:*" and kind == "command":
            named = None
        if named and self.name != "powershell" and (not kind or named[1] in _PARAMETERS[kind]):
            self.kind, self.parameter, self.forms = "parameter", named[1], [named[2].split("*")]
            return
        if not kind or not text:
            raise ValueError(
                _("`%(text)s` is no pattern that can be matched for %(tool)s")
                % {"text": text, "tool": self.tool}
            )
        main = named and named[1] in ("command", "file_path", "path", "notebook_path")
        text = named[2] if named and main and named[2] != "*" else text
        self.kind = kind
        if kind == "path":
            self._path(text)
        elif kind == "domain":
            self._domain(text)
        else:
            self._words(text)

    def _path(self, text: str) -> None:
        if text.startswith("!") or ".." in text.split("/") or re.match(r"[A-Za-z]:[\\/]", text):
            raise ValueError(_("a path pattern cannot have `..`, or begin with `!` or a drive"))
        self.path = PathPattern("~/" if text == "~" else text)
        self.needle = self.path.needle

    def _domain(self, text: str) -> None:
        host = text.removeprefix("domain:").strip().lower().removesuffix(".")
        if text.startswith("domain:") and re.fullmatch(r"[\w*.-]+", host):
            with suppress(UnicodeError):
                self.forms = [each.split("*") for each in host.encode("idna").decode().split(".")]
                self.needle = max((piece for form in self.forms for piece in form), key=len)
                return
        raise ValueError(_("write a host without a port or path, as in domain:example.com"))

    def _words(self, text: str) -> None:
        text = text.removesuffix(":*") + " *" if text.endswith(":*") else text
        self.forms = _forms(text)
        if self.kind == "command":
            self._guard(text)
        if self.chain:
            return
        pieces = {piece for form in self.forms for piece in form}
        words = {word for piece in pieces for word in re.split(r"[\s<>'\"\\]", piece)}
        self.needle = max(sorted(words), key=len).casefold()

    def _guard(self, text: str) -> None:
        """Quotes and spacing in a deny or ask rule matter no more than in the command."""
        plain = text
        with suppress(ValueError):
            plain = " ".join(shlex.split(text))
        tight = re.sub(r" ?([<>]+) ?", r"\1", plain)
        self.guarding = [form for each in {plain, tight} - {text} for form in _forms(each)]
        if _OPERATOR.search(re.sub(r"'[^']*'|\"[^\"]*\"", "", text)):
            lines = _OPERATOR.sub(r"\n\1\n", plain)
            self.chain = f"*\n{lines}\n*".replace(" *\n", "*\n").split("*")


def _forms(text: str) -> list[list[str]]:
    """`ls *` also matches `ls` alone."""
    optional = text.endswith(" *") and text.count("*") == 1
    return [text.split("*"), *[[text[:-2]]] * optional]


def _is_name(name: str) -> bool:
    if name.casefold().startswith(MCP):
        return bool(re.fullmatch(r"[\w*.-]+", name[len(MCP) :]))
    return name.replace("*", "_").isidentifier()


@lru_cache(maxsize=20_000)
def pattern_of(text: str) -> Pattern:
    return Pattern(text)
