"""Erasing one subject: what goes, what stays, and what defers it."""

import sqlite3
import threading
from datetime import UTC, datetime, timedelta

import pytest
from django.db import DatabaseError, connection, connections

from approvals import runs
from approvals.models import Run, Tally
from audit import exports, jobs, log
from audit.access import operator
from audit.erasure import erasing, holds, lock, requests
from audit.errors import Forbidden, Invalid, NotFound, Stale
from audit.events import event
from audit.exports import background, files
from audit.incidents import records
from audit.models import Body, Entry, Outstanding, Subject
from audit.proof.archive import BadExport
from audit.subjects import subject_key
from oversight import Effect, approve_plan, flow, tag_run, tag_steps, tool
from oversight.undo.flow import install
from oversight.undo.requests import request_undo
from oversight.undo.survey import survey
from tests.audit.stored import verified
from tests.support.driving import REVIEWER, Driven, publish, run, work
from tests.support.erasure import (
    ANN,
    ANNS,
    BEN,
    BENS,
    about,
    batch,
    erase,
    file_note,
    places_with,
    settle,
    single,  # noqa: F401
    tables_with,
)

pytestmark = pytest.mark.usefixtures("db")


def undo(original):
    install()
    digest = survey(Run.objects.get(id=original.id)).digest
    undone = Driven(request_undo(operator, original.id, digest, f"{ANNS} asked for it"))
    work()
    return undone


def with_content(driven):
    kept = [each for each in driven.events() if not each.erased and each.type != "content.erased"]
    return [(each.entry.get("step"), each.type) for each in kept]


def causes(erasure_id):
    return [each.cause for found in requests.waiting(erasure_id).values() for each in found]


def test_a_subject_leaves_every_copy_and_the_log_still_verifies(cast):
    hers, his = about(ANN, ANNS * 2000, ask=True).reject(f"Not for {ANNS}"), about(BEN, BENS)
    assert undo(hers).status == "completed"
    holds.release(operator, holds.place_on_subject(operator, subject_key(ANN), ANNS), ANNS)
    incident = records.open_incident(
        operator, ANNS, "not_serious", datetime.now(UTC), f"run/{hers.id}"
    )
    records.add_note(operator, incident, ANNS)
    records.close(operator, incident, ANNS)
    records.release_holds(operator, incident, ANNS)
    exports.start(operator, "jsonl", {})
    jobs.Runner({files.KIND: background.job}, timedelta(minutes=1)).drain()
    before = places_with(ANNS)
    assert {"audit_body", "bodies.jsonl", "export.jsonl"} <= before
    assert any("sqlite3" in place for place in before) == (connection.vendor == "sqlite")
    bodies = Body.objects.count()

    erasure = erase(f" {ANN.upper()} ")

    assert requests.standing(erasure).completed
    assert places_with(ANNS) == places_with(ANN) == tables_with(subject_key(ANN)) == set()
    assert his.result == BENS
    assert cast.client("carla").get(f"/incidents/{incident}").status_code == 200
    assert verified().erased == Entry.objects.count() - Body.objects.count() > 0
    assert Body.objects.count() < bodies
    with pytest.raises(NotFound):
        erase(ANN)


def test_a_body_removed_on_the_quiet_is_not_excused_by_an_erasure_beside_it():
    shared = run(batch, notes={ANN: ANNS, BEN: BENS})
    erase(ANN)
    verified()
    kept = next(each for each in shared.events("tool.result") if not each.erased)
    Body.objects.filter(stream=f"run/{shared.id}", seq=kept.entry["seq"]).delete()
    with pytest.raises(BadExport, match="no later erasure names it"):
        verified()


def test_of_a_shared_run_only_other_peoples_steps_stay_in_its_undo_too():
    shared = run(batch, notes={ANN: ANNS, BEN: BENS})
    undone = undo(shared)
    (_, preview) = requests.find(operator, ANN).latest
    erase(ANN)
    assert places_with(ANNS) == places_with(ANN) == set()
    his = [("2", "flow.entered"), ("2.1", "tool.intent"), ("2.1", "tool.result")]
    assert with_content(shared) == his
    assert with_content(undone) == [("2", "tool.intent"), ("2", "tool.result")]
    assert (preview.going, preview.staying) == (verified().erased - 7, 3)
    erase(BEN)
    assert places_with(BENS) == set()
    assert not Subject.objects.exists()


