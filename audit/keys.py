"""The log's secrets and its last seal, kept outside the database (docs/proof.md)."""

import secrets

from audit.files import write_private
from audit.key_files import HASH_KEY, KEY_BYTES, RESTORE, KeyUnusable, keyed_hash, path, read
from audit.models import Entry, KeyRecord
from audit.proof.merkle import EMPTY_ROOT
from audit.proof.notes import Seal, SignerKey, VerifierKey, open_seal, sign_seal

SEAL_KEY = "seal.key"
LAST_SEAL = "last-seal.txt"


def signer_key() -> SignerKey:
    return read(SEAL_KEY, lambda content: SignerKey.parse(content.decode()))


def verifier_key() -> VerifierKey:
    """Refuses keys other than those that this database's log was begun with."""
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


def prepare() -> None:
    """Makes the keys for a new log. For any other, insists that they are still there."""
    if not KeyRecord.objects.exists() and not Entry.objects.exists():
        _create()
    verifier_key()
    last_seal()


def _create() -> None:
    # No file is replaced and the record comes last, so an interrupted attempt can be repeated.
    fresh = SignerKey(f"oversight/{secrets.token_hex(16)}", secrets.token_bytes(KEY_BYTES))
    write_private(path(SEAL_KEY), f"{fresh.secret_text()}\n".encode(), replace=False)
    write_private(path(HASH_KEY), f"{secrets.token_hex(KEY_BYTES)}\n".encode(), replace=False)
    key = signer_key()
    write_private(path(LAST_SEAL), sign_seal(0, EMPTY_ROOT, key).note, replace=False)
    KeyRecord.objects.get_or_create(verifier=str(key.verifier()), hash_check=_hash_check())


def _hash_check() -> str:
    return keyed_hash("key check", "")
