import io
import os
import shlex
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import orjson
import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from audit import export, keys, log
from audit.access import Actor, Role, operator
from audit.errors import Forbidden, Refused
from audit.events import event
from audit.exports.formats import write_file
from audit.models import Body, Entry
from audit.proof.__main__ import main
from audit.proof.archive import BadExport
from audit.proof.verify import verify
from audit.sealer import Inconsistent, seal
from tests.audit.exports import KEY, Export, zipped
from tests.audit.stored import exported, fill, tamper, verified
from tests.support.backend import ROOT


def test_an_export_holds_the_log_and_the_record_of_itself(db, monkeypatch):
    monkeypatch.setattr(export, "BATCH", 2)
    texts = ["退款 🙂", "\0\n\r\u2028", "=1+1", "long" * export.SHORT_BODY]
    log.record("a", *(event("tool.result", {"text": text}) for text in texts))
    file = exported()
    assert verify(file, keys.verifier_key()).seal == keys.last_seal()
    archive = ZipFile(file)
    assert archive.namelist() == ["entries.jsonl", "bodies.jsonl", "seal.txt"]
    entries, bodies = (archive.read(name).splitlines() for name in archive.namelist()[:2])
    assert entries == [entry.line.encode() for entry in Entry.objects.order_by("id")]
    assert [orjson.loads(orjson.loads(line)["body"])["text"] for line in bodies[:-1]] == texts
    last = orjson.loads(entries[-1])
    assert (last["stream"], last["type"], last["actor"]) == ("log", "log.exported", "operator")


def test_writers_carry_on_while_an_export_streams(db, monkeypatch):
    monkeypatch.setattr(export, "BATCH", 2)
    fill("a", 5)
    sent = io.BytesIO()

    def write_and_seal():
        fill("a")
        seal()
        connection.close()

    class Download(io.RawIOBase):
        def write(self, data):
            pool.submit(write_and_seal).result(30)
            return sent.write(data)

    with ThreadPoolExecutor(1) as pool:
        export.export_zip(Download(), operator)
    during = verify(sent, keys.verifier_key()).seal
    assert during.size == 6 < keys.last_seal().size
    assert verified(during).streams == 2


@pytest.mark.parametrize("role", [Role.REVIEWER, Role.AGENT])
def test_an_export_needs_a_role(db, role):
    with pytest.raises(Forbidden):
        export.export_zip(io.BytesIO(), Actor("u1", "Ada", frozenset({role})))
    assert log.read("log") == []


def test_a_deleted_body_verifies_once_an_erasure_names_it(db):
    fill("a", 3)
    Body.objects.filter(stream="a", seq=2).delete()
    with pytest.raises(BadExport, match=r"line 2 .* has no body"):
        verified()
    log.record("log", event("content.erased", {"erased": {"a": [2]}}))
    assert verified().erased == 1


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE audit_entry SET line = replace(line, 'system', 'nobody') WHERE seq = 5",
        "UPDATE audit_body SET text = '{}' WHERE seq = 5",
        "DELETE FROM audit_entry WHERE seq = 5",
    ],
)
def test_the_verifier_names_an_old_entry_changed_in_the_database(db, statement):
    fill("a", 260)
    seal()
    tamper(statement)
    with pytest.raises(BadExport, match="The entry on line 5 "):
        verified()


@pytest.mark.parametrize(
    ("kept", "message"), [(2, "cut short after line 4"), (5, "Lines 1 to 5 are not what")]
)
def test_history_that_the_key_holder_redid_fails_against_an_earlier_seal(db, kept, message):
    empty = seal()
    fill("a", 5)
    earlier = seal()
    tamper(*(f"DELETE FROM audit_{table}" for table in ("leaf", "entry", "body", "stream")))
    keys.path(keys.LAST_SEAL).write_bytes(empty.note)
    fill("a", kept)
    assert verified().entries == kept + 1
    with pytest.raises(BadExport, match=message):
        verified(earlier)


def test_a_failed_export_leaves_the_earlier_file_and_no_other(db, tmp_path):
    path = tmp_path / "log.zip"
    write_file(path, operator, "zip", {})
    before = path.read_bytes()
    tamper("DELETE FROM audit_leaf")
    with pytest.raises(Inconsistent):
        write_file(path, operator, "zip", {})
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
    assert len(log.read("log")) == 1


@pytest.mark.parametrize(
    ("name", "cause"), [("absent/log.zip", "cannot be written: No such"), (".", "not a regular")]
)
def test_a_place_that_cannot_be_written_is_refused(db, tmp_path, name, cause):
    with pytest.raises(Refused, match=cause):
        write_file(tmp_path / name, operator, "zip", {})
    assert log.read("log") == []


@pytest.mark.once
def test_the_documented_commands(processes):
    fill("a", 3)
    folder, first = processes.folder, keys.verifier_key()
    page = (ROOT / "docs" / "proof.md").read_text()
    scripts = [part.partition("```")[0] for part in page.split("```sh\n")[1:]]
    command = shlex.join([sys.executable, str(ROOT / "manage.py")])
    done = subprocess.run(
        ["sh", "-ec", "\n".join([f'oversight() {{ {command} "$@"; }}', *scripts])],
        env=processes.backend.environment(
            PATH=os.pathsep.join([os.path.split(sys.executable)[0], os.defpath])
        ),
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Entries: 4. Streams: 2. Erased: 0." in done.stdout
    assert "only extended since the seal of size 4" in done.stdout
    assert "The log is intact. Entries: 5." in done.stdout
    assert "The given key has handed over" in done.stdout
    printed = [(folder / name).read_text() for name in ("log.key", "new.key")]
    assert printed == [f"{first}\n", f"{keys.verifier_key()}\n"]
    assert stat.S_IMODE((folder / "log.zip").stat().st_mode) == 0o600


def test_the_command_explains_itself_and_its_refusals(processes):
    assert "verify" in processes.run("audit", "--help").stdout
    keys.path(keys.SEAL_KEY).unlink()
    done = processes.run("audit", "export", "--out", "log.zip")
    assert done.returncode == 1
    assert "seal.key is missing" in done.stderr and "Traceback" not in done.stderr
    assert list(processes.folder.iterdir()) == []
    with pytest.raises(CommandError, match=r"seal\.key is missing"):
        call_command("audit", "check")


def test_verifying_needs_no_environment_and_makes_no_home(tmp_path):
    built = Export("aab")
    path = tmp_path / "log.zip"

    def run():
        path.write_bytes(zipped(built.members()).getvalue())
        command = [sys.executable, ROOT / "manage.py", "audit", "verify", path, "--key", str(KEY)]
        return subprocess.run(command, env={}, cwd=tmp_path, capture_output=True, text=True)

    assert run().returncode == 0
    built.change(1, actor="other")
    done = run()
    assert done.returncode == 1
    assert done.stderr.startswith("Verification failed. The entry on line 1 (stream 'a', seq 1)")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log.zip", "--key", "nonsense"], "A key has the form"),
        (["absent.zip", "--key", str(KEY)], "absent.zip"),
        (["log.zip", "--key", str(KEY), "--since", "log.zip"], "log.zip is not a seal"),
    ],
)
def test_a_mistake_in_the_command_is_not_called_tampering(
    tmp_path, monkeypatch, capsys, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.zip").write_bytes(zipped(Export("a").members()).getvalue())
    assert main(arguments) == 2
    assert cause in capsys.readouterr().err
