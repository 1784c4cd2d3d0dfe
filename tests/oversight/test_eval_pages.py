"""Regression cases and results in a deployment."""

from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from playwright.sync_api import expect

from approvals import catalog
from audit import jobs, log
from audit.erasure import holds, retention
from audit.errors import Forbidden, Stale
from audit.incidents.records import open_incident
from audit.models import Entry
from oversight import Effect, File, Preview, approve_plan, at_most, flow, tool, uuid
from oversight.evals import evaluating, regressions, results
from oversight.evals.running import Options
from tests.support.driving import publish, run
from tests.support.erasure import ANN, ANNS, BEN, BENS, about, erase, places_with, settle, single

real = []


@tool(
    effect=Effect.IRREVERSIBLE,
    preview=lambda customer: Preview(f"Closes {customer}", facts={"invoices": 3}),
)
def close(customer: str) -> None:
    real.append("close")


@tool(effect=Effect.REVERSIBLE)
def mute(customer: str) -> None:
    real.append("mute")


@flow(tools=[close, mute])
def leaving(customer: str, message: str) -> None:
    (close if "account" in message else mute)(customer)


@flow(tools=[close, mute], candidate_for=leaving)
def leaving_mended(customer: str, message: str) -> None:
    (mute if "newsletter" in message else close)(customer)


@tool(effect=Effect.READ)
def scan(number: int) -> File:
    real.append("scan")
    return File.of(b"Twelve euros.", "scan.txt")


@tool(effect=Effect.IRREVERSIBLE)
def credit(reference: str, amount: int) -> int:
    real.append("credit")
    return amount


@flow(tools=[scan, credit])
def crediting(number: int) -> int:
    amount, reference = scan(number).size, str(uuid())
    approve_plan("Credit it", [credit.step(reference=reference, amount=at_most(amount))])
    return credit(reference, amount)


def work_on_jobs():
    jobs.Runner({evaluating.KIND: evaluating.job}, timedelta(minutes=1)).drain()


def tried(cast, made, **options):
    regressions.make(cast.adam.actor, made.id)
    evaluating.start(cast.adam.actor, regressions.get(made.id).flow, Options(**options), made.id)
    work_on_jobs()
    return [failure.kind for failure in regressions.get(made.id).graded.failures]


def misread():
    return run(leaving, customer="C-1", message="Take my account off the newsletter").reject()


def test_a_rejected_run_becomes_a_failing_case_and_then_a_passing_one(cast, site, page):
    def run_it(version):
        page.get_by_label("Version").select_option(label=version)
        page.get_by_role("button", name="Run this case").click()
        expect(page.get_by_text("Waiting for a worker")).to_be_visible()
        work_on_jobs()

    real.clear()
    cast.sign_in(page, "adam")
    page.goto(f"{site}/runs/{misread().id}")
    page.get_by_role("button", name="Make a regression case").click()
    last = page.locator("#last-result")
    run_it("The live one")
    expect(last).to_contain_text("It did or proposed again what the case rules out.")
    run_it("leaving_mended")
    expect(last).to_contain_text("The case has no result for this call of mute.")

    editor = page.get_by_label("The case, in YAML")
    editor.fill(editor.input_value() + "  mute: {result: null}\nrequired: mute\n")
    page.get_by_role("button", name="Save the case").click()
    run_it("leaving_mended")
    expect(last).to_contain_text("Passes")

    last.get_by_role("link").click()
    page.get_by_label("Compare with").select_option(index=1)
    page.get_by_role("button", name="Compare case by case").click()
    expect(page.get_by_text("Worse: 0. Better: 1.")).to_be_visible()
    assert real == []


def test_an_incidents_run_is_played_again_with_its_file_id_and_approvals(cast):
    paid = run(crediting, number=1).approve().approve()
    incident = open_incident(
        cast.carla.actor, "Too much", "serious", datetime.now(UTC), f"run/{paid.id}"
    )
    carla, address = cast.client("carla"), f"/evals/cases/{paid.id}"
    assert f'action="{address}/make"' in carla.get(f"/incidents/{incident}").text
    assert [carla.post(f"{address}/make").url for _ in range(2)] == [address] * 2
    real.clear()
    assert tried(cast, paid) == ["never"]
    assert (regressions.get(paid.id).graded.calls, real) == (["scan", "credit"], [])
    assert tried(cast, run(crediting, number=2).reject()) == ["never"]

    # A deploy that outdates one case fails that case, and refuses no other.
    del catalog.tools["credit"]
    assert tried(cast, paid) == ["unfit"]
    with pytest.raises(Forbidden):
        evaluating.start(cast.carla.actor, "crediting", Options(model="claude-sonnet-5"))


