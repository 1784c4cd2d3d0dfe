"""What an event holds in place of a file's bytes (docs/files.md)."""

import os
import re
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from audit.errors import Invalid, TooLarge
from audit.values import Json

MARK = "file_digest"
MAX_BYTES = 20 * 2**20
MAX_NAME = 255
PDF, UNKNOWN = "application/pdf", "application/octet-stream"
DIGEST = "[0-9a-f]{64}"
# The types that are drawn, and how their bytes begin.
SIGNATURES = {
    PDF: rb"\s{0,1000}%PDF-",
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,99}/[a-z0-9][a-z0-9.+_-]{0,99}")
_FIELDS = {MARK: str, "name": str, "media_type": str, "size": int}

Reference = dict[str, Any]


@dataclass(frozen=True)
class Content:
    reference: Reference
    salt: str
    data: bytes = field(repr=False)


def digest_of(salt: str, data: bytes) -> str:
    """Salted like a body's: it names one file, and tells nothing once that file is gone."""
    digest = sha256(bytes.fromhex(salt))
    digest.update(data)
    return digest.hexdigest()


def content_of(data: bytes, name: str, declared: str = "") -> Content:
    if len(data) > MAX_BYTES:
        raise TooLarge(f"A file may have at most {MAX_BYTES:,} bytes.")
    if not 0 < len(name) <= MAX_NAME or re.search(r"[\x00-\x1f\x7f/\\\ud800-\udfff]", name):
        raise Invalid(
            f"A file's name needs 1 to {MAX_NAME} characters, and no slash or control character."
        )
    salt = os.urandom(16).hex()
    described = {"name": name, "media_type": _media_type(data, declared), "size": len(data)}
    return Content({MARK: digest_of(salt, data), **described}, salt, data)


def _media_type(data: bytes, declared: str) -> str:
    """The bytes decide whether it is a PDF or a photo, whatever the sender says."""
    for media_type, signature in SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return media_type
    declared = declared.partition(";")[0].strip().lower()
    return declared if _MEDIA_TYPE.fullmatch(declared) and declared not in SIGNATURES else UNKNOWN


def is_reference(value: Json) -> bool:
    """By its form alone. Anyone can write one, so it proves no right to the file."""
    return (
        isinstance(value, dict)
        and MARK in value
        and {name: type(item) for name, item in value.items()} == _FIELDS
        and bool(re.fullmatch(DIGEST, value[MARK]))
    )


def references_in(value: Json) -> list[Reference]:
    """Each once, in order."""
    found: dict[tuple[Any, ...], Reference] = {}
    ahead = [value]
    while ahead:
        part = ahead.pop()
        if is_reference(part):
            found.setdefault(tuple(part[name] for name in _FIELDS), part)
        elif isinstance(part, dict | list | tuple):
            ahead += reversed([*part.values()] if isinstance(part, dict) else part)
    return list(found.values())
