"""What evals and shadows share: they end, and what they borrow stays with them."""

import threading
from contextlib import suppress
from queue import SimpleQueue
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command

from approvals import control, runs
from audit.access import operator
from audit.erasure import holds, requests
from oversight import Effect, File, ToolError, decide, flow, playing, tool
from oversight.candidates import shadow, trials
from oversight.evals import evaluating, regressions
from oversight.evals.running import Options
from oversight.evals.spending import Cap
from tests.oversight.test_candidates import do_jobs, found
from tests.oversight.test_evals import evaluate
from tests.support.driving import AGENT, publish, run, work

go_on, meanwhile = threading.Event(), []


@tool(effect=Effect.READ)
def photograph(name: str) -> File:
    return File.of(b"A passport.", name)


@tool(effect=Effect.READ)
def poll() -> bool:
    return True


@flow(tools=[photograph], entry=True)
def onboard(name: str) -> int:
    return len(photograph(name).read()) // bool(name != "broken")


@flow(candidate_for=onboard)
def onboard_never(name: str) -> int:
    return go_on.wait(5)


@flow(candidate_for=onboard)
def onboard_unlisted(name: str) -> int:
    return photograph(name).size


@flow(tools=[photograph], candidate_for=onboard)
def onboard_slowly(name: str) -> int:
    photo = photograph(name)
    beside = threading.Thread(target=meanwhile.pop(), args=[photo.model_dump_json()])
    beside.start()
    beside.join()
    return len(photo.read())


@flow(flows=[onboard])
def reception(name: str) -> int:
    return onboard(name)


@flow(tools=[photograph], flows=[onboard], candidate_for=reception)
def hasty_reception(name: str) -> int:
    return photograph(name).size


@flow
def quote(message: str) -> str:
    return File.model_validate_json(message).read().decode()


@flow(tools=[poll])
def polling() -> None:
    while True:
        with suppress(ToolError):
            poll()


@flow
def pondering() -> bool:
    return decide(bool, "Is it so?")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(playing, "MOST_SECONDS", 0.2)
    monkeypatch.setattr(playing, "UNWINDING_SECONDS", 0.3)
    go_on.clear()
    yield
    go_on.set()


def in_shadow(candidate):
    terms = {"runs": 9, "dollars": Options().dollars, "past": True}
    trial_id = trials.start_shadow(operator, "onboard", candidate, "To see.", **terms)
    do_jobs()
    return trials.get(trial_id)


@pytest.mark.once
def test_a_candidate_that_never_returns_ends_its_shadow(db, impatient):
    first, second = run(onboard, name="a"), run(onboard, name="b")
    assert in_shadow("onboard_never").ended.body["reason"] == shadow.STUCK
    assert found(first).entry["outcome"] == "unfinished"
    assert not second.events(shadow.COMPARED)


def test_the_wait_for_a_provider_is_not_counted(claude, monkeypatch):
    ask, clock, readings = Cap.ask, [0], SimpleQueue()

    def slowly(*given):
        clock[0] = 2 * playing.MOST_SECONDS
        for _ in range(2):  # By the second reading, the first has been judged.
            while not readings.get(timeout=30):
                pass
        return ask(*given)

    def monotonic():
        readings.put(now := clock[0])
        return now

    monkeypatch.setattr(Cap, "ask", slowly)
    monkeypatch.setattr(playing, "time", SimpleNamespace(monotonic=monotonic))
    claude.reply({"value": True})
    assert evaluate(pondering, [{"name": "a"}], model="claude-haiku-4-5").cases[0].passes


def test_a_trial_that_retries_for_ever_ends_its_eval(impatient):
    case = {"name": "Down", "tools": {"poll": {"crash": "It is down."}}}
    with pytest.raises(playing.Overrun, match=r"case Down: .* did not end"):
        evaluate(polling, [case], trials=50, concurrency=2)


@pytest.mark.once
def test_a_shadow_lends_no_result_of_a_tool_that_the_candidate_does_not_list(db):
    real = run(onboard, name="a")
    in_shadow("onboard_unlisted")
    assert (found(real).entry["outcome"], found(real).body["ending"]) == ("result", "run.denied")


@pytest.mark.once
def test_a_borrowed_file_reaches_no_real_run(db):
    real, others = run(onboard, name="a"), []
    meanwhile[:] = [lambda reference: others.append(run(quote, message=reference))] * 2
    in_shadow("onboard_slowly")
    regressions.make(operator, real.id)
    stored, options = evaluating.stored_cases("onboard"), Options(candidate="onboard_slowly")
    (graded,) = evaluating.run_stored(stored, options, control.current(), lambda *_: None).cases
    assert (found(real).entry["outcome"], graded.failures[0].kind) == ("same", "never")
    assert ["no such file" in (each.error or "") for each in others] == [True, True]


@pytest.mark.once
def test_a_case_expects_the_same_of_a_run_that_has_been_shadowed(db):
    failed, completed = run(onboard, name="broken"), run(onboard, name="a")
    in_shadow("onboard_unlisted")
    for each in (failed, completed):
        regressions.make(operator, each.id)
    assert regressions.get(failed.id).state.body["case"]["status"] == "completed"
    assert regressions.get(completed.id).state.body["case"].get("never") == [{"value": 11}]


@pytest.mark.once
def test_only_the_live_policy_lets_a_real_runs_data_go_to_a_model(db, tmp_path, claude):
    publish("providers: [local]\nrules: []")
    regressions.make(operator, run(pondering).id)
    (policy := tmp_path / "open.yaml").write_text("rules: []")
    claude.reply({"value": True})
    with pytest.raises(CommandError, match="live policy"):
        call_command("eval", flow="pondering", model="claude-haiku-4-5", policy=policy)
    assert claude.requests == []


@pytest.mark.once
def test_a_case_that_awaits_erasure_goes_to_no_model(db, claude):
    run_id = runs.start(AGENT, "pondering", {}, subjects=["ann"])
    work()
    regressions.make(operator, run_id)
    holds.place(operator, [f"run/{run_id}"], "A claim is expected.")
    requests.request(operator, "ann")
    stored, options = evaluating.stored_cases("pondering"), Options(model="claude-haiku-4-5")
    (graded,) = evaluating.run_stored(stored, options, control.current(), lambda *_: None).cases
    assert ([failure.kind for failure in graded.failures], claude.requests) == (["erased"], [])


@pytest.mark.once
def test_the_list_warns_of_a_candidate_that_goes_past_a_nested_flow(cast):
    page = cast.client("carla").get("/candidates").text
    assert page.count("It reaches photograph without a nested flow") == 1
