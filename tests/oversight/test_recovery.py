"""Backup and restore (docs/recovery.md). The move to PostgreSQL is in tests/test_format1.py."""

import shlex
import shutil
import threading
from zipfile import ZipFile

import pytest
from django.core.management import CommandError, call_command
from django.db import connections

from approvals import control, steering
from approvals.accounts import invitations
from approvals.models import Invitation, Run
from audit import jobs, key_files, keys, log, rotation, sealer
from audit.access import operator
from audit.erasure import retention
from audit.errors import Refused
from audit.events import event
from audit.exports.formats import write_file
from audit.models import Entry, Hold, Job
from audit.proof.__main__ import main as verify
from audit.stored_files import store
from audit.witness import watch
from oversight import Effect, File, Rejected, approve_plan, flow, review, tool
from oversight.monitoring import index
from oversight.recovery import tables
from oversight.recovery.backup import back_up
from oversight.recovery.restore import restore
from oversight.register import firings
from oversight.undo.writes import Fate, writes_in
from tests.audit.exports import zipped
from tests.audit.test_report import missing, report
from tests.support.driving import publish, reviewer, run, start, work
from tests.support.flows import mailing, pay, payment, repayment, send_mail
from tests.support.ledger import noted, set_switch
from tests.test_docs import blocks

EVERY_BYTE = bytes(range(256))
FINANCE = "rules:\n  - {ask: pay, reviewers: finance, quorum: 2}"
FIONA, FRANK = reviewer("fiona", "finance"), reviewer("frank", "finance")


@tool(effect=Effect.READ)
def scan() -> File:
    return File.of(EVERY_BYTE, "scan.bin")


@flow(tools=[scan])
def scanning() -> File:
    return scan()


@flow(tools=[pay, send_mail])
def pay_or_apologise() -> None:
    try:
        pay(7, 50)
    except Rejected:
        send_mail("Sorry.")


@flow(tools=[pay])
def two_payments() -> None:
    approve_plan("Pay both", [pay.step(order=1, amount=10), pay.step(order=2, amount=20)])
    pay(1, 10)
    pay(2, 20)


@flow()
def drafting() -> str:
    return review("Dear customer")


class Disaster:
    def __init__(self, db, folder):
        self.db, self.folder, self.file = db, folder, folder / "backup.zip"

    def back_up(self):
        return back_up(self.file)

    def strike(self):
        """Loses the database and the keys. The world remembers, and so does a seal's holder."""
        self.seal, self.key = sealer.seal(), keys.verifier_key()
        (self.folder / "seal.txt").write_bytes(self.seal.note)
        noted()
        shutil.move(self.db.home / "world", self.folder)
        self.db.reset()
        shutil.move(self.folder / "world", self.db.home)
        shutil.rmtree(self.db.home / "keys")

    def recover(self):
        self.strike()
        restored = restore(self.file, self.seal.note)
        steering.lift_halt(operator, control.EVERYTHING, "Checked.")
        work()
        return restored


@pytest.fixture
def disaster(db, tmp_path):
    return Disaster(db, tmp_path)


def paid():
    return [(order, amount) for _, order, amount, _ in noted("paid")]


def settle(doubted, verdict, by=FIONA, **more):
    assert doubted.pending.entry["kind"] == "in_doubt"
    doubted.decide(verdict, by, **more)
    work()
    return doubted


def test_the_documented_commands_restore_into_a_new_home_and_database(processes, cast):
    folder, backend = processes.folder, processes.backend
    _, backing_up, restoring, _ = (shlex.split(s)[1:] for s in blocks("docs/recovery.md", "sh"))
    waiting = run(payment, order=7, amount=50)
    call_command(*backing_up[:-1], folder / backing_up[-1])
    waiting.approve()
    (folder / "seal.txt").write_bytes(sealer.seal().note)
    home = folder / "new"
    anew = {"OVERSIGHT_HOME": home}
    if backend.postgres:
        sealer.query("CREATE DATABASE restored")
        anew["DATABASE_URL"] = backend.postgres.url.removesuffix("postgres") + "restored"
    restored = processes.run(*restoring, **anew)
    assert "Runs begun after the backup are lost" in restored.stdout, restored.stderr
    assert "whose writes are in doubt: 1." in restored.stdout
    assert "The log is intact." in restored.stdout
    for name in ("hash.key", "session.key"):
        assert (home / "keys" / name).read_bytes() == key_files.path(name).read_bytes()
    private = [folder / "backup.zip", home, home / "keys", *(home / "keys").iterdir()]
    assert [path.name for path in private if path.stat().st_mode & 0o077] == []


