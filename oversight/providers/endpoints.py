"""What the providers share over HTTP: keys, addresses, and which failures pass."""

import math
import os
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from oversight.providers.base import ProviderError

CONNECT_SECONDS = 5
REQUEST_SECONDS: float = 600


def key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ProviderError(f"{variable} holds characters that no key has.")
    return key


def checked_url(url: str, variable: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ProviderError(f"{variable} must start with https:// or http://.")
    return url


def is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def failure(
    message: str, key: str, transient: bool, request_id: str | None, retry_after: str = ""
) -> ProviderError:
    """Raise it `from None`: the SDK's own error may quote the key."""
    return ProviderError(
        (message.replace(key, "[key]") if key else message)[:1000],
        transient=transient,
        retry_after=_seconds(retry_after),
        request_id=request_id,
    )


def _seconds(retry_after: str) -> float | None:
    """The header holds either seconds or a date."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
        if math.isfinite(seconds):
            return max(seconds, 0)
    return None
