"""A model's Markdown as HTML that loads nothing, links nowhere and leaves nothing out."""

import re
from collections.abc import Iterator, Sequence

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

from audit.pages.text import visible

MAX_CHARACTERS = 50_000
# Each of these would hide some of the text, which now stays as it was written.
_HIDING = ("link", "image", "autolink", "reference", "entity")
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(_HIDING)
_MARKUP = re.compile(r"[ \t\n#*_`~>+|:.)=\\-]|\r(?=\n)")
_HEADINGS = {"h1": "h3", "h2": "h4", "h3": "h5", "h4": "h6", "h5": "h6"}


def rendered(text: str) -> SafeString:
    tokens = list(_flat(_PARSER.parse(text))) if len(text) <= MAX_CHARACTERS else []
    # The parser drops a table's surplus cells, deep nesting and some invisible characters.
    if _MARKUP.sub("", "".join(each.info + each.content for each in tokens)) != _MARKUP.sub(
        "", text
    ):
        return format_html('<p class="text">{}</p>', visible(text))
    return mark_safe("".join(map(_html, tokens)))


def _flat(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from (token.children or ()) if token.type == "inline" else [token]


def _html(token: Token) -> str:
    tag = _HEADINGS.get(token.tag, token.tag)
    if token.hidden:
        return ""
    if token.type == "list_item_open" and token.info:
        return format_html('<li value="{}">', token.info)
    if token.nesting:
        return f"<{tag}>" if token.nesting > 0 else f"</{tag}>"
    if token.block and tag == "code":
        language = format_html("<small>{}</small>", visible(token.info)) if token.info else ""
        return format_html("{}<pre>{}</pre>", language, visible(token.content))
    if tag == "code":
        return format_html("<code>{}</code>", visible(token.content))
    return f"<{tag}>" if tag in ("br", "hr") else visible(token.content)