def test_every_row_comes_back_and_the_log_continues_under_a_new_origin(disaster, cast, capsys):
    def rows():
        return {name: {*tables.lines(table)} for name, table in tables.every().items()}

    scanned = run(scanning).result
    run(mailing, text="Grüße \0 \\ 😀")
    first = keys.verifier_key()
    rotation.rotate(operator)
    kept, before = disaster.back_up(), rows()
    lost = run(payment, order=7, amount=50)
    restored, after = disaster.recover(), rows()
    changed = {name for name in before if not before[name] <= after[name]}
    assert changed == {"approvals_control", "audit_keyrecord", "audit_stream"}
    assert store.read(scanned["file_digest"]).data == EVERY_BYTE
    assert not Run.objects.filter(id=lost.id).exists()
    assert run(mailing, text="New").status == "completed"
    assert watch.check_all().faults == []
    assert "What was logged in between is lost." in missing(report(), "12(1)")
    assert "a restore</a>" in cast.client("carla").get("/proof").text

    export, early = disaster.folder / "log.zip", disaster.folder / "kept.txt"
    write_file(export, operator, "zip", {})
    early.write_bytes(kept.note)
    assert keys.verifier_key() == restored.key
    assert restored.key.name != first.name
    for key in (first, restored.key):
        assert verify([str(export), "--key", str(key), "--since", str(early)]) == 0
    cited = f"cites the seal of {first.name} with {disaster.seal.size} entries"
    assert cited in capsys.readouterr().out
    late = disaster.folder / "seal.txt"
    assert verify([str(export), "--key", str(first), "--since", str(late)]) == 1
    assert cited in capsys.readouterr().err


def test_a_backup_among_writers_is_of_one_moment(disaster):
    done = threading.Event()

    def write():
        while not done.is_set():
            log.record("busy", event("tool.result", {}))
            sealer.seal()
        connections.close_all()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        disaster.back_up()
    finally:
        done.set()
        writer.join()
    disaster.recover()
    assert watch.check_all().faults == []


def test_it_starts_halted_and_ends_what_may_have_been_taken_back(disaster, cast):
    api, browser = cast.api("bot"), cast.client("adam")
    invitations.invite(cast.adam.actor, "", "ines", "", ["admin"], [])
    retention.set_period(operator, 6, "Our rule.")
    job, queued = jobs.start(operator, "export", {}), start(mailing, text="Hello")
    call = {"agent": "helper", "conversation": "c", "id": "1", "tool": "search"}
    talk = api.post("/api/v1/gate/ask", call, "application/json").json()["run"]
    disaster.back_up()
    disaster.strike()
    assert restore(disaster.file, None).held
    work()
    assert (queued.events()[-1].type, noted()) == ("run.held", [])
    assert api.get(f"/api/v1/runs/{queued.id}").status_code == 401
    assert browser.get("/runs").status_code == 302
    assert not Invitation.objects.exists()
    assert Job.objects.get(id=job.id).status == "cancelled"
    assert Run.objects.get(id=talk).status == "stopped"
    assert Hold.objects.get(released=False).target == "*"
    assert log.read(rotation.STREAM)[-1].body["outside"] is False


def test_a_payment_made_after_the_backup_is_not_made_again(disaster, cast):
    publish(FINANCE)
    made, unmade = (run(payment, order=order, amount=50).approve(FIONA) for order in (7, 8))
    for each in (made, unmade):
        each.decide("approve", FRANK)
    disaster.back_up()
    Run.objects.filter(id=unmade.id).update(due=None)  # No worker came to it before the end.
    work()
    disaster.recover()
    assert paid() == [(7, "50")]
    assert made.pending.body["key"] == noted("paid")[0][-1]
    assert made.pending.body["needs"] == {"finance": 1}
    page = cast.client("fiona").get(f"/checkpoints/{made.pending.entry['checkpoint']}").text
    assert "may have been made, and its record lost" in page

    receipt = {"order": 7, "amount": "50"}
    assert settle(made, "happened", result=receipt).result == receipt
    assert [write.fate for write in writes_in(made.events())] == [Fate.HAPPENED]
    # Whatever reads the log meets a call that took effect and has no intent.
    for who, page in [("adam", ""), ("adam", "/undo"), ("carla", "/explanations")]:
        assert cast.client(who).get(f"/runs/{made.id}{page}").status_code == 200
    sealer.seal()
    index.catch_up()
    firings.follower.follow()
    assert settle(unmade, "not_happened").approve(FIONA).status == "waiting"
    assert paid() == [(7, "50")]
    assert unmade.approve(FRANK).status == "completed"
    assert paid() == [(7, "50"), (8, "50")]


def test_a_waiting_checkpoint_is_withdrawn_with_its_votes(disaster):
    publish(FINANCE)
    planning, draft = run(two_payments).approve(FIONA), run(drafting)
    asked = [each.pending.entry["checkpoint"] for each in (planning, draft)]
    disaster.back_up()
    disaster.recover()
    assert not {each.pending.entry["checkpoint"] for each in (planning, draft)} & {*asked}
    assert planning.approve(FRANK).pending.entry["kind"] == "plan"
    assert draft.approve().result == "Dear customer"


@pytest.mark.once
def test_a_write_that_needs_no_approval_is_in_doubt_even_after_one_that_did_not_happen(disaster):
    waiting = run(pay_or_apologise)
    disaster.back_up()
    waiting.reject()
    disaster.recover()
    settle(waiting, "not_happened").reject()
    assert settle(waiting, "happened").status == "completed"
    assert noted() == [("mail", "Sorry.")]


