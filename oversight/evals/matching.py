"""Whether a value is what a case expects."""

import re
from decimal import Decimal
from typing import Any

# With no leading zero, so that the ids 007 and 7 stay apart.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def matches(expected: Any, found: Any) -> bool:
    """An object may have further keys. A decimal is stored as text, so 12.5 matches "12.50"."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(
            key in found and matches(value, found[key]) for key, value in expected.items()
        )
    if isinstance(expected, list):
        same_length = isinstance(found, list) and len(found) == len(expected)
        return same_length and all(map(matches, expected, found))
    if isinstance(found, bool) or isinstance(expected, bool):
        return str(expected).lower() == str(found).lower()
    if _NUMBER.fullmatch(str(expected)) and _NUMBER.fullmatch(str(found)):
        return Decimal(str(expected)) == Decimal(str(found))
    return bool(expected == found)
