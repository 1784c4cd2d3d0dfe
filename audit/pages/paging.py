"""Keyset paging: any page costs what the first does, and new rows shift nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet
from django.utils.translation import gettext as _

from audit.errors import Invalid

PAGE_SIZE = 50
SEPARATOR = "~"

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Row]):
    items: list[Row]
    next: str | None  # The value of `after` for the following page.
    previous: str | None  # The value of `before` for the preceding page.
    further: str | None = None  # In place of `next`, where a search stopped short of the end.


def page_of(
    rows: QuerySet[Row], order: Sequence[str], query: Mapping[str, Any], size: int = PAGE_SIZE
) -> Page[Row]:
    """One page in one query, placed by `after` or `before` in `query`.

    `order` is as for `order_by`. Its fields must not be null, and together must be unique.
    """
    after, before = query.get("after"), query.get("before")
    if before:
        backwards = [key[1:] if key.startswith("-") else f"-{key}" for key in order]
        found = _beyond(rows, backwards, before, size + 1)
        if len(found) > size:
            items = found[size - 1 :: -1]
            return Page(items, _cursor(items[-1], order), _cursor(items[0], order))
        after = None  # The start is within reach, so show a full first page.
    found = _beyond(rows, order, after, size + 1)
    items = found[:size]
    following = _cursor(items[-1], order) if len(found) > size else None
    preceding = (_cursor(items[0], order) if items else after) if after else None
    return Page(items, following, preceding)


def _cursor(row: Model, order: Sequence[str]) -> str:
    return SEPARATOR.join(str(getattr(row, key.lstrip("-"))) for key in order)


def _beyond(rows: QuerySet[Row], order: Sequence[str], cursor: str | None, count: int) -> list[Row]:
    if cursor:
        rows = rows.filter(_past(order, values_of(rows.model, order, cursor)))
    return list(rows.order_by(*order)[:count])


def values_of(model: Any, order: Sequence[str], cursor: str) -> list[Any]:
    fields = [model._meta.get_field(key.lstrip("-")) for key in order]
    try:
        pairs = zip(fields, cursor.split(SEPARATOR), strict=True)
        return [_parse(field, text) for field, text in pairs]
    except (ValidationError, ValueError, OverflowError):
        raise Invalid(
            _("The link names no place in this list. Start from its first page.")
        ) from None


def _parse(field: Any, text: str) -> Any:
    value = field.clean(text, None)
    # Cursors are written in UTC, and another offset can overflow the calendar.
    if isinstance(value, datetime) and value.utcoffset() != timedelta(0):
        raise ValueError(text)
    return value


def _past(order: Sequence[str], values: Sequence[Any]) -> Q:
    name, falling, value = order[0].lstrip("-"), order[0].startswith("-"), values[0]
    below, above = Q((f"{name}__lt", value)), Q((f"{name}__gt", value))
    at_most, at_least = Q((f"{name}__lte", value)), Q((f"{name}__gte", value))
    strictly, bound = (below, at_most) if falling else (above, at_least)
    if len(order) == 1:
        return strictly
    # The first half bounds the index range, which the OR alone would not.
    return bound & (strictly | _past(order[1:], values[1:]))
