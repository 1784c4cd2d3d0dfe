"""Typst documents as tagged PDF (PDF/UA-1). Data goes in as JSON, so none of it is ever markup."""

import re
from functools import cache
from typing import IO

import orjson
import typst
from django.conf import settings
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from audit.pages.text import replace_hidden
from audit.values import Json, plain

# PDF/UA forbids a blank box, so typst names each text that no font can draw.
UNDRAWN = re.compile(r'the text `"(.*)"` could not be displayed')
MARKED = re.compile(r'\bt\(\s*"([^"]*)"')  # A call of `t`, from paper.typ.


def render(template_name: str, data: dict[str, Json], out: IO[bytes]) -> None:
    """`template_name` is a path under `templates/`. Its source imports `/audit/paper.typ`."""
    root = settings.TEMPLATE_ROOT
    undrawn: set[str] = set()
    while True:
        try:
            document = typst.compile(
                root / template_name,
                root=root,
                font_paths=_fonts(),
                sys_inputs={"data": _as_json(data, undrawn), "words": _words()},
                pdf_standards="ua-1",
            )
        except typst.TypstError as error:
            named = _named_in(error)
            if named <= undrawn:
                raise
            undrawn |= named
        else:
            out.write(document)
            return


def _words() -> str:
    translations = {message: _(message) for message in _messages()}
    return orjson.dumps({"language": get_language(), "translations": translations}).decode()


@cache
def _messages() -> list[str]:
    sources = settings.TEMPLATE_ROOT.rglob("*.typ")
    return [message for path in sources for message in MARKED.findall(path.read_text("utf-8"))]


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts()


def _as_json(data: Json, undrawn: set[str]) -> str:
    substitutes = str.maketrans({"\t": "    ", "\r": ""} | {c: _code_point(c) for c in undrawn})

    def shown(value: Json) -> Json:
        if isinstance(value, str):
            return replace_hidden(value, _code_point).translate(substitutes)
        if isinstance(value, dict):
            return {shown(key): shown(item) for key, item in value.items()}
        return [shown(item) for item in value] if isinstance(value, list) else value

    return orjson.dumps(shown(plain(data))).decode()


def _named_in(error: typst.TypstError) -> set[str]:
    named = "".join(UNDRAWN.findall(error.diagnostic))
    named = re.sub(r"\\u\{(\w+)\}", lambda escape: chr(int(escape[1], 16)), named)
    return {character for character in named if not character.isascii()}


def _code_point(character: str) -> str:
    return f"[U+{ord(character):04X}]"
