"""Shell text as a list of simple commands. Nothing is ever run.

The grammar gives the tokens. Its grouping is not trusted: it can join two lines into one command,
and takes the words after a redirect for its target. So commands are put together from the tokens
and from the text between them, and whatever is left unexplained becomes a doubt.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from approvals.policy.patterns.wildcards import HOLE

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_HEREDOCS = 20
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_EXPANSIONS = ("simple_expansion", "expansion", "arithmetic_expansion", "brace_expression")
_WHOLE = {*_SUBSTITUTIONS, *_EXPANSIONS, "string", "heredoc_body", "array"}
_HEADS = ("for_statement", "case_statement", "case_item", "function_definition")
_OPERATORS = {";", "&", "&&", "||", "|", "|&", "(", ")", ";;", ";&", ";;&"}
_REDIRECTS = {"<", ">", ">>", "&>", "&>>", "<&", ">&", ">|", "<<", "<<-", "<<<", "<&-", ">&-"}
_GROUPS = {
    *("compound_statement", "negated_command", "do_group"),
    *("if_statement", "elif_clause", "else_clause", "while_statement"),
}
# Other expansions can run what a variable holds, as `${x@P}` and `$((x))` do.
_INERT = re.compile(
    r"\$(?:\w+|[@*#?$!-]|\{\w+(?:(?::?[-+?]|[#%/])[^$`<>'\"\\]*)?\}|\(\([\d\s+*/%-]*\)\))"
    r"|\{[-\d.]+\}"
)
_BARE = re.compile(r"(?:\\.|[^\s\\'\"`$;&|<>()]|\$\Z)*", re.DOTALL | re.ASCII)
_LIVE = re.compile(r"`|\$[({\[\\]")
_QUOTED_TEXT = re.compile(r"\$\(cat <<(['\"])(\w+)\1\n(.*?)\n\2\n\s*\)", re.DOTALL)
_ANSI = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|[0-7]{1,3}|.)", re.DOTALL)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_GLOB = re.compile(r"[*?]+|\[.*\]", re.DOTALL)
_BRACES = re.compile(r"\{.*(?:,|\.\.).*\}", re.DOTALL)


class Word(NamedTuple):
    text: str  # Without its quotes, and with a `HOLE` for each expansion.
    raw: str
    bare: str  # As long as `text`, with whatever was quoted blanked out.

    @classmethod
    def of(cls, text: str, raw: str | None = None) -> "Word":
        return cls(text, text if raw is None else raw, "_" * len(text))

    @property
    def shape(self) -> str:
        """The text with holes for its globs as well."""
        return self.holed(_GLOB, "*?[").text

    def holed(self, special: re.Pattern[str], openers: str) -> "Word":
        text, bare = self.text, self.bare
        if not any(opener in bare for opener in openers):
            return self
        if sum(map(bare.count, openers)) > 20:  # Keeps the search short.
            return Word.of(HOLE, self.raw)
        for found in reversed([*special.finditer(bare)]):
            start, end = found.span()
            text, bare = text[:start] + HOLE + text[end:], f"{bare[:start]}_{bare[end:]}"
        return Word(text, self.raw, bare)


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    redirects: list[tuple[str, Word]] = field(default_factory=list)
    then: str = ";"  # The operator after it.


@cache
def _language() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


class Reader:
    """Calls `nested` with the text of each substitution, and `doubt` with what it cannot read."""

    def __init__(
        self, text: str, nested: Callable[[str], None], doubt: Callable[[str], None]
    ) -> None:
        self.source, self.nested, self.doubt = text.encode(errors="replace"), nested, doubt
        self.commands = [Command()]
        self.inputs: list[str] = []  # Here-documents and here-strings.
        self.loops = False
        self._pieces: list[Word] = []
        self._redirect = self._delimiter = ""
        if text.count("<<") > MAX_HEREDOCS:
            doubt(text)
        else:
            self._read()
        self.commands = [each for each in self.commands if each.words or each.redirects]

    def _read(self) -> None:
        from tree_sitter import Parser

        root = Parser(_language()).parse(self.source).root_node
        if root.has_error or re.search(rb"[\x00-\x08\x0b-\x1f]", self.source):
            self.doubt(self._text(root))
        place = 0
        for node, parent in _tokens(root):
            self._gap(self.source[place : node.start_byte].decode(errors="replace"))
            self._token(node, parent)
            place = node.end_byte
        self._gap(self.source[place:].decode(errors="replace") + "\n")

    def _text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def _gap(self, gap: str) -> None:
        gap = gap.replace("\\\n", "")
        if gap.strip(" \t\n"):
            self.doubt(gap)
        if "\n" in gap:
            self._end_command(";")
        elif gap:
            self._end_word()

    def _token(self, node: "Node", parent: str) -> None:
        kind, text = node.type, self._text(node)
        self.loops |= kind == "do"
        if kind == "comment":
            if self._pieces:
                self.doubt(text)
        elif kind == "heredoc_body":
            self._heredoc(node)
        elif kind == "heredoc_end":
            self._end_of_heredoc(node)
        elif kind in _REDIRECTS and parent != "binary_expression":
            self._begin_redirect(kind)
        elif kind in _OPERATORS or parent in _GROUPS or parent in _HEADS:
            self._structure(node, parent)
        else:
            if parent == "c_style_for_statement":
                self.doubt(text)
            if kind == "heredoc_start":
                self._delimiter = text
            self._gap(text[: len(text) - len(text.lstrip(" \t\n"))])
            self._pieces.append(self._piece(node))

    def _structure(self, node: "Node", parent: str) -> None:
        text = self._text(node)
        if node.is_named:
            self._piece(node)  # For the substitutions in it.
        # Arithmetic, a command that is redefined, or a loop over a variable such as PATH.
        odd = node.type == "variable_name" and (not text.islower() or text == "path")
        if odd or text == "((" or parent == "function_definition":
            self.doubt(text)
        self._end_command(text)

    def _begin_redirect(self, operator: str) -> None:
        if self._pieces and not self._redirect and all(p.raw.isdigit() for p in self._pieces):
            self._pieces = []  # A file descriptor.
        self._end_word()
        self._redirect = "" if operator.endswith("&-") else operator

    def _end_word(self) -> None:
        if not self._pieces:
            return
        word = Word(*map("".join, zip(*self._pieces, strict=True))).holed(_BRACES, "{")
        if any(piece.raw == "$" for piece in self._pieces[:-1]):
            self.doubt(word.raw)
        if self._redirect:
            self.commands[-1].redirects.append((self._redirect, word))
            self.inputs += [word.text] * (self._redirect == "<<<")
        else:
            self.commands[-1].words.append(word)
        self._pieces, self._redirect = [], ""

    def _end_command(self, operator: str) -> None:
        self._end_word()
        if self._redirect:
            self.doubt(self._redirect)
        self.commands[-1].then, self._redirect = operator, ""
        self.commands.append(Command())

    def _piece(self, node: "Node") -> Word:
        kind, raw = node.type, self._text(node).lstrip(" \t\n")
        if kind == "raw_string":
            return Word.of(raw[1:-1], raw)
        if kind == "heredoc_start":
            return Word.of(raw)
        if kind == "ansi_c_string":
            return Word.of(_ANSI.sub(_character, raw[2:-1]), raw)
        if kind == "string":
            return Word.of(self._quoted(node, 1), raw)
        if kind in _WHOLE:
            value = self._expansion(node)
            return Word.of(value if raw == "$?" else HOLE, raw)
        if not _BARE.fullmatch(raw):
            self._unread(raw)
        raw = re.sub(r"\\\n|(\\.)", r"\1", raw)
        return Word(re.sub(r"\\(.)", r"\1", raw), raw, re.sub(r"\\.", "_", raw))

    def _quoted(self, node: "Node", margin: int) -> str:
        """The inside of double quotes, or of a here-document that expands."""
        place, text = node.start_byte + margin, ""
        for child in node.children:
            if child.type in _WHOLE:
                raw = self._text(child)
                start = child.start_byte + len(raw) - len(raw.lstrip(" \t\n"))
                text += self._literal(place, start)
                value = self._expansion(child)
                text, place = text + value, child.end_byte
        return text + self._literal(place, node.end_byte - margin)

    def _literal(self, start: int, end: int) -> str:
        raw = self.source[start:end].decode(errors="replace")
        live = re.sub(r"\\[$`\\]", "_", raw)
        if _LIVE.search(live.replace("$\\", "$_") if "$\\\n" not in live else live):
            self._unread(raw)
        text = re.sub(r"\\\n|\\([$`\"\\])", r"\1", raw)
        return text + HOLE * bool(re.search(r"\$\w", live))

    def _expansion(self, node: "Node") -> str:
        """Its value, if it stands in double quotes."""
        raw = self._text(node).strip()
        if node.type not in _SUBSTITUTIONS:
            if not _INERT.fullmatch(raw):
                self._unread(raw)
                for inner in _substitutions(node):
                    self._expansion(inner)
            return "0" if raw == "$?" else HOLE
        if raw.startswith("`"):
            inside = re.findall(r"`((?:\\.|[^`\\])*)`", raw, re.DOTALL)
            if len(inside) != 1:
                self.doubt(raw)
            for each in inside:
                self.nested(re.sub(r"\\([$`\\])", r"\1", each))
            return HOLE
        self.nested(raw[2:-1])
        # The usual way to pass a commit message.
        found = _QUOTED_TEXT.fullmatch(raw)
        return found[3] if found and found[2] not in found[3].split("\n") else HOLE

    def _unread(self, raw: str) -> None:
        self.doubt(raw)
        for inside in re.findall(r"`([^`]*)`|\$\(([^()]*)\)", raw):
            self.nested("".join(inside))

    def _heredoc(self, node: "Node") -> None:
        text, name = self._text(node), self._delimiter.strip("'\"\\")
        literal = name != self._delimiter
        early = name in (line.lstrip("\t") for line in text.split("\n"))
        if early or (not literal and "\\\n" in text):
            self.doubt(text)
        self.inputs.append(text if literal else self._quoted(node, 0))

    def _end_of_heredoc(self, node: "Node") -> None:
        """The grammar also ends one at a line that merely begins like its delimiter."""
        before = self.source[: node.start_byte].rpartition(b"\n")[2]
        after = self.source[node.end_byte :].partition(b"\n")[0]
        plain = re.fullmatch(r"(['\"]?)[\w-]+\1|\\[\w-]+", self._delimiter)
        if after or not plain or before.lstrip(b"\t" if b"<<-" in self.source else b""):
            self.doubt(self._delimiter)
        self._end_command(";")


def _tokens(root: "Node") -> Iterator[tuple["Node", str]]:
    """In the order of the text, each with the type of what it belongs to."""
    stack = [(child, root.type) for child in reversed(root.children)]
    while stack:
        node, parent = stack.pop()
        if node.child_count and node.type not in _WHOLE:
            owner = parent if node.type == "concatenation" else node.type
            stack += [(child, owner) for child in reversed(node.children)]
        elif node.end_byte > node.start_byte:
            yield node, parent


def _substitutions(node: "Node") -> Iterator["Node"]:
    stack = [*node.children]
    while stack:
        if (each := stack.pop()).type in _SUBSTITUTIONS:
            yield each
        else:
            stack += each.children


def _character(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "01234567":
        number = int(code, 8)
    elif len(code) > 1:
        number = int(code[1:], 16)
    else:
        return _LETTERS.get(code, HOLE)
    return chr(number) if number < 128 else HOLE