@pytest.mark.once
def test_an_approved_plan_covers_no_write_any_more(disaster):
    publish("rules:\n  - {allow: pay}")
    planned = run(two_payments)
    planned.decide("approve")
    disaster.back_up()
    disaster.recover()
    settle(planned, "happened", result={"order": 1, "amount": "10"})
    asked = settle(planned, "not_happened").pending
    assert (asked.entry["kind"], asked.body["plan_step"], paid()) == ("action", 1, [])
    assert (planned.approve().status, paid()) == ("completed", [(2, "20")])


@pytest.mark.once
def test_a_doubt_from_before_the_backup_stays_one(disaster):
    set_switch("bank", "errs")
    doubted = run(repayment, message="7 50").approve().approve()
    set_switch("bank", "")
    disaster.back_up()
    disaster.recover()
    assert settle(doubted, "not_happened").approve().status == "completed"
    assert len(noted("mail")) == len(noted("decided")) == 1


@pytest.mark.once
def test_a_seal_by_a_newer_key_needs_that_key_and_a_second_restore_verifies(disaster):
    first = keys.verifier_key()
    disaster.back_up()
    newer = rotation.rotate(operator)
    disaster.strike()
    with pytest.raises(Refused, match="give the seal's key as --key"):
        restore(disaster.file, disaster.seal.note)
    assert restore(disaster.file, disaster.seal.note, newer).cited == disaster.seal
    disaster.file.unlink()
    disaster.back_up()
    disaster.recover()
    write_file(disaster.folder / "log.zip", operator, "zip", {})
    assert verify([str(disaster.folder / "log.zip"), "--key", str(first)]) == 0


@pytest.mark.once
def test_bad_input_is_refused_and_leaves_room_for_another_try(disaster):
    folder = disaster.folder
    run(payment, order=7, amount=50)
    disaster.back_up()
    whole = disaster.file.read_bytes()
    write_file(folder / "export.zip", operator, "zip", {})
    (folder / "short.zip").write_bytes(whole[:-200])
    place = ZipFile(disaster.file).getinfo("tables/audit_body.jsonl").header_offset + 200
    (folder / "flipped.zip").write_bytes(whole[:place] + bytes(4) + whole[place + 4 :])
    with ZipFile(disaster.file) as zip:
        members = {name: zip.read(name) for name in zip.namelist()}
    for file, name, content in [
        ("keyless.zip", "keys/session.key", None),
        ("tableless.zip", "tables/audit_body.jsonl", None),
        ("edited.zip", "tables/approvals_run.jsonl", b"{}\n"),
        ("undated.zip", "backup.json", b"[]"),
    ]:
        repacked = [each for each in (members | {name: content}).items() if each[1] is not None]
        (folder / file).write_bytes(zipped(repacked).getvalue())

    def refused(*arguments):
        with pytest.raises(CommandError) as refusal:
            call_command(*arguments)
        return str(refusal.value)

    assert "replaces nothing" in refused("backup", "--out", disaster.file)
    assert "cannot be written" in refused("backup", "--out", folder / "absent" / "b.zip")
    assert "Set DATABASE_URL" in refused("move")
    assert "holds the keys of a log" in refused("restore", disaster.file, "--no-last-seal")
    aside = key_files.path("").rename(folder / "keys")
    assert "database holds a log" in refused("restore", disaster.file, "--no-last-seal")
    aside.rename(key_files.path(""))
    disaster.strike()
    (folder / "crlf.txt").write_bytes(disaster.seal.note.replace(b"\n", b"\r\n"))
    for cause, file, seal in [
        ("No such file", "absent.zip", "seal.txt"),
        ("No such file", "backup.zip", "absent.txt"),
        ("An export is no backup", "export.zip", "seal.txt"),
        ("cut short", "short.zip", "seal.txt"),
        ("damaged", "flipped.zip", "seal.txt"),
        ("lacks keys/session.key", "keyless.zip", "seal.txt"),
        ("lacks tables/audit_body.jsonl", "tableless.zip", "seal.txt"),
        ("approvals_run.jsonl in the backup is not as", "edited.zip", "seal.txt"),
        ("backup.json in the backup is not as", "undated.zip", "seal.txt"),
        ("line ends", "backup.zip", "crlf.txt"),
    ]:
        assert cause in refused("restore", folder / file, "--last-seal", folder / seal)
        assert not Entry.objects.exists()
    assert restore(disaster.file, disaster.seal.note).runs == 1


@pytest.mark.once
def test_tables_of_another_release_are_refused(db):
    applied = tables.migrations_of()
    with pytest.raises(Refused, match=r"differ in audit\.9999_later"):
        tables.require_fit([*applied, "audit.9999_later"], "The backup")
    with pytest.raises(Refused, match="lacks the shop's tables"):
        tables.require_fit([name for name in applied if "shop." not in name], "The backup")
