"""What is done for one person neither exposes nor destroys what belongs to another."""

import io
from datetime import UTC, datetime

import pytest

from approvals import runs
from audit import log
from audit.access import operator
from audit.erasure import access_request, holds, requests, retention
from audit.errors import Stale
from audit.explanations import records as explanations
from audit.incidents import records as incidents
from audit.subjects import subject_key
from oversight import Effect, ask_person, flow, review, tag_steps, tool
from tests.support.driving import AGENT, Driven, run, work
from tests.support.erasure import ANN, ANNS, BEN, BENS, about, erase, settle, tables_with
from tests.support.erasure import single as single
from tests.support.flows import payment

pytestmark = pytest.mark.usefixtures("db")


@tool(effect=Effect.READ)
def file_of(person: str) -> str:
    return {ANN: ANNS, BEN: BENS}[person]


@tool(effect=Effect.IRREVERSIBLE)
def evict() -> None: ...


@flow(tools=[file_of, evict])
def tenancy(tagged: list[str]) -> None:
    for person in tagged:
        with tag_steps(person):
            file_of(BEN)
    evict()


def about_ann(flow, **input):
    started = Driven(runs.start(AGENT, flow.name, input, subjects=[ANN]))
    work()
    return started


def explain(explained, whom):
    head = log.head_of(f"run/{explained.id}")
    return explanations.produce(operator, explained.id, subject_key(whom), head.seq, [], "Us")


def closed_incident(*evidence):
    first, *more = (f"run/{each.id}" for each in evidence)
    incident = incidents.open_incident(operator, ANNS, "not_serious", datetime.now(UTC), first)
    for stream in more:
        incidents.add_evidence(operator, incident, stream)
    incidents.close(operator, incident, "Over.")
    incidents.release_holds(operator, incident, "Over.")
    return incident


def test_an_access_request_withholds_the_whole_of_a_step_that_names_another():
    run(tenancy, tagged=[BEN, ANN])
    out = io.BytesIO()
    access_request.write(out, operator, {"key": subject_key(ANN)}, lambda *_: None)
    assert BENS.encode() not in out.getvalue()


def test_an_untagged_step_is_explained_only_to_the_runs_own_subject():
    rejected = about_ann(tenancy, tagged=[BEN]).reject()
    hers, his = (explanations.content(rejected.id, explain(rejected, whom)) for whom in (ANN, BEN))
    assert ("vict" in str(hers), "vict" in str(his)) == (True, False)


def test_an_explanation_still_tells_of_an_edit_after_erasure():
    edited = about_ann(payment, order=1, amount=50).approve(amount=20)
    number = explain(edited, ANN)
    erase(ANN)
    assert "approved it as changed" in str(explanations.content(edited.id, number))


def test_a_hold_on_one_person_keeps_an_incident_that_they_share():
    closed_incident(about(ANN, "hers"), about(BEN, "his"))
    hold = holds.place_on_subject(operator, subject_key(ANN), "A claim.")
    erase(BEN)
    assert tables_with(ANNS)
    holds.release(operator, hold, "Settled.")
    settle()
    assert not tables_with(ANNS)


def test_an_incidents_text_can_be_erased_after_its_run_expired_and_stays_so():
    incident = closed_incident(about(ANN, "hers"))
    retention.set_period(operator, 6, "Policy.")
    settle(days=400)
    erase(ANN)
    with pytest.raises(Stale, match="erased"):
        incidents.add_note(operator, incident, ANNS)
    assert not tables_with(ANNS)


def test_a_reference_may_hold_a_short_name_inside_another_word():
    about("27", "theirs")
    assert requests.request(operator, "27", "DSR-2027-001")


@flow
def consulting() -> None:
    with tag_steps(ANN):
        ask_person(bool, f"Is {ANNS} right?")
        review("New", before=f"Once {ANNS}")
    with tag_steps(BEN):
        review("New", before={"neighbour": ANN})


def test_questions_and_earlier_results_count_as_content():
    consulted = run(consulting)
    consulted.decide("answer", result=True)
    work()
    consulted.approve().approve()
    out = io.BytesIO()
    access_request.write(out, operator, {"key": subject_key(ANN)}, lambda *_: None)
    assert out.getvalue().count(ANNS.encode()) == 2
    erase(ANN)
    assert tables_with(ANN) == set()
