import hmac
import shutil
import stat

import pytest
from django.core.management import CommandError, call_command

from audit import keys
from audit.key_files import KeyUnusable, keyed_hash
from audit.models import KeyRecord
from audit.proof.merkle import EMPTY_ROOT
from audit.proof.notes import sign_seal
from audit.sealer import seal
from tests.audit.exports import SIGNER
from tests.audit.stored import fill

FILES = [keys.SEAL_KEY, keys.HASH_KEY, keys.LAST_SEAL]


def migrate():
    call_command("migrate", verbosity=0)


def contents():
    return [keys.path(name).read_bytes() for name in FILES]


def test_keys_are_private_and_made_once(db):
    before = contents()
    migrate()
    assert contents() == before
    assert {stat.S_IMODE(keys.path(name).stat().st_mode) for name in FILES} == {0o600}


def test_a_keyed_hash_depends_on_key_purpose_and_value(db):
    key = bytes.fromhex(keys.path(keys.HASH_KEY).read_text())
    assert keyed_hash("subject", "ada") == hmac.digest(key, b"7:subjectada", "sha256").hex()
    pairs = [("a", "bc"), ("ab", "c"), ("a", "\0"), ("a", "\ud800"), ("a", "\\ud800")]
    assert len({keyed_hash(*pair) for pair in pairs}) == len(pairs)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("entries", [0, 1])
def test_a_missing_key_is_never_replaced(db, name, entries):
    if entries:
        fill("a")
    keys.path(name).unlink()
    with pytest.raises(CommandError, match=f"{name} is missing"):
        migrate()
    with pytest.raises(KeyUnusable, match=f"{name} is missing"):
        keyed_hash("a", "b") if name == keys.HASH_KEY else seal()
    assert not keys.path(name).exists()


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_key_is_named(db, name):
    keys.path(name).write_bytes(b"")
    with pytest.raises(CommandError, match=f"{name} is damaged"):
        migrate()


def test_a_log_in_use_gets_no_new_keys_even_without_its_record(db):
    fill("a")
    KeyRecord.objects.all().delete()
    shutil.rmtree(keys.path(""))
    with pytest.raises(CommandError, match="is missing"):
        migrate()
    with pytest.raises(KeyUnusable, match="is missing"):
        seal()
    assert not keys.path("").exists()


def test_an_interrupted_first_migration_is_finished_by_the_next(db):
    key = keys.verifier_key()
    KeyRecord.objects.all().delete()
    keys.path(keys.LAST_SEAL).unlink()
    migrate()
    assert (keys.verifier_key(), keys.last_seal().size) == (key, 0)


def test_the_keys_of_another_log_do_not_sign_this_one(db):
    fill("a")
    keys.path(keys.SEAL_KEY).write_text(SIGNER.secret_text())
    keys.path(keys.LAST_SEAL).write_bytes(sign_seal(0, EMPTY_ROOT, SIGNER).note)
    with pytest.raises(KeyUnusable, match=r"seal\.key is not the key of this database"):
        seal()


def test_another_hash_key_is_refused(db):
    keys.path(keys.HASH_KEY).write_text("00" * 32)
    with pytest.raises(CommandError, match=r"hash\.key is not the key of this database"):
        migrate()