def test_an_edit_that_is_refused_keeps_the_text_and_the_case(cast):
    made, adam = misread(), cast.client("adam")
    regressions.make(cast.adam.actor, made.id)
    address, good = f"/evals/cases/{made.id}", "input: {customer: Typed, message: b}\n"
    for text, seen, cause in [
        (f"{good}forbidden: clsoe", 1, "There is no tool"),
        (f"{good}grader: os:getcwd", 1, "cannot name a fake or a grader"),
        (f"{good}never: [", 1, "Line "),
        (good, 0, "changed this case meanwhile"),
    ]:
        refused = adam.post(address, {"action": "save", "text": text, "seen": seen})
        assert refused.status_code == 422
        assert cause in refused.text
        assert "Typed" in refused.text
    assert regressions.get(made.id).state.type == "case.made"
    adam.post(address, {"action": "remove"})
    assert regressions.active() == []
    assert adam.get("/evals/flows/leaving").status_code == 404


@pytest.mark.parametrize("cause", ["request", "retention"])
def test_erasure_reaches_a_case_and_what_its_trials_found(cast, cause):
    carla, adam = cast.carla.actor, cast.adam.actor
    anns, bens = (about(*each, ask=True).reject() for each in [(ANN, ANNS), (BEN, BENS)])
    assert tried(cast, anns) == tried(cast, bens) == ["never"]
    assert ANNS in regressions.get(anns.id).graded.failures[0].detail
    # An eval that is under way when the erasure comes.
    stored = evaluating.stored_cases(single.name)
    report = evaluating.run_stored(stored, Options(), evaluating.control.current(), lambda *_: None)
    holds.place(carla, [f"run/{bens.id}"], "A claim is expected.")
    if cause == "request":
        erase(ANN)
    else:
        retention.set_period(carla, 6, "No longer than needed.")
        settle(days=400)
    result_id = evaluating.keep(adam, report, 0, stored)

    assert places_with(ANNS) == set()
    assert [case.run for case in regressions.active()] == [bens.id]
    assert BENS in regressions.get(bens.id).graded.failures[0].detail
    client = cast.client("adam")
    assert "erased with the run" in client.get(f"/evals/cases/{anns.id}").text
    assert client.get(f"/evals/{result_id}").status_code == 200
    with pytest.raises(Stale, match="has been erased"):
        regressions.make(adam, anns.id)


def test_the_command_uses_the_live_policy_and_logs_figures_without_content(db, tmp_path):
    publish("rules: [{deny: mute}]")
    (file := tmp_path / "cases.yaml").write_text(
        "flow: leaving\ndefaults: {tools: {mute: {result: null}}}\ncases:\n"
        f"- {{input: {{customer: {ANNS}, message: Hush}}, status: completed}}\n"
        f"- {{input: {{customer: {ANNS}, message: account}}}}\n"
    )
    (policy := tmp_path / "policy.yaml").write_text("rules: []")
    out = StringIO()
    with pytest.raises(CommandError, match=r"pass\^2 is 0, under the threshold of 0\.5"):
        call_command("eval", file, trials=2, threshold=0.5, stdout=out)
    call_command("eval", file, threshold=0.5, policy=policy, stdout=out)
    call_command("eval", file, threshold=0, no_store=True, stdout=out)

    assert [(r.pass_k, r.trials, r.policy) for r in results.tried()] == [(0, 2, 1), (0.5, 1, None)]
    assert results.latest("leaving") == results.tried()[-1]
    assert ANNS in out.getvalue()
    assert ANNS not in repr(log.read(results.stream_of(results.latest("leaving").id)))
    assert not Entry.objects.filter(type="run.started").exists()
