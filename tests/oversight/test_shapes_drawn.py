"""Branches, agents and waits on the pages, in the report, and under erasure."""

import io
import re
from datetime import timedelta
from functools import partial

from approvals.inbox import timeline
from approvals.models import Run
from approvals.signalling import send
from audit import log
from audit.access import operator
from audit.erasure import access_request
from audit.events import event
from audit.explanations.account import account
from audit.explanations.scope import scope_of
from audit.subjects import subject_key
from oversight import Effect, agent, flow, parallel, propose, tag_steps, tool, wait_for, wait_until
from oversight.deploys import changes
from oversight.deploys.records import record_deploy
from oversight.deploys.wording import describe
from oversight.steering.flight import TAIL, in_flight
from oversight.steering.paths import paths_of
from tests.approvals.test_inbox import address, text
from tests.oversight.test_agent import REASON, RETURNS, Scripted
from tests.support.driving import run, start, work
from tests.support.erasure import ANN, ANNS, BEN, erase, tables_with
from tests.support.flows import order_total, pay, send_mail


def settle(order):
    order_total(order)
    pay(order, 5)


@flow(tools=[order_total, pay, send_mail])
def settling():
    parallel([partial(settle, 71), partial(settle, 72)])
    send_mail("Done")


@flow(tools=[order_total, pay], free_choice=REASON, guidance="Be brief.")
def assisting() -> str:
    return agent("Help the customer.", procedures=[RETURNS])


@flow
def delivering() -> None:
    parallel([partial(wait_for, str, "delivered"), partial(wait_until, timedelta(days=3))])


@tool(effect=Effect.READ)
def dossier(person: str) -> str:
    return ANNS


@flow(tools=[dossier])
def researching() -> None:
    with tag_steps(ANN):
        dossier(ANN)
    with tag_steps(BEN):
        agent("Look into it.")


def in_this_order(page, *parts):
    return re.search(".*".join(map(re.escape, parts)), page)


def edges(name):
    return {(a.name, b.name): times for (a, b), times in paths_of(name).edges.items()}


def assisted():
    first = [propose("load_procedure", name="returns"), propose(order_total, order=7)]
    helped = start(assisting)
    Scripted(first, propose(pay, order=7, amount=5)).work()
    return helped


def test_branches_are_drawn_whole_and_each_checkpoint_shows_its_own(cast):
    settled, adam = run(settling), cast.client("adam")
    waiting = Run.objects.get(id=settled.id).checkpoints.all()
    page = text(adam.get(f"/runs/{settled.id}"))
    assert page.count("Waiting for a person:") == 2
    steps = ("Branch 1", "Step 1.1.1", "Step 1.1.2", "Branch 2", "Step 1.2.1", "Step 1.2.2")
    assert in_this_order(page, "2 branches", *steps)
    pages = [text(adam.get(f"/checkpoints/{each.id}")) for each in waiting]
    assert sorted(re.findall(r"Step (1\.\d)\.1", page) for page in pages) == [["1.1"], ["1.2"]]
    # However they came about, a later event of the first branch stays with that branch.
    log.record(f"run/{settled.id}", event("value.recorded", {"kind": "now"}, step="1.1.3"))
    assert in_this_order(text(adam.get(f"/runs/{settled.id}")), "Step 1.1.3", "Branch 2")


def test_a_step_that_a_page_break_splits_is_drawn_whole(cast, monkeypatch):
    monkeypatch.setattr(timeline, "PAGE_EVENTS", 4)
    split = start(settling)
    events = [event("branches.opened", {"count": 2, "limit": 2}, step="1")]
    for type, body in (("tool.intent", {}), ("tool.result", {"result": "Found"})):
        events += [event(type, body, step=f"1.{n}.1", tool="order_total") for n in (1, 2)]
    for each in events:
        log.record(f"run/{split.id}", each)
    page = text(cast.client("adam").get(f"/runs/{split.id}"))
    assert "Part of 6 events" in page and in_this_order(page, "Step 1.1.1", "Found")


