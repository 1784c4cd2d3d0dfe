"""Text and JSON from bodies as HTML: escaped, whole, and with nothing hidden in it."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping

from django.template.loader import render_to_string
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from audit.pages import lookalikes
from audit.stored_files.references import PDF, SIGNATURES, Reference, is_reference
from audit.values import Json

UNUSUAL = re.compile(r"\r(?!\n)|[^\t\n\r -~]")
# Unicode counts these as printable, yet they draw nothing: fillers and variation selectors.
BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
ORDINARY_SPACES = "\u00a0\u202f\u3000"
EMOJI_STYLE = "\ufe0f"
SNAKE_CASE = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")

LITERALS = {
    None: pgettext_lazy("a value", "none"),
    True: pgettext_lazy("a value", "true"),
    False: pgettext_lazy("a value", "false"),
}


def visible(text: object) -> SafeString:
    """Escapes the text, and shows the code point of what would hide, reorder or look alike."""
    whole, start, parts = str(text), 0, []
    for place in lookalikes.places(whole):
        parts += [replace_hidden(escape(whole[start:place]), _code_point), whole[place]]
        parts.append(_code_point(whole[place]))
        start = place + 1
    return mark_safe("".join([*parts, replace_hidden(escape(whole[start:]), _code_point)]))


def labelled(value: Json) -> SafeString:
    parts: list[str] = []
    _write(value, parts.append)
    return mark_safe("".join(parts))


def file_card(file: Reference) -> SafeString:
    """Its picture and links check who is looking, so a made-up reference shows nothing."""
    kind = {"drawn": file["media_type"] in SIGNATURES, "paged": file["media_type"] == PDF}
    return render_to_string("components/file.html", {"file": file, **kind})


def as_json(value: Json) -> str:
    """Indented JSON that parses back to the value, with hidden characters as escapes."""
    text = json.dumps(value, indent=2, ensure_ascii=False, default=str)
    return replace_hidden(text, lambda character: json.dumps(character)[1:-1])


def replace_hidden(text: str, show: Callable[[str], str]) -> str:
    def replace(match: re.Match[str]) -> str:
        character, before = match[0], text[max(match.start() - 1, 0)]
        if character == EMOJI_STYLE and unicodedata.category(before) == "So":
            return character
        drawn = character.isprintable() and not BLANK.match(character)
        return character if drawn or character in ORDINARY_SPACES else show(character)

    return UNUSUAL.sub(replace, text)


def _code_point(character: str) -> str:
    name = unicodedata.name(character, "invisible character").capitalize()
    return f'<span class="hidden-character" title="{name}">U+{ord(character):04X}</span>'


def _write(value: Json, out: Callable[[str], None]) -> None:
    if is_reference(value):
        out(file_card(value))
    elif isinstance(value, Mapping) and value:
        out('<dl class="values">')
        for key, item in value.items():
            out(f"<div><dt>{_label(str(key))}</dt><dd>")
            _write(item, out)
            out("</dd></div>")
        out("</dl>")
    elif isinstance(value, list | tuple) and value:
        out('<ol class="items">')
        for item in value:
            out("<li>")
            _write(item, out)
            out("</li>")
        out("</ol>")
    else:
        out(_leaf(value))


def _label(key: str) -> str:
    # Any other key keeps its spelling, so that it cannot pass for a reworded one.
    if SNAKE_CASE.fullmatch(key):
        return key.replace("_", " ").capitalize()
    return format_html("<code>{}</code>", visible(key))


def _leaf(value: Json) -> str:
    if value is None or isinstance(value, bool):
        return format_html('<span class="literal">{}</span>', LITERALS[value])
    if isinstance(value, Mapping | list | tuple) or value == "":
        return format_html('<span class="literal">{}</span>', _("empty"))
    if isinstance(value, str) and value.isspace():
        return format_html('<span class="literal">{}</span> {}', _("blank"), visible(value))
    return format_html('<bdi class="text">{}</bdi>', visible(value))
