import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from textwrap import dedent

import pytest
from django.db import DatabaseError, connection, transaction

from audit import keys, sealer
from audit.connections import hand_back
from audit.models import Entry, Leaf, Node, Unsealed
from audit.proof import merkle
from audit.proof.notes import open_seal
from audit.sealer import Inconsistent, seal
from audit.witness.watch import check_all
from tests.audit.stored import fill, tamper, verified
from tests.support.servers import postgres_programs

REWRITE = "UPDATE audit_entry SET line = replace(line, 'system', 'nobody') WHERE seq = {}"


def leaves():
    lines = Leaf.objects.order_by("index").values_list("entry__line", flat=True)
    return [merkle.leaf_hash(line.encode()) for line in lines]


def start(processes, script):
    imports = "from audit import sealer\nfrom tests.audit.stored import fill\n"
    return processes.start("shell", "--no-imports", "-c", imports + dedent(script))


def dump_and_restore(backend):
    """Through SQL text into an emptied database, as an operator moves to a new server."""
    connection.close()
    if not backend.postgres:
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as live:
            dump = "\n".join(live.iterdump())
            with closing(sqlite3.connect(":memory:")) as restored:
                restored.executescript(dump)
                restored.backup(live)
        return
    hand_back()
    connection.close_pool()
    programs, url = postgres_programs(), backend.postgres.url
    dump = subprocess.check_output([programs / "pg_dump", "--clean", "--exclude-schema=fresh", url])
    restore = [programs / "psql", "-Xq1", "-v", "ON_ERROR_STOP=1", url]
    subprocess.run(restore, input=dump, check=True, stdout=subprocess.DEVNULL)


def test_a_seal_covers_every_committed_entry(db, monkeypatch):
    monkeypatch.setattr(sealer, "BATCH", 4)
    assert seal().root == merkle.EMPTY_ROOT
    for count in (1, 4, 9):
        fill("a", count)
        fill("b", count)
        sealed = seal()
        assert (sealed.size, sealed.root) == (Entry.objects.count(), merkle.root_of(leaves()))
        assert open_seal(sealed.note, keys.verifier_key()) == sealed == keys.last_seal()
    assert not Unsealed.objects.exists()


def test_with_nothing_new_nothing_is_written(db):
    fill("a")
    sealed, written = seal(), keys.path(keys.LAST_SEAL).stat()
    assert seal() == sealed
    assert keys.path(keys.LAST_SEAL).stat().st_mtime_ns == written.st_mtime_ns


def test_proofs_come_from_the_stored_tree(db):
    seals = []
    for count in (255, 1, 300, 477):
        fill("a", count)
        seals.append(seal())
    last, hashes = seals[-1], leaves()
    assert Node.objects.count() == 4 + 2 + 1
    for index in (0, 255, 256, 700, 1024, 1032):
        proof = merkle.inclusion_proof(index, last.size, sealer.subtree)
        merkle.verify_inclusion(index, last.size, hashes[index], proof, last.root)
    for old in seals:
        proof = merkle.consistency_proof(old.size, last.size, sealer.subtree)
        merkle.verify_consistency(old.size, last.size, proof, old.root, last.root)


def test_an_uncommitted_tree_is_not_signed(db):
    with transaction.atomic(), pytest.raises(RuntimeError, match="committed"):
        fill("a")
        seal()
    assert keys.last_seal().size == 0


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ('DELETE FROM audit_leaf WHERE "index" >= 258', "cut short"),
        ('DELETE FROM audit_leaf WHERE "index" = 257', "entries 257 to 260 were deleted"),
        ("DELETE FROM audit_entry WHERE seq = 259", "entries 257 to 260 were deleted"),
        (REWRITE.format(259), "rewritten"),
        (f"UPDATE audit_node SET hash = '{'0' * 64}'", "rewritten"),
        ("DELETE FROM audit_node", "hash of entries 1 to 256 is gone"),
    ],
)
def test_a_truncated_or_rewritten_database_is_not_signed(db, statement, cause):
    fill("a", 260)
    before = seal()
    tamper(statement)
    fill("b", 10)
    with pytest.raises(Inconsistent, match=cause):
        seal()
    assert keys.last_seal() == before
    assert Unsealed.objects.count() == 10


