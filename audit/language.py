"""The language and time zone in which a person is addressed (docs/languages.md)."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import TypeAlias

from django.conf import settings
from django.utils import dateformat, formats, timezone, translation
from django.utils.functional import Promise
from django.utils.translation import pgettext

Words: TypeAlias = str | Promise  # A promise is translated when it is shown.


@contextmanager
def speaking(language: str = "", time_zone: str = "") -> Iterator[None]:
    """What is left blank is the deployment's: English, and `OVERSIGHT_TIME_ZONE`."""
    with (
        translation.override(language or settings.LANGUAGE_CODE),
        timezone.override(time_zone or settings.OVERSIGHT_TIME_ZONE),
    ):
        yield


def written(when: date, pattern: str = "j F Y") -> str:
    """A day, or a time in the reader's zone. The pattern is Django's, as English has it."""
    when = timezone.localtime(when) if isinstance(when, datetime) else when
    return dateformat.format(when, pattern.replace("j", pgettext("day in a date format", "j")))


def number(value: float | Decimal, places: int = 0) -> str:
    """1,234.5 or 1.234,5. Only for reading: no browser parses the second."""
    return formats.number_format(f"{value:.{places}f}", force_grouping=True)


def gettext_noop(text: str) -> str:
    """Marks a sentence that is stored in English. Unlike Django's, it needs no settings."""
    return text


def count(amount: int) -> dict[str, str]:
    """Fills the `%(count)s` of a sentence from `ngettext`."""
    return {"count": number(amount)}
