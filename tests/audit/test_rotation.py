import threading
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pytest

from audit import keys, log, rotation
from audit.access import Actor, Role, operator
from audit.errors import Forbidden
from audit.key_files import KeyUnusable, path
from audit.proof.__main__ import main
from audit.proof.archive import BadExport
from audit.proof.handovers import as_lines, sign_handover
from audit.proof.notes import SignerKey
from audit.proof.verify import verify
from audit.rotation import rotate
from audit.sealer import seal
from tests.audit.exports import KEY, SIGNER, Export, zipped
from tests.audit.stored import exported, fill
from tests.audit.test_filtered import filtered
from tests.support.threads import apart

NEW, THIEF = (SignerKey(KEY.name, bytes([n]) * 32) for n in (1, 2))


def test_exports_verify_with_any_key_and_since_across_rotations(db, tmp_path, capsys):
    fill("a", 3)
    first, old = keys.verifier_key(), exported()
    (tmp_path / "old.txt").write_bytes(ZipFile(old).read("seal.txt"))
    second, third = rotate(operator), rotate(operator)
    assert len({first, second, third}) == 3 and keys.verifier_key() == third
    assert [(e.type, e.entry["actor"]) for e in log.read("keys")] == [
        ("key.rotated", "operator")
    ] * 2
    assert verify(old, first).entries == 4
    (tmp_path / "new.zip").write_bytes(exported().getvalue())
    for key in (first, second, third):
        since = ["--since", str(tmp_path / "old.txt")]
        assert main([str(tmp_path / "new.zip"), "--key", str(key), *since]) == 0
        said = capsys.readouterr().out
        assert "only extended since the seal of size 4" in said
        assert (str(third) in said) == (key != third)
    assert verify(filtered(stream="a"), first).entries == 4


def test_only_an_admin_rotates_and_only_a_key_that_is_there(db):
    with pytest.raises(Forbidden):
        rotate(Actor("u1", "Carla", frozenset({Role.COMPLIANCE})))
    path(keys.SEAL_KEY).unlink()
    with pytest.raises(KeyUnusable, match=r"seal\.key is missing"):
        rotate(operator)
    assert not path(keys.SEAL_KEY).exists() and not path(keys.NEXT_KEY).exists()


def test_a_retired_key_from_a_backup_signs_nothing(db):
    backup = {name: path(name).read_bytes() for name in (keys.SEAL_KEY, keys.LAST_SEAL)}
    rotate(operator)
    for name, content in backup.items():
        path(name).write_bytes(content)
    with pytest.raises(KeyUnusable, match="not the key of this database"):
        seal()


@pytest.mark.parametrize(
    ("module", "function", "call", "rotated"),
    [
        (keys, "keep", 1, False),
        (rotation, "write_private", 1, False),
        (log, "record", 1, False),
        (keys, "_finish_rotation", 2, False),
        (keys, "signer_key", None, True),
        (keys, "keep", 2, True),
    ],
)
def test_a_rotation_that_dies_leaves_a_log_that_seals(
    db, monkeypatch, module, function, call, rotated
):
    """Dies just after the call of that number, or, without one, just after the commit."""
    fill("a")
    first, before, real, calls = keys.verifier_key(), seal(), getattr(module, function), []

    def die(*arguments, **options):
        calls.append(result := real(*arguments, **options))
        if len(calls) == call or (call is None and log.read("keys")):
            raise SystemExit
        return result

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(module, function, die)
        rotate(operator)
    keys.prepare()
    assert (keys.verifier_key() != first, len(log.read("keys"))) == (rotated, int(rotated))
    for key in (keys.verifier_key(), first, rotate(operator)):
        assert verify(exported(), key, [before]).seal == keys.last_seal()


def test_rotating_beside_a_running_sealer(db):
    first, stop, seals = keys.verifier_key(), threading.Event(), []

    def keep_sealing():
        while not stop.is_set():
            fill("a")
            seals.append(seal())

    with ThreadPoolExecutor() as pool:
        sealing = pool.submit(apart(keep_sealing))
        try:
            for each in [pool.submit(apart(rotate), operator) for _ in range(3)]:
                each.result(60)
        finally:
            stop.set()
        sealing.result(60)
    assert len(log.read("keys")) == 3
    assert verify(exported(), first, seals).seal == keys.last_seal()


def test_a_hand_over_binds_the_keys_and_the_history():
    export = Export("ab")
    honest = sign_handover(SIGNER, NEW, export.sign())

    def check(signer, key, *notes):
        export.sign(signer)
        return verify(zipped([*export.members(), ("handovers.jsonl", as_lines(notes))]), key)

    def fails(message, *arguments):
        with pytest.raises(BadExport, match=message):
            check(*arguments)

    assert check(NEW, KEY, honest).entries == 2
    stolen = sign_handover(SIGNER, THIEF, export.sign())
    fails("seal.txt is not valid", SIGNER, NEW.verifier(), honest)
    fails("from or to the given key", THIEF, NEW.verifier(), stolen)
    fails("does not continue", THIEF, NEW.verifier(), honest, stolen)
    lines = honest.splitlines(keepends=True)
    fails("No signature is by", NEW, KEY, "".join(lines[:-1]))
    fails("No signature is by", NEW, KEY, "".join(lines[:-2] + lines[-1:]))
    fails("a title, two keys", NEW, KEY, "text")
    fails("not a JSON string", NEW, KEY, 7)
    export.change(1, actor="other")
    export.add("c", "tool.result", {})
    fails("rewritten and signed again", NEW, KEY, honest)
