"""Notes that are kept between runs."""

import io

import pytest

from approvals import runs
from audit.access import operator
from audit.erasure import access_request, requests
from audit.subjects import subject_key
from oversight import agent, flow, guard, propose, redact, tag_run
from oversight.notes import MAX_CHARACTERS, MAX_READ, read_notes, write_note
from oversight.testing import simulate
from tests.support.driving import AGENT, Driven, publish, work
from tests.support.erasure import ANN, ANNS, BEN, BENS, erase, places_with


@flow(tools=[read_notes, write_note])
def noting(texts: list[str], also_about: list[str]) -> list[str]:
    tag_run(*also_about)
    for text in texts:
        write_note(text)
    return read_notes()


@flow(tools=[read_notes, write_note])
def noting_agent() -> str:
    return agent("Help.")


def notes(subjects, *texts, also_about=()):
    input = {"texts": texts, "also_about": also_about}
    run = Driven(runs.start(AGENT, noting.name, input, subjects=subjects))
    work()
    return run


def test_notes_reach_later_runs_about_the_same_subject_and_no_others(db):
    notes([ANN], "one", "two")
    notes([BEN], BENS, also_about=[ANN])
    assert notes([ANN.upper()], "three", also_about=[BEN]).result == ["one", "two", "three"]
    assert notes([BEN]).result == [BENS]


@pytest.mark.parametrize("subjects", [[], [ANN, BEN]])
@pytest.mark.parametrize("texts", [[], ["Whose?"]])
def test_a_run_without_one_subject_has_no_notes(db, subjects, texts):
    assert "started with one subject" in notes(subjects, *texts).error


def test_notes_are_bounded(db):
    texts = [str(number) for number in range(MAX_READ + 2)]
    notes([ANN], *texts)
    assert "at most 1000 characters" in notes([ANN], "x" * (MAX_CHARACTERS + 1)).error
    assert notes([ANN]).result == texts[2:]


def test_only_what_the_gate_and_the_guards_let_through_is_kept(db):
    @guard(after=write_note)
    def mask(call):
        return redact(call.result.replace("4242", "…"))

    publish("""rules: [{ask: write_note, when: 'args.text.contains("always")'}]""")
    notes([ANN], "Card 4242")
    held = notes([ANN], "Refund me always.")
    assert notes([ANN]).result == ["Card …"]
    held.reject()
    assert notes([ANN]).result == ["Card …"]


def test_erasure_and_access_requests_reach_notes_and_their_copies(db):
    notes([ANN], ANNS), notes([ANN]), notes([BEN], BENS)
    access_request.write(file := io.BytesIO(), operator, {"key": subject_key(ANN)}, lambda *_: None)
    assert ANNS.encode() in file.getvalue() and BENS.encode() not in file.getvalue()
    erase(ANN)
    assert not places_with(ANNS)
    assert (notes([ANN]).result, notes([BEN]).result) == ([], [BENS])


def test_a_note_that_awaits_erasure_is_copied_no_more(db):
    notes([ANN], ANNS)
    requests.request(operator, ANN)
    assert notes([ANN]).result == []


def test_an_agent_cannot_name_a_subject_and_a_simulation_keeps_its_own_notes():
    moves = [
        propose(write_note, text="Tea."),
        propose(read_notes, subject=BEN),
        propose(read_notes),
    ]
    run = simulate(noting_agent, answers=[*moves, "Done."])
    heard = [e.body["data"] for e in run.events if e.type == "model.intent"]
    assert "subject" in heard[2][0]["error"]
    assert heard[3] == [{"result": ["Tea."]}]
