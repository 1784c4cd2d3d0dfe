"""Keeps Oversight's own keys and tokens out of the log, whoever echoes them."""

import re
from collections.abc import Iterable

import orjson

from audit.values import Json

REMOVED = "[secret removed]"
# Anything shorter may be an ordinary word, which must stay in the log.
MIN_LENGTH = 16

# Tokens are stored only as digests, so they are known by their shape.
_SHAPES = {b"ovs_": r"ovs_[0-9a-f]{64}", b"sk-ant-": r"sk-ant-[\w-]{20,}"}
_patterns = dict(_SHAPES)
_anything = re.compile("|".join(_patterns.values()))


def protect(secrets: Iterable[str]) -> None:
    global _patterns, _anything
    # With its longest first, so that a URL goes whole and not just its password.
    known = sorted((each for each in secrets if len(each) >= MIN_LENGTH), key=len, reverse=True)
    _patterns = {orjson.dumps(each)[1:-1]: re.escape(each) for each in known} | _patterns
    _anything = re.compile("|".join(_patterns.values()))


def scrubbed(value: Json, as_json: bytes) -> Json:
    """The value itself, at the cost of a few searches of its JSON, unless it holds a secret."""
    if max(map(as_json.find, _patterns)) < 0:
        return value
    clean = _without_secrets(value)
    return value if clean == value else clean


def _without_secrets(value: Json) -> Json:
    if isinstance(value, dict):
        return {_without_secrets(key): _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    return _anything.sub(REMOVED, value) if isinstance(value, str) else value
