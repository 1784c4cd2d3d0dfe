"""Reading the keys in OVERSIGHT_HOME, and hashing with one. Nothing here needs the database."""

import hmac
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from django.conf import settings

from audit.errors import Refused

HASH_KEY = "hash.key"
KEY_BYTES = 32
RESTORE = "Restore it from a backup, or set OVERSIGHT_HOME to this database's home."

T = TypeVar("T")


class KeyUnusable(Refused):
    status = 503
    code = "key_unusable"


def path(name: str) -> Path:
    return Path(settings.OVERSIGHT_HOME, "keys", name)


def keyed_hash(purpose: str, value: str) -> str:
    """Names a value in permanent records, so that nobody without the key can test a guess."""
    message = f"{len(purpose)}:{purpose}{value}".encode(errors="surrogatepass")
    return hmac.digest(read(HASH_KEY, _parse_hash_key), message, "sha256").hex()


def _parse_hash_key(content: bytes) -> bytes:
    key = bytes.fromhex(content.decode())
    if len(key) != KEY_BYTES:
        raise ValueError
    return key


def read(name: str, parse: Callable[[bytes], T]) -> T:
    file = path(name)
    try:
        return parse(file.read_bytes())
    except FileNotFoundError:
        raise KeyUnusable(
            f"{file} is missing. `oversight migrate` makes it once, for a new log. {RESTORE}"
        ) from None
    except OSError as error:
        raise KeyUnusable(f"{file} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise KeyUnusable(f"{file} is damaged or belongs to another log. {RESTORE}") from None