@flow(tools=[file_note])
def strays(anns: str, bens: str) -> None:
    approve_plan("File", [file_note.step(note=anns)])
    with tag_steps(ANN):
        file_note(anns)
    with tag_steps(BEN):
        file_note(bens)


def test_a_plan_shown_in_another_persons_step_goes():
    shared = run(strays, anns=ANNS, bens=BENS).approve().approve()
    erase(ANN)
    assert places_with(ANNS) == set()
    assert ("3", "tool.result") in with_content(shared)


def test_another_persons_step_that_names_the_subject_goes():
    shared = run(batch, notes={ANN: ANNS, BEN: ANN, "customer-cleo": "Hers"})
    erase(ANN)
    assert places_with(ANN) == set()
    assert {step for step, _ in with_content(shared)} == {"2", "3", "3.1"}


def test_a_live_run_defers_it_until_it_ends():
    ended, live = about(ANN, ANNS), about(ANN, ANNS, ask=True)
    erasure = erase(ANN)
    assert (causes(erasure), with_content(ended)) == (["live"], [])
    assert live.approve().result == f"Sent {ANNS}"
    settle(days=1)
    assert places_with(ANNS) == set()
    logged = [each.type for each in log.read(erasing.stream_of(erasure))]
    assert logged == ["erasure.requested", "erasure.deferred", "erasure.completed"]


@pytest.mark.parametrize(
    "place",
    [
        lambda stream: holds.place(operator, [stream], "A claim."),
        lambda stream: holds.place_on_subject(operator, subject_key(ANN), "A claim."),
        lambda stream: holds.place_on_subject(operator, subject_key(BEN), "A claim."),
        lambda stream: holds.place_on_everything(operator, "A claim."),
    ],
    ids=["run", "subject", "another subject of the run", "everything"],
)
def test_a_hold_defers_it_until_it_is_released(place):
    shared = run(batch, notes={ANN: ANNS, BEN: BENS})
    hold = place(f"run/{shared.id}")
    erasure = erase(ANN)
    settle(days=9999)
    assert shared.result == [f"Filed {ANNS}", f"Filed {BENS}"]
    assert requests.waiting(erasure)[f"run/{shared.id}"][0].reason == "Legal hold: A claim."
    holds.release(operator, hold, "Settled.")
    with pytest.raises(Stale):
        holds.release(operator, hold, "Again.")
    settle()
    assert tables_with(ANNS) == set()
    assert requests.standing(erasure).completed


def test_a_hold_on_a_run_keeps_its_undo():
    hers = about(ANN, ANNS)
    undone = undo(hers)
    holds.place(operator, [f"run/{hers.id}"], "A claim.")
    assert causes(erase(ANN)) == ["hold", "hold"]
    assert undone.result


def test_an_undo_made_while_the_erasure_waits_goes_too():
    hers = about(ANN, ANNS, ask=True)
    erase(ANN)
    undo(hers.approve())
    settle(days=1)
    assert places_with(ANNS) == set()


def test_a_hold_that_comes_after_the_survey_wins(monkeypatch):
    hers = about(ANN, ANNS)
    monkeypatch.setattr(
        exports, "delete_files", lambda: holds.place_on_everything(operator, "Just now.")
    )
    assert causes(erase(ANN)) == ["hold"]
    assert hers.result == ANNS


def test_a_hold_that_comes_during_the_deletion_waits_for_it_and_loses(monkeypatch):
    hers, seen = about(ANN, ANNS), []

    def hold():
        holds.place_on_everything(operator, "Just now.")
        seen.append(with_content(hers))
        connections.close_all()

    def delete(*given, real=erasing._delete):
        placing.start()
        placing.join(0.2)
        return real(*given)

    placing = threading.Thread(target=hold)
    monkeypatch.setattr(erasing, "_delete", delete)
    erase(ANN)
    placing.join()
    assert seen == [[]]


