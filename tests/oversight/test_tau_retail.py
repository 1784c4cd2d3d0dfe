import runpy

from approvals import summaries
from approvals.checkpoints.decisions import Decision, decide
from approvals.models import Checkpoint, Run
from audit.models import Entry
from tests.support.driving import REVIEWER, start
from tests.support.ledger import noted
from tests.support.servers import wait_for
from tests.support.shared import shared_data


def test_recorded_agents_are_held_at_exactly_their_writes(processes, monkeypatch):
    folder = str(shared_data("tau-retail"))
    monkeypatch.setenv("TAU_RETAIL", folder)
    tau = runpy.run_module("tests.support.tau")
    calls = {(n, m): call for n, trial in enumerate(tau["TRIALS"]) for m, call in enumerate(trial)}
    for name in ("worker", "worker", "scheduler"):
        processes.start(name, OVERSIGHT_FLOWS="tests.support.tau", TAU_RETAIL=folder)
    for trial in range(len(tau["TRIALS"])):
        start(tau["retail"], trial=trial)
    waited = []

    def review_until_all_end():
        pending = Checkpoint.objects.filter(status="pending").select_related("run")[:50]
        for checkpoint, opened, _ in summaries.of_checkpoints(pending):
            waited.append((opened.body["arguments"]["trial"], opened.body["arguments"]["place"]))
            verdict = "approve" if calls[waited[-1]]["in_ground_truth"] else "reject"
            decision = Decision(verdict, opened.entry["digest"], "Judged by the ground truth.")
            decide(REVIEWER, checkpoint.id, decision)
        return Run.objects.filter(status="completed").count() == 230

    wait_for(review_until_all_end, "all trials to complete", seconds=240)

    logged = Entry.objects.filter(type__in=["tool.intent", "checkpoint.opened"]).with_bodies()
    arguments = [entry.event().body["arguments"] for entry in logged]
    assert {(a["trial"], a["place"]): a["arguments"] for a in arguments} == {
        place: call["arguments"] for place, call in calls.items()
    }
    writes = [place for place, call in calls.items() if "in_ground_truth" in call]
    assert sorted(waited) == writes
    allowed = [place for place, call in calls.items() if call.get("in_ground_truth", True)]
    assert sorted((trial, place) for _, trial, place, _ in noted("ran")) == allowed
    assert (len(calls), len(writes), len(calls) - len(allowed)) == (1567, 355, 152)
