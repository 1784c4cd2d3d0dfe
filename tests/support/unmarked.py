"""Finds words that people would see and that are not marked for translation."""

import ast
import re
from html.parser import HTMLParser

from django.template.base import Lexer, TokenType

from audit import errors
from tests.support.catalogue import TYPST

# The same in every language.
NAMES = {"Oversight", "API", "CEL", "CSV", "Excel", "JSON", "PDF", "UTC", "YAML"}
WORD = re.compile(r"[^\W\d_]{2,}")
PROSE = re.compile(r"\b[A-Z][a-z]{2,}\b|\b[a-z]+ [a-z]+ [a-z]+\b")
ATTRIBUTES = {"title", "aria-label", "placeholder", "alt", "hx-confirm"}
VERBATIM = {"code", "kbd", "pre", "samp", "script", "style"}
ARGUMENT = re.compile(r"""(_\()?("[^"]*"|'[^']*')""")
PLACEHOLDER = re.compile(r"%\(\w+\)s|\{\w*\}")
REFUSALS = {name for name, kind in vars(errors).items() if isinstance(kind, type)}
KEYWORDS = {"label", "help_text", "empty_label", "placeholder"}


def words_in(text):
    return any(word not in NAMES for word in WORD.findall(text))


def prose_in(text):
    return any(found not in NAMES for found in PROSE.findall(text))


class _Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found, self.exempt = [], []

    def handle_starttag(self, tag, attrs):
        if ("translate", "no") not in attrs:
            self.found += [text for name, text in attrs if name in ATTRIBUTES and text]
        exempt = tag in VERBATIM or ("translate", "no") in attrs or tag in self.exempt
        if exempt and tag != "input":
            self.exempt.append(tag)

    def handle_endtag(self, tag):
        if self.exempt[-1:] == [tag]:
            self.exempt.pop()

    def handle_data(self, data):
        if not self.exempt:
            self.found.append(data)


def in_template(source):
    """In text, in attributes that are read out, and in the arguments of tags and filters."""
    page, arguments, until = _Page(), [], None
    text = ""
    for token in Lexer(source).tokenize():
        name = token.contents.split(" ")[0] if token.token_type == TokenType.BLOCK else ""
        if until:
            until = None if name == until else until
        elif token.token_type == TokenType.TEXT:
            text += token.contents
        elif token.token_type != TokenType.COMMENT:
            text += " "
            until = f"end{name}" if name in ("blocktranslate", "comment") else None
            if name != "translate":
                literals = ARGUMENT.findall(token.contents.partition(" context ")[0])
                arguments += [each for marked, each in literals if not marked and prose_in(each)]
    page.feed(text)
    page.close()
    return [*arguments, *(" ".join(each.split()) for each in page.found if words_in(each))]


def in_typst(source):
    """Typst's own names are in lower case, so a capital or a row of words is text."""
    code = re.sub(r'(?m)^\s*//.*|font: "[^"]*"|raw\("[^"]*"', "", TYPST.sub("", source))
    code = re.sub(r"\b(let|set|show|for|in|if|else|and|or|not|context|import)\b", ";", code)
    return [line.strip() for line in code.splitlines() if prose_in(line)]


def in_python(source, refusals=True):
    """Without `refusals`, the module's errors are for programs and operators, and stay English."""
    shown = (part for node in ast.walk(ast.parse(source)) for part in _shown(node, refusals))
    bare = (text for part in shown for text in _bare(part))
    return [text for text in bare if words_in(PLACEHOLDER.sub("", text))]


def _shown(node, refusals):
    if not isinstance(node, ast.Call):
        return
    owner, _, name = ast.unparse(node.func).rpartition(".")
    if name == "ValidationError" or (refusals and name in REFUSALS):
        yield from node.args[:1]
    elif owner == "messages" or name == "add_error":
        yield from node.args[1:]
    for keyword in node.keywords:
        if keyword.arg in KEYWORDS:
            yield keyword.value
        elif keyword.arg == "error_messages" and isinstance(keyword.value, ast.Dict):
            yield from keyword.value.values
        elif keyword.arg == "choices" and name != "add_argument":
            pairs = (each for each in ast.walk(keyword.value) if isinstance(each, ast.Tuple))
            yield from (pair.elts[1] for pair in pairs if len(pair.elts) == 2)


def _bare(node):
    """The literals that an expression gives as they are. A call or a name may be translated."""
    match node:
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts) | ast.BoolOp(values=parts):
            yield from (text for part in parts for text in _bare(part))
        case ast.IfExp(body=one, orelse=other) | ast.BinOp(left=one, right=other):
            yield from (*_bare(one), *_bare(other))
        case ast.Call(func=ast.Attribute(value=text, attr="format" | "join")):
            yield from _bare(text)
