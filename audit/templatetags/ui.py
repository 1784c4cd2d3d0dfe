"""The components and filters that all pages share (docs/pages.md)."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.utils import dateformat, timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from audit.events import Event
from audit.pages import text
from audit.types import TYPES
from audit.values import Json

register = template.Library()
register.filter(text.visible)
register.simple_tag(text.labelled)

TONES = {
    "good": ("allow", "approve", "approved", "completed", "happened"),
    "warn": ("ask", "waiting", "pending", "in_doubt", "blocked"),
    "bad": ("deny", "denied", "reject", "rejected", "failed", "irreversible"),
    "info": ("running", "reversible", "plan", "action"),
}
TONE_OF = {word: tone for tone, words in TONES.items() for word in words}
UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


@register.simple_tag
def badge(word: str | None, label: str = "", tone: str = "") -> str:
    """A status, verdict, effect or kind. Its word says what its colour says."""
    if not word:
        return ""
    label = label or word.replace("_", " ").capitalize()
    tone = tone or TONE_OF.get(word, "plain")
    return format_html('<span class="badge {}">{}</span>', tone, text.visible(label))


@register.simple_tag
def icon(name: str) -> SafeString:
    markup = '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>'
    return format_html(markup, static("oversight/icons.svg"), name)


@register.inclusion_tag("components/raw_json.html")
def raw_json(value: Json, label: str = "Raw JSON") -> dict[str, str]:
    return {"json": text.as_json(value), "label": label}


@register.simple_block_tag
def empty_state(content: str, heading: str) -> str:
    return render_to_string("components/empty.html", {"content": content, "heading": heading})


@register.simple_block_tag
def established(content: str, label: str = "Established by code") -> str:
    return _source("established", "shield", label, content)


@register.simple_block_tag
def claimed(content: str, label: str = "Claimed by a model, not checked") -> str:
    return _source("claimed", "spark", label, content)


@register.simple_block_tag
def quoted(content: str, label: str = "In the customer's own words") -> str:
    return _source("quoted", "quote", label, content)


def _source(style: str, symbol: str, label: str, content: str) -> str:
    context = {"style": style, "symbol": symbol, "label": label, "content": content}
    return render_to_string("components/source.html", context)


@register.filter
def moment(value: datetime | str | None, pattern: str = "j M Y, H:i:s e") -> str:
    if not value:
        return ""
    time = _time(value)
    return _time_element(time, dateformat.format(time, pattern))


@register.filter
def relative(value: datetime | str | None) -> str:
    """The distance from now in its largest unit: "3 min ago", "in 4 h"."""
    if not value:
        return ""
    time = _time(value)
    seconds = (time - timezone.now()).total_seconds()
    amount = " ".join(duration(max(1, int(abs(seconds)))).split()[:2])
    return _time_element(time, f"in {amount}" if seconds > 0 else f"{amount} ago")


def _time(value: datetime | str) -> datetime:
    return timezone.localtime(datetime.fromisoformat(value) if isinstance(value, str) else value)


def _time_element(time: datetime, shown: str) -> SafeString:
    exact = time.isoformat()
    return format_html('<time datetime="{0}" title="{0}">{1}</time>', exact, shown)


@register.filter
def duration(value: timedelta | float | None) -> str:
    """A timedelta or seconds, in at most two units."""
    if not isinstance(value, timedelta | int | float):
        return ""
    seconds = max(0, value.total_seconds() if isinstance(value, timedelta) else value)
    if seconds < 1:
        return f"{int(seconds * 1000)} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    left = int(seconds)
    parts: list[str] = []
    for unit, size in UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


@register.filter
def cost(millionths: int | None) -> str:
    """US dollars, with enough places that a small cost never reads as nothing."""
    if not isinstance(millionths, int):
        return "unknown"
    dollars = Decimal(millionths).scaleb(-6)
    places = 2 if dollars >= 1 or not dollars else 4 if millionths >= 100 else 6
    return f"${dollars:,.{places}f}"


@register.filter
def short(identifier: str) -> str:
    """The end of an id, because ids made at about the same time begin alike."""
    return identifier[-8:]


@register.filter
def name_in(pseudonym: str, names: Mapping[str, str]) -> str:
    """`names` comes from `audit.pages.names.names_of`."""
    return names.get(pseudonym, pseudonym)


@register.filter
def event_words(type: str) -> str:
    return TYPES[type].words if type in TYPES else type


@register.filter
def fate(event: Event) -> str:
    """Of a body that is not there. It fits after "has been"."""
    # This module is imported before models can be.
    from audit.pages.missing import erased_in

    named = event.entry["seq"] in erased_in(event.entry["stream"])
    return "erased" if named else "removed without an erasure"


@register.inclusion_tag("components/difference.html")
def difference(rows: Iterable[Any]) -> dict[str, Any]:
    """Each row has `label`, `before` and `after`, and may be `informative`."""
    return {"rows": rows}