def test_batches_are_bounded_and_each_commits_with_its_record(monkeypatch):
    hers = about(ANN, ANNS)
    monkeypatch.setattr(erasing, "BODIES", 2)

    def record(stream, *events, real=log.record):
        if len(hers.events("content.erased")) == 1:
            raise DatabaseError("The disk is full.")
        return real(stream, *events)

    with monkeypatch.context() as failing, pytest.raises(DatabaseError):
        failing.setattr(log, "record", record)
        erase(ANN)
    assert verified().erased == 2
    settle()
    named = [each.body["erased"][f"run/{hers.id}"] for each in hers.events("content.erased")]
    assert named == [[1, 2], [3, 4], [5, 6]]
    assert verified().erased == 6


def test_nothing_is_erased_while_an_export_is_written():
    hers = about(ANN, ANNS)
    with lock.exporting():
        erase(ANN)
        assert hers.result == ANNS
    settle()
    assert hers.result is None


def test_it_is_not_complete_while_sqlite_keeps_old_pages_for_a_reader():
    about(ANN, ANNS)
    if connection.vendor == "sqlite":
        reader = sqlite3.connect(connection.settings_dict["NAME"], isolation_level=None)
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM audit_body").fetchall()
        erasing.carry_out(requests.request(operator, ANN))
        assert Outstanding.objects.get().deleted
        reader.close()
        settle()
    else:
        erase(ANN)
    assert not Outstanding.objects.exists()
    assert places_with(ANNS) == set()


@tool(effect=Effect.REVERSIBLE)
def overtaken(note: str) -> str:
    runs.stop(operator, Run.objects.get().id)
    erase(ANN)
    connections.close_all()
    return f"Late {note}"


@flow(tools=[overtaken, file_note])
def slow(person: str, note: str) -> str:
    with tag_steps(ANN):
        file_note(ANNS)
    with tag_steps(person):
        return overtaken(note)


@pytest.mark.parametrize(("person", "note"), [(ANN, ANNS), (BEN, BENS)])
def test_a_late_result_does_not_bring_erased_content_back(person, note):
    (late,) = run(slow, person=person, note=note).events("step.late")
    assert late.body["type"] == "tool.result"
    assert late.body.get("result") == (f"Late {BENS}" if person == BEN else None)
    assert places_with(ANNS) == set()
    verified()


@tool(effect=Effect.REVERSIBLE, once=["invoice"])
def credit(invoice: str, amount: int) -> None: ...


@flow(tools=[credit])
def crediting(invoice: str, amount: int) -> None:
    tag_run(ANN)
    credit(invoice, amount)


def test_tallies_lose_the_run_or_the_amount_and_no_limit_loosens():
    publish(
        """rules:
  - {deny: credit, sum: amount, over: 80000, within: run}
  - {deny: credit, sum: amount, over: 90000, within: 1h}"""
    )
    hers = run(crediting, invoice="A", amount=77777)
    assert Tally.objects.filter(run=hers.id, after__startswith="77777").count() == 2
    erase(ANN)
    assert not Tally.objects.filter(run=hers.id, after__startswith="77777").exists()
    assert run(crediting, invoice="B", amount=20000).status == "denied"
    assert run(crediting, invoice="A", amount=1).status == "waiting"


def test_bad_requests_are_refused():
    about(ANN, ANNS)
    seen = requests.find(operator, ANN).seen
    about(ANN, ANNS)
    for error, given in [
        (Forbidden, (REVIEWER, ANN)),
        (Invalid, (operator, " ")),
        (Invalid, (operator, ANN, f"Letter from {ANN.title()}")),
        (Stale, (operator, ANN, "", seen)),
        (NotFound, (operator, BEN)),
    ]:
        with pytest.raises(error):
            requests.request(*given)
    assert not Outstanding.objects.exists()


def test_a_guards_question_beside_another_persons_step_goes():
    shared = run(batch, notes={ANN: ANNS, BEN: BENS})
    log.record(f"run/{shared.id}", event("model.intent", {"data": [ANNS, BENS]}, step="2.1~1"))
    erase(ANN)
    assert tables_with(ANNS) == set()
    assert ("2.1", "tool.result") in with_content(shared)
