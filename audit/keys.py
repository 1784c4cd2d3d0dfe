"""The log's secrets and its last seal, kept outside the database (docs/proof.md)."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from audit.files import write_private
from audit.key_files import HASH_KEY, KEY_BYTES, RESTORE, KeyUnusable, keyed_hash, path, read
from audit.models import Entry, KeyRecord
from audit.proof.merkle import EMPTY_ROOT
from audit.proof.notes import Seal, SignerKey, VerifierKey, open_seal, sign_seal

SEAL_KEY = "seal.key"
NEXT_KEY = "next-seal.key"
LAST_SEAL = "last-seal.txt"
LOCK = "seal.lock"


def signer_key(name: str = SEAL_KEY) -> SignerKey:
    return read(name, lambda content: SignerKey.parse(content.decode()))


def verifier_key() -> VerifierKey:
    """Refuses keys other than those that this database records as its log's."""
    key = signer_key().verifier()
    record = KeyRecord.objects.filter(verifier=str(key)).first()
    if record is None:
        raise KeyUnusable(f"{path(SEAL_KEY)} is not the key of this database's log. {RESTORE}")
    if record.hash_check != _hash_check():
        raise KeyUnusable(f"{path(HASH_KEY)} is not the key of this database's log. {RESTORE}")
    return key


def last_seal() -> Seal:
    key = signer_key().verifier()
    return read(LAST_SEAL, lambda note: open_seal(note, key))


@contextmanager
def held() -> Iterator[None]:
    """Keeps out other sealers and rotations. The system frees the lock when its holder dies."""
    # Without keys there may be no folder for the lock either.
    signer_key()
    lock = os.open(path(LOCK), os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _finish_rotation()
        yield
    finally:
        os.close(lock)


def _finish_rotation() -> None:
    """An unrecorded key is left alone: the commit that records it may still be on its way."""
    if path(NEXT_KEY).exists():
        key = signer_key(NEXT_KEY)
        if KeyRecord.objects.filter(verifier=str(key.verifier())).exists():
            keep(SEAL_KEY, key)
            path(NEXT_KEY).unlink()


def keep(name: str, key: SignerKey, *, replace: bool = True) -> None:
    write_private(path(name), f"{key.secret_text()}\n".encode(), replace=replace)


def checked() -> tuple[VerifierKey, Seal]:
    """The key and the last seal, which no rotation comes between."""
    with held():
        return verifier_key(), last_seal()


def prepare() -> None:
    """Makes the keys for a new log. For any other, insists that they are still there."""
    if not KeyRecord.objects.exists() and not Entry.objects.exists():
        _create()
    checked()


def for_new_origin() -> SignerKey:
    return SignerKey(f"oversight/{secrets.token_hex(16)}", secrets.token_bytes(KEY_BYTES))


def _create() -> None:
    # No file is replaced and the record comes last, so an interrupted attempt can be repeated.
    keep(SEAL_KEY, for_new_origin(), replace=False)
    write_private(path(HASH_KEY), f"{secrets.token_hex(KEY_BYTES)}\n".encode(), replace=False)
    key = signer_key()
    write_private(path(LAST_SEAL), sign_seal(0, EMPTY_ROOT, key).note, replace=False)
    KeyRecord.objects.get_or_create(verifier=str(key.verifier()), hash_check=_hash_check())


def _hash_check() -> str:
    return keyed_hash("key check", "")