def test_a_fallback_is_named(cast):
    fell = start(settling)
    asked = {"instruction": "Which?", "fallback_for": "anthropic:large"}
    versions = {"model": "openai:small"}
    log.record(f"run/{fell.id}", event("model.intent", asked, step="1", versions=versions))
    page = text(cast.client("adam").get(f"/runs/{fell.id}"))
    assert "openai:small was asked in place of anthropic:large" in page


def test_the_diagram_leads_each_branch_from_the_split_and_an_agent_through_its_turns(db):
    run(settling)
    assert edges("settling") == {
        ("Start", "Parallel branches"): 1,
        ("Parallel branches", "order_total"): 2,
        ("order_total", "pay"): 2,
        ("pay", "Wait for all branches"): 2,
        ("Wait for all branches", "Not ended yet"): 1,
    }
    assisted()
    assert {("order_total", "An agent's turn"), ("An agent's turn", "pay")} < {*edges("assisting")}


def test_an_agent_is_drawn_as_turns_and_its_free_choice_is_told(cast):
    helped, adam = assisted(), cast.client("adam")
    assert in_this_order(
        text(adam.get(f"/runs/{helped.id}")),
        *("Help the customer.", "flow:assisting version", "Budget: steps 50", "30 min"),
        *("Turn 1", "Proposes: load_procedure", "so far: steps 1, tokens 100, $0.0010"),
        *("Procedure loaded", "First check the seal.", "order_total"),
        *("Turn 2", "so far: steps 4, tokens 200, $0.0020", "Pays €5"),
    )
    review = text(cast.client("rita").get(address(helped)))
    assert in_this_order(review, "The model chose this call.", REASON[pay])
    assert REASON[pay] in text(adam.get("/flows/assisting"))
    told = account(helped.id, scope_of(helped.id, "", 1000)).content(lambda key: True)["steps"]
    assert [step["heading"] for step in told][:3] == [
        *("Steps chosen by a model", "A judgement", "Instructions")
    ]


def test_a_new_free_choice_weakens_a_deploy_and_stands_in_the_report(cast):
    after, before = changes.loaded(), changes.loaded()
    del before["tool"]["pay"]["free_choice"]["assisting"]
    [change] = changes.between(before, after)
    assert change["weaker"] and f"assisting ({REASON[pay]})" in str(describe(change).rows)
    assert not changes.between(after, before)[0]["weaker"]
    record_deploy(["shapes"])
    said = "In the flow assisting, an agent may choose the irreversible tool pay."
    assert f"{said} The author's reason: {REASON[pay]}" in text(cast.client("carla").get("/report"))


def test_a_run_says_what_it_waits_for(cast):
    waiting, adam = start(delivering), cast.client("adam")
    send(operator, waiting.id, "delivered", 5)  # Too early for its type to be known.
    work()
    page = text(adam.get(f"/runs/{waiting.id}"))
    assert "Waiting for the signal delivered" in page and "Waiting until" in page
    send(operator, waiting.id, "delivered", "At the door")
    work()
    page = text(adam.get(f"/runs/{waiting.id}"))
    assert "Waiting for the signal" not in page and "Waiting until" in page
    assert in_this_order(page, "was passed over", "The signal came. At the door", "Branch 2")


def test_a_slow_call_stays_in_flight_while_other_branches_go_on(db):
    slow = start(settling)
    Run.objects.filter(id=slow.id).update(status="running")
    named = {"flow": "settling", "versions": {}}
    events = [event("branches.opened", {}, step="1")]
    events += [event("tool.intent", {}, step="1.1.1", tool="pay", **named)]
    events += [event("value.recorded", {}, step=f"1.2.{n}") for n in range(TAIL)]
    for each in events:
        log.record(f"run/{slow.id}", each)
    assert [call.tool for call in in_flight().calls] == ["pay"]


def test_what_an_agent_heard_of_someone_goes_with_them_and_to_nobody_else(db):
    start(researching)
    Scripted(propose(dossier, person=ANN), "It is as the file says.").work()
    bens = io.BytesIO()
    access_request.write(bens, operator, {"key": subject_key(BEN)}, lambda *_: None)
    assert ANNS.encode() not in bens.getvalue()
    assert tables_with(ANNS)
    erase(ANN)
    assert not tables_with(ANNS)
