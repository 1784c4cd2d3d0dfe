"""Filters that put checkpoints and plans into words."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from django import template

from approvals.inbox import changes, grounds, wording
from audit.events import Event
from audit.values import Json, canonical

BRIEF = 400  # Bytes of JSON that a timeline shows without a click.

register = template.Library()
for function in (wording.consequence, wording.kind, wording.effect, wording.button, wording.needed):
    register.filter(function)
register.filter(wording.label_of)
register.filter(wording.asks_model)
register.filter(changes.since_approval)
register.filter(changes.against_plan)
register.filter(changes.rewritten)
for ground_words in (grounds.source, grounds.deed, grounds.probabilistic):
    register.filter(ground_words)


@register.filter
def pairs(mapping: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """`mapping.items` in a template would find an argument that is called "items"."""
    return list(mapping.items())


@register.filter
def foreseen(opened: Event) -> list[tuple[Json, str | None]]:
    """A plan's steps, each with the verdict that the policy is expected to give."""
    return list(zip_longest(opened.body["plan"]["steps"], opened.body["then"]))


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