def test_truncation_shows_on_an_idle_log(db):
    fill("a", 3)
    seal()
    tamper("DELETE FROM audit_leaf", "DELETE FROM audit_entry")
    with pytest.raises(Inconsistent, match="covers 3 entries and the database's tree has 0"):
        seal()


def test_a_rewrite_under_a_stored_hash_never_enters_a_seal(db):
    fill("a", 260)
    seal()
    original = leaves()
    tamper(REWRITE.format(5))
    fill("b")
    assert seal().root == merkle.root_of([*original, leaves()[-1]]) != merkle.root_of(leaves())


@pytest.mark.servers
def test_an_entry_that_commits_after_a_higher_id_is_sealed(db):
    inserted, may_commit = threading.Event(), threading.Event()

    def slow_writer():
        with transaction.atomic():
            fill("slow")
            inserted.set()
            may_commit.wait(30)
        connection.close()

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(slow_writer)
        assert inserted.wait(30)
        fill("quick")
        first = seal()
        may_commit.set()
        writer.result()
    assert (first.size, seal().size) == (1, 2)
    quick, slow = Leaf.objects.order_by("index")
    assert slow.entry_id < quick.entry_id
    assert verified(first).seal.size == 3


def test_eight_processes_append_and_seal_at_once_and_a_restored_dump_carries_on(processes):
    script = """
        import os, pathlib, time
        pathlib.Path(f"{os.getpid()}.ready").touch()
        while len(list(pathlib.Path().glob("*.ready"))) < 8:
            time.sleep(0.02)
        for turn in range(20):
            fill("shared", 2)
            fill(f"own-{os.getpid()}")
            if turn % 4 == 3:
                pathlib.Path(f"{os.getpid()}-{turn}.seal").write_bytes(sealer.seal().note)
    """
    writers = [start(processes, script) for _ in range(8)]
    assert [writer.wait(120) for writer in writers] == [0] * 8
    assert keys.last_seal().size == Entry.objects.count() == 8 * 20 * 3
    assert not Unsealed.objects.exists()
    key = keys.verifier_key()
    seals = [open_seal(path.read_bytes(), key) for path in processes.folder.glob("*.seal")]
    assert len(seals) == 8 * 5
    assert verified(*seals).streams == 8 + 2

    fill("shared", 3)
    dump_and_restore(processes.backend)
    assert Unsealed.objects.count() == 3
    fill("shared")
    assert check_all() == (8 * 20 * 3 + 1 + 4, [])
    assert verified(*seals).entries == Entry.objects.count()
    assert not Unsealed.objects.exists()
    with pytest.raises(DatabaseError, match="append-only"):
        Entry.objects.update(actor="other")


@pytest.mark.parametrize(
    ("function", "when"),
    [
        ("sealer.query", "arguments[0] == sealer.DEQUEUE and (calls := calls + 1) == 2"),
        ("sealer._extend", "True"),
        ("sealer.write_private", "True"),
    ],
    ids=["inside a batch", "before hashing", "before keeping the seal"],
)
def test_a_killed_sealer_leaves_nothing_to_repair(processes, function, when):
    fill("a", 10)
    before = seal()
    fill("a", 300)
    script = f"""
        import os
        sealer.BATCH, calls, real = 100, 0, {function}
        def die(*arguments):
            global calls
            if {when}:
                os.kill(os.getpid(), {signal.SIGKILL})
            return real(*arguments)
        {function} = die
        sealer.seal()
    """
    assert start(processes, script).wait(60) == -signal.SIGKILL
    assert keys.last_seal() == before
    assert seal().size == 310
    assert verified(before).seal.size == 311
