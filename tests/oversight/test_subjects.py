"""Tagging a run, or some of its steps, from the flow."""

import runpy

import pytest

from approvals import runs
from approvals.models import Run
from audit.access import operator
from audit.models import Subject
from audit.subjects import entries_of, subject_key
from oversight import flow, guard, tag_run, tag_steps
from oversight.testing import simulate
from tests.support.driving import run
from tests.support.erasure import ANN, ANNS, BEN, BENS, batch, file_note, filing, send, tables_with
from tests.test_docs import save_named

pytestmark = pytest.mark.usefixtures("db")


def steps_about(name):
    about = entries_of(subject_key(name)).with_bodies()
    return {entry.event().entry.get("step") for entry in about}


def test_a_block_covers_its_nested_flows_and_their_guards_and_no_other_step():
    @guard(before_finish=filing)
    def looks(call):
        return None

    run(batch, notes={ANN: ANNS} | {f"other-{n}": "Theirs" for n in range(10)})
    assert steps_about(ANN.upper()) == {"1", "1.1", "1.end~1"}
    assert steps_about("other-8") == {"10", "10.1", "10.end~1"}


def test_blocks_nest_and_end_with_an_error():
    @flow(tools=[file_note])
    def nesting() -> None:
        tag_run("everyone")
        with tag_steps(ANN):
            with pytest.raises(KeyError), tag_steps(BEN):
                file_note("both")
                raise KeyError
            file_note("hers")
        file_note("nobody's")

    assert run(nesting).status == "completed"
    assert (steps_about(ANN), steps_about(BEN)) == ({"1", "2"}, {"1"})
    assert steps_about("everyone") == {None, "1", "2", "3"}
    assert tables_with(ANN) == set()


def test_a_deploy_that_adds_tags_strands_no_waiting_run_and_tags_its_earlier_steps():
    tagged = []

    @flow(tools=[file_note, send])
    def changing() -> None:
        with tag_steps(*tagged):
            file_note(ANNS)
            send(ANNS)
            send(BENS)

    waiting = run(changing)
    assert not Subject.objects.exists()
    tagged.append(ANN)
    assert waiting.approve().status == "waiting"
    assert steps_about(ANN) == {"1", "2", "3"}
    assert waiting.approve().status == "completed"
    assert Subject.objects.count() == 3


def test_a_tag_is_kept_when_the_run_is_stopped_before_its_next_commit():
    @flow
    def overtaken() -> None:
        tag_run(ANN)
        runs.stop(operator, Run.objects.get().id)

    assert run(overtaken).status == "stopped"
    assert Subject.objects.get().key == subject_key(ANN)


@pytest.mark.parametrize(
    "name", ["", None, "x" * 256, [ANN]], ids=["empty", "none", "long", "list"]
)
def test_a_bad_name_fails_the_run_with_the_cause(name):
    @flow
    def careless() -> None:
        tag_run(name)

    assert "1 to 255 characters" in run(careless).error


def test_a_simulation_tags_nothing():
    assert simulate(batch, {"notes": {ANN: ANNS}}).result == [f"Filed {ANNS}"]
    assert not Subject.objects.exists()


def test_the_manuals_example_tags_each_customers_step(tmp_path):
    save_named("docs/erasure.md", tmp_path)
    remind = runpy.run_path(str(tmp_path / "reminders.py"))["remind"]
    assert run(remind, texts={ANN: ANNS, BEN: BENS}).status == "completed"
    assert (steps_about(ANN), steps_about(BEN)) == ({"1"}, {"2"})
