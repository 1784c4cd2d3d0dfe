"""Filters that put checkpoints and plans into words."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django import template
from django.utils.dateparse import parse_duration
from django.utils.text import get_text_list
from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from approvals.inbox import changes, differences, grounds, oddities, sentences, wording
from approvals.inbox.review import Review
from audit.events import Event
from audit.values import Json, canonical

BRIEF = 400  # Bytes of JSON that a timeline shows without a click.
TOKENS = {
    "input": pgettext_lazy("tokens", "input"),
    "output": pgettext_lazy("tokens", "output"),
    "cache_read": pgettext_lazy("tokens", "cache read"),
    "cache_write": pgettext_lazy("tokens", "cache write"),
}

register = template.Library()
for function in (wording.consequence, wording.kind, wording.effect, wording.button, wording.needed):
    register.filter(function)
register.filter(wording.label_of)
register.filter(wording.asks_model)
register.filter(changes.since_approval)
register.filter(changes.against_plan)
register.filter(changes.rewritten)
register.filter("differs_from", lambda after, before: differences.fields(before, after))
register.filter("oddities", oddities.of_checkpoint)
register.filter("said", sentences.local)
for ground_words in (grounds.source, grounds.reason_of, grounds.deed, grounds.probabilistic):
    register.filter(ground_words)


@register.filter
def pairs(mapping: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """`mapping.items` in a template would find an argument that is called "items"."""
    return list(mapping.items())


@register.filter
def at(mapping: Mapping[str, Any], name: str) -> Any:
    return mapping.get(name)


@register.filter
def numbered(indexes: list[int]) -> str:
    return get_text_list([str(index + 1) for index in indexes], _("and"))


@register.filter
def lasting(stored: str) -> timedelta | None:
    return parse_duration(stored)


@register.filter
def awaited(opened: Event) -> str:
    return get_text_list([need.who for need in wording.needed(opened)], _("and"))


@register.filter
def token_words(name: str) -> str:
    return str(TOKENS.get(name, name))


@register.filter
def brief(value: Json) -> bool:
    return len(canonical(value)) <= BRIEF


@register.filter
def seconds(milliseconds: int | None) -> float | None:
    return milliseconds / 1000 if isinstance(milliseconds, int) else None


@register.filter
def joined(texts: list[str]) -> str:
    """Django's `join` escapes, and `visible` would then escape a second time."""
    return " · ".join(texts)


@register.filter
def editable(review: Review) -> bool:
    """Whether this person can still approve it, and so is offered its inputs."""
    return review.decidable and not (review.voted or review.barred)
