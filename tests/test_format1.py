"""What release 0.1.0 stored (tests/format1) opens, resumes and verifies. Never write it anew."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client

from approvals import runs
from approvals.accounts.users import user_named
from approvals.models import Run
from audit import keys
from audit.access import operator
from audit.exports.formats import write_file
from audit.proof.__main__ import main as verify
from audit.witness import watch
from tests.format1.refunds import old_claim
from tests.support.driving import Driven, work

STORED = Path(__file__).with_name("format1")
KEY = (STORED / "log.key").read_text()
FLOWS = {"OVERSIGHT_FLOWS": "tests.format1.refunds"}


@pytest.fixture
def released(db):
    """The embedded database and its keys in the test's home, as 0.1.0 left them."""
    file = db.home / "oversight.sqlite3"
    connection.close()
    with closing(sqlite3.connect(":memory:")) as stored, closing(sqlite3.connect(file)) as live:
        stored.executescript((STORED / "database.sql").read_text("utf-8"))
        stored.backup(live)
    shutil.copytree(STORED / "keys", db.home / "keys", dirs_exist_ok=True)
    return file


def finish_and_verify(folder):
    fiona, frank, bot = (user_named(name) for name in ("fiona", "frank", "bot"))
    erased, voted, planning, doubted = (Driven(run.id) for run in Run.objects.order_by("id"))
    client = Client()
    client.force_login(frank)
    assert "Die Kanne kam zerbrochen an. Grüße" in client.get(f"/runs/{voted.id}").text
    assert (erased.status, erased.events()[0].erased) == ("completed", True)
    again = {"subjects": ["C-9"], "idempotency_key": "C-9"}
    assert runs.start(bot.actor, old_claim.name, {"message": "9 10.00"}, **again) == planning.id

    voted.approve(frank.actor)  # The second of two votes.
    planning.approve(fiona.actor).approve(frank.actor).approve(fiona.actor)
    receipt = {"order": 13, "amount": "30.00", "claimed": "2100-01-01"}
    doubted.decide("happened", frank.actor, result=receipt)
    work()
    assert voted.result == receipt | {"order": 7, "amount": "62.50"}
    assert planning.result == receipt | {"order": 9, "amount": "10.00"}
    assert doubted.result == receipt
    for run in (voted, planning, doubted):
        called = [each.entry["tool"] for each in run.events("tool.intent")]
        assert called == ["old_flag", "old_price", "old_transfer"]

    assert watch.check_all().faults == []
    write_file(folder / "now.zip", operator, "zip", {})
    since = ZipFile(STORED / "export.zip").extract("seal.txt", folder)
    assert verify([str(folder / "now.zip"), "--key", KEY, "--since", since]) == 0


@pytest.mark.once
def test_the_backup_by_0_2_0_is_restored(processes):
    new = {"OVERSIGHT_HOME": str(processes.folder / "new"), "DATABASE_URL": "", **FLOWS}
    restored = processes.run("restore", str(STORED / "backup.zip"), "--no-last-seal", **new)
    assert restored.returncode == 0, restored.stderr
    checked = processes.run("runs", "check", **new)
    assert checked.stdout == "Unfinished runs: 3. Newly unable to go on: 0.\n", checked.stderr


def test_the_export_verifies(capsys):
    assert verify([str(STORED / "export.zip"), "--key", KEY]) == 0
    assert "Entries: 71. Streams: 11. Erased: 18." in capsys.readouterr().out


@pytest.mark.once
def test_the_database_is_checked_migrated_and_resumed(released, processes):
    def dump():
        with closing(sqlite3.connect(released)) as live:
            return [*live.iterdump()]

    before = dump()
    checked = processes.run("runs", "check", **FLOWS)
    assert checked.stdout == "Unfinished runs: 3. Newly unable to go on: 0.\n", checked.stderr
    assert dump() == before
    call_command("migrate", verbosity=0)
    finish_and_verify(processes.folder)


@pytest.mark.servers
def test_the_database_moves_to_postgresql_and_goes_on_there(released, processes):
    assert processes.run("migrate", DATABASE_URL="").returncode == 0
    with closing(sqlite3.connect(released)) as server:
        server.execute("SELECT 1 FROM audit_entry").fetchone()
        assert "Stop every process that uses" in processes.run("move").stderr
    origin = keys.signer_key().name
    moved = processes.run("move")
    assert "The log is intact. Entries: 72." in moved.stdout, moved.stderr
    assert not released.exists()
    released.with_suffix(".sqlite3.moved").unlink()
    finish_and_verify(processes.folder)
    assert keys.verifier_key().name == origin
