"""The components and filters that all pages share (docs/pages.md)."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import pgettext, pgettext_lazy

from audit import language
from audit.events import Event
from audit.pages import text
from audit.types import TYPES
from audit.values import Json

register = template.Library()
register.filter(text.visible)
register.filter(language.number)
register.simple_tag(text.labelled)
register.simple_tag(text.file_card)
register.simple_tag(timezone.get_current_timezone_name, name="time_zone")

TONES = {
    "good": ("allow", "approve", "approved", "completed", "happened"),
    "warn": ("ask", "waiting", "pending", "in_doubt", "blocked"),
    "bad": ("deny", "denied", "reject", "rejected", "failed", "irreversible", "unallowed"),
    "info": ("running", "reversible", "plan", "action"),
}
TONE_OF = {word: tone for tone, words in TONES.items() for word in words}
BADGES = {
    "allow": pgettext_lazy("badge", "Allow"),
    "ask": pgettext_lazy("badge", "Ask"),
    "deny": pgettext_lazy("badge", "Deny"),
    "approve": pgettext_lazy("badge", "Approve"),
    "reject": pgettext_lazy("badge", "Reject"),
    "queued": pgettext_lazy("badge", "Queued"),
    "running": pgettext_lazy("badge", "Running"),
    "waiting": pgettext_lazy("badge", "Waiting"),
    "blocked": pgettext_lazy("badge", "Blocked"),
    "completed": pgettext_lazy("badge", "Completed"),
    "rejected": pgettext_lazy("badge", "Rejected"),
    "denied": pgettext_lazy("badge", "Denied"),
    "expired": pgettext_lazy("badge", "Expired"),
    "stopped": pgettext_lazy("badge", "Stopped"),
    "failed": pgettext_lazy("badge", "Failed"),
    "pending": pgettext_lazy("badge", "Pending"),
    "approved": pgettext_lazy("badge", "Approved"),
    "answered": pgettext_lazy("badge", "Answered"),
    "sent_back": pgettext_lazy("badge", "Sent back"),
    "happened": pgettext_lazy("badge", "Happened"),
    "not_happened": pgettext_lazy("badge", "Not happened"),
    "read": pgettext_lazy("badge", "Read"),
    "reversible": pgettext_lazy("badge", "Reversible"),
    "irreversible": pgettext_lazy("badge", "Irreversible"),
    "unknown": pgettext_lazy("badge", "Unknown"),
    "plan": pgettext_lazy("badge", "Plan"),
    "action": pgettext_lazy("badge", "Action"),
    "result": pgettext_lazy("badge", "Result"),
    "question": pgettext_lazy("badge", "Question"),
    "in_doubt": pgettext_lazy("badge", "In doubt"),
    "answer": pgettext_lazy("badge", "Answer"),
    "send_back": pgettext_lazy("badge", "Send back"),
    "withdrawn": pgettext_lazy("badge", "Withdrawn"),
    "cancelled": pgettext_lazy("badge", "Cancelled"),
    "ready": pgettext_lazy("badge", "Ready"),
    "removed": pgettext_lazy("badge", "Removed"),
    "erased": pgettext_lazy("badge", "Erased"),
    "missing": pgettext_lazy("badge", "Missing"),
    "sealed": pgettext_lazy("badge", "Sealed"),
    "not_sealed_yet": pgettext_lazy("badge", "Not sealed yet"),
    "open": pgettext_lazy("badge", "Open"),
    "closed": pgettext_lazy("badge", "Closed"),
    "under_legal_hold": pgettext_lazy("badge", "Under legal hold"),
    "not_held": pgettext_lazy("badge", "Not held"),
}
STREAMS = {
    "run": pgettext_lazy("stream", "Run"),
    "user": pgettext_lazy("stream", "User"),
    "readings": pgettext_lazy("stream", "Readings"),
    "uploads": pgettext_lazy("stream", "Uploads"),
    "seen": pgettext_lazy("stream", "Seen"),
    "shop": pgettext_lazy("stream", "Shop"),
    "drill": pgettext_lazy("stream", "Drill"),
    "incident": pgettext_lazy("stream", "Incident"),
    "eval": pgettext_lazy("stream", "Eval"),
    "case": pgettext_lazy("stream", "Regression case"),
    "hold": pgettext_lazy("stream", "Hold"),
    "erasure": pgettext_lazy("stream", "Erasure"),
    "explanations": pgettext_lazy("stream", "Explanations"),
    "policy": pgettext_lazy("stream", "Policy"),
    "control": pgettext_lazy("stream", "Control"),
    "record": pgettext_lazy("stream", "Record"),
    "register": pgettext_lazy("stream", "Control register"),
    "jobs": pgettext_lazy("stream", "Jobs"),
    "log": pgettext_lazy("stream", "Log"),
    "keys": pgettext_lazy("stream", "Keys"),
    "checks": pgettext_lazy("stream", "Checks"),
    "seals": pgettext_lazy("stream", "Seals"),
    "retention": pgettext_lazy("stream", "Retention"),
    "attention": pgettext_lazy("stream", "Attention"),
    "notifications": pgettext_lazy("stream", "Notifications"),
    "drills": pgettext_lazy("stream", "Drills"),
    "candidates": pgettext_lazy("stream", "Candidates"),
    "definitions": pgettext_lazy("stream", "MCP tools"),
    "deploys": pgettext_lazy("stream", "Deploys"),
}
CARRIERS = {
    "timestamp": pgettext_lazy("of seals", "Timestamp"),
    "folder": pgettext_lazy("of seals", "Folder"),
    "mail": pgettext_lazy("of seals", "Mail"),
}
UNITS = (
    (pgettext_lazy("days", "d"), 86400),
    (pgettext_lazy("hours", "h"), 3600),
    (pgettext_lazy("minutes", "min"), 60),
    ("s", 1),
)


@register.simple_tag
def badge(word: str | None, label: str = "", tone: str = "") -> str:
    """A status, verdict, effect or kind. Its word says what its colour says."""
    if not word:
        return ""
    label = label or badge_words(word)
    tone = tone or TONE_OF.get(word, "plain")
    return format_html('<span class="badge {}">{}</span>', tone, text.visible(label))


def badge_words(word: str) -> str:
    return str(BADGES.get(word, "")) or word.replace("_", " ").capitalize()


@register.simple_tag
@lru_cache
def icon(name: str) -> SafeString:
    markup = '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>'
    return format_html(markup, static("oversight/icons.svg"), name)


@register.inclusion_tag("components/raw_json.html")
def raw_json(value: Json, label: str = "") -> dict[str, str]:
    return {"json": text.as_json(value), "label": label or _("Raw JSON")}


@register.simple_block_tag
def empty_state(content: str, heading: str) -> str:
    return render_to_string("components/empty.html", {"content": content, "heading": heading})


@register.simple_block_tag
def established(content: str, label: str = "") -> str:
    return _source("established", "shield", label or _("Established by code"), content)


@register.simple_block_tag
def claimed(content: str, label: str = "") -> str:
    return _source("claimed", "spark", label or _("Claimed by a model, not checked"), content)


@register.simple_block_tag
def quoted(content: str, label: str = "") -> str:
    return _source("quoted", "quote", label or _("In the customer's own words"), content)


def _source(style: str, symbol: str, label: str, content: str) -> str:
    context = {"style": style, "symbol": symbol, "label": label, "content": content}
    return render_to_string("components/source.html", context)


@register.filter
def moment(value: datetime | str | None, pattern: str = "j M Y, H:i:s e") -> str:
    if not value:
        return ""
    time = _time(value)
    return _time_element(time, language.written(time, pattern))


@register.filter
def relative(value: datetime | str | None) -> str:
    """The distance from now in its largest unit: "3 min ago", "in 4 h"."""
    if not value:
        return ""
    time = _time(value)
    seconds = (time - timezone.now()).total_seconds()
    amount = " ".join(duration(max(1, int(abs(seconds)))).split()[:2])
    words = _("in %(duration)s") if seconds > 0 else _("%(duration)s ago")
    return _time_element(time, words % {"duration": amount})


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
        return f"{language.number(seconds, 1 if round(seconds, 1) % 1 else 0)} s"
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
        return _("unknown")
    dollars = Decimal(millionths).scaleb(-6)
    places = 2 if dollars >= 1 or not dollars else 4 if millionths >= 100 else 6
    return pgettext("US dollars", "$%(amount)s") % {"amount": language.number(dollars, places)}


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
    return _(TYPES[type].words) if type in TYPES else type


@register.filter
def stream_words(kind: str) -> str:
    """For the part of a stream's name before the slash."""
    return str(STREAMS.get(kind, capfirst(kind)))


@register.filter
def carrier_words(kind: str) -> str:
    return str(CARRIERS.get(kind, capfirst(kind)))


@register.filter
def fate(event: Event) -> str:
    """Of a body that is not there. It fits after "has been"."""
    # This module is imported before models can be.
    from audit.pages.missing import erased_in

    named = event.entry["seq"] in erased_in(event.entry["stream"])
    return _("erased") if named else _("removed without an erasure")


@register.inclusion_tag("components/difference.html")
def difference(rows: Iterable[Any]) -> dict[str, Any]:
    """Each row has `label`, `before` and `after`, and may be `informative`."""
    return {"rows": rows}
