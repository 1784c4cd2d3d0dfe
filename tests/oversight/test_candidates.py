"""Shadows, canaries and promotion, on the real engine."""

import io
import re
import shlex
from datetime import timedelta
from decimal import Decimal
from functools import partial
from random import Random

import pytest
from django.core.management import call_command
from django.db import transaction

from approvals import catalog, control, runs, steering
from approvals.gate import versions
from approvals.models import Checkpoint
from approvals.words import Dial
from audit import jobs, log
from audit.access import operator
from audit.errors import Forbidden, Invalid, Stale
from oversight import (
    DefinitionError,
    Effect,
    approve_plan,
    ask,
    ask_person,
    at_most,
    decide,
    flow,
    guard,
    now,
    parallel,
    rewrite,
    tool,
)
from oversight.candidates import canary, deciding, figures, shadow, trials, tried
from oversight.engine.replay import Surroundings
from oversight.monitoring.index import catch_up
from oversight.shop import seed
from oversight.shop.flows import brisk_account, support
from tests.support.driving import AGENT, Driven, publish, run, start, work
from tests.support.erasure import erase, tables_with
from tests.test_docs import blocks

MODEL = "model:claude-haiku-4-5"
touched = []


def describe(order: str, amount: int, note: str) -> str:
    touched.append("preview")
    return f"Pays {amount}"


@tool(effect=Effect.READ)
def price(order: str) -> int:
    touched.append("price")
    return 40


@tool(effect=Effect.IRREVERSIBLE, preview=describe)
def remit(order: str, amount: int, note: str = "") -> str:
    touched.append("remit")
    return f"paid {amount}"


@flow(tools=[price, remit])
def repay(order: str) -> str:
    amount, _ = parallel([partial(price, order), partial(price, "shipping")])
    approve_plan("Repay", [remit.step(order=order, amount=at_most(amount))])
    return f"{remit(order, amount)} at {now()}: {ask_person(str, 'Any remark?')}"


@flow(tools=[price, remit], candidate_for=repay)
def repay_alike(order: str) -> str:
    return repay.function(order)


@flow(tools=[price, remit], candidate_for=repay)
def repay_more(order: str) -> str:
    return remit(order, price(order) + 1)


@flow(tools=[price, remit], candidate_for=repay)
def repay_by_larger_plan(order: str) -> str:
    approve_plan("Repay", [remit.step(order=order, amount=at_most(price(order) * 2))])
    return ""


@flow
def answer() -> str:
    return "answered"


@flow
def discard() -> str:
    return "discarded"


@flow(flows=[answer, discard, repay])
def desk(message: str) -> str:
    if message.startswith("repay"):
        return repay(message)
    urgent = decide(bool, "Is it urgent?", data=message, stand_in=lambda message: False)
    return answer() + "!" * urgent


@flow(flows=[answer, discard], candidate_for=desk)
def careless_desk(message: str) -> str:
    return discard() if Random(message).random() < 0.03 else answer()


@flow(flows=[answer, discard, repay], candidate_for=desk)
def twin_desk(message: str) -> str:
    return desk.function(message)


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(versions, "dice", Random(1))
    touched.clear()


def do_jobs():
    shadow.queue()
    kinds = {shadow.KIND: partial(shadow.job, Surroundings())}
    jobs.Runner(kinds, timedelta(minutes=1)).drain()


def in_shadow(candidate, runs=100, dollars="1", past=True):
    terms = {"runs": runs, "dollars": Decimal(dollars), "past": past}
    trial_id = trials.start_shadow(operator, "desk", candidate, "To see.", **terms)
    do_jobs()
    return trials.get(trial_id)


def as_canary(candidate, share=50):
    return trials.get(trials.start_canary(operator, "desk", candidate, "To see.", share=share))


def found(driven):
    return driven.events("shadow.compared")[-1]


def drawn(**input):
    """Starts runs until one goes to the candidate."""
    while "candidate" not in (started := start(desk, **input)).events()[0].entry:
        runs.stop(operator, started.id)
    work()
    return started


def test_a_shadow_reads_results_and_decisions_and_stops_at_an_unrecorded_call(cast):
    paid = Driven(runs.start(AGENT, "desk", {"message": "repay Zelda"}, subjects=["zelda"]))
    work()
    paid.approve().approve().decide("answer", result="fine")
    refused = run(desk, message="repay Yann").reject()
    touched.clear()
    asked = Checkpoint.objects.count()

    assert in_shadow("repay_alike").ended.body["reason"] == shadow.DONE
    assert [found(each).entry["outcome"] for each in (paid, refused)] == ["same", "same"]
    assert found(paid).body["calls"] == ["price", "price", "plan", "remit", "question"]
    assert (found(paid).body["result"], found(refused).body["ending"]) == (
        paid.result,
        "run.rejected",
    )

    plan = in_shadow("repay_by_larger_plan")
    page = cast.client("carla").get(f"/candidates/{plan.id}/runs/{paid.id}")
    (changed,) = re.findall(r'<tr class="changed">.*?</tr>', page.text, re.DOTALL)
    assert re.search(r"1\. remit: amount.*>40<.*>80<", changed, re.DOTALL)

    more = in_shadow("repay_more")
    assert [found(each).entry["outcome"] for each in (paid, refused)] == ["arguments", "calls"]
    assert found(paid).body["proposed"] == {"order": "repay Zelda", "amount": 41, "note": ""}
    assert (touched, Checkpoint.objects.count()) == ([], asked)
    assert "Compared with a candidate" in cast.client("adam").get(f"/runs/{paid.id}").text

    assert tables_with("Zelda")
    erase("zelda")
    assert not tables_with("Zelda")
    assert (
        "has been erased" in cast.client("carla").get(f"/candidates/{more.id}/runs/{paid.id}").text
    )
    assert len(shadow.compared(more)) == 2
    assert len(shadow.compared(in_shadow("repay_alike"))) == 1


def test_a_shadows_requests_are_guarded_logged_capped_and_bound_by_policy(db, claude):
    @guard(before=decide)
    def mask(call):
        if "lawyer" in call.arguments["data"]:
            return ask("A person reads this first.")
        return rewrite(data=call.arguments["data"].replace("4111", "#"))

    before = run(desk, message="old")
    trial = in_shadow(MODEL, dollars="0.01", past=False)
    held = run(desk, message="my lawyer").approve()
    steering.halt(operator, "discard", "A pause.")
    do_jobs()
    assert not shadow.compared(trial)
    steering.lift_halt(operator, "discard", "Over.")
    do_jobs()
    assert (found(held).entry["outcome"], claude.requests) == ("unfinished", [])

    publish("providers: [local]\nrules: []")
    barred = run(desk, message="private")
    do_jobs()
    assert (found(barred).body["ending"], claude.requests) == ("run.denied", [])
    with pytest.raises(Invalid, match="go to anthropic"):
        as_canary(MODEL)

    publish("rules: []")
    claude.reply({"value": True}, usage={"input_tokens": 50_000, "output_tokens": 20})
    sent, late = run(desk, message="card 4111"), run(desk, message="late")
    do_jobs()
    (request,) = claude.requests
    assert "card #" in str(request)
    assert "4111" not in str(request)
    logged, compared = sent.events("shadow.sent", "shadow.compared")
    assert logged.entry["model"] == "anthropic:claude-haiku-4-5"
    assert (compared.entry["outcome"], compared.body["result"]) == ("result", "answered!")
    assert compared.entry["spend"] > 10_000
    assert trials.get(trial.id).ended.body["reason"] == shadow.CAPPED
    assert not any(each.events("shadow.sent") for each in (before, held, barred, late))


@pytest.mark.once
def test_a_new_route_for_3_percent_is_caught_in_shadow_and_pulled_from_canary(db):
    def serve(first, count):
        started = [start(desk, message=f"message {n}") for n in range(first, first + count)]
        work()
        catch_up()
        canary.watch()
        return started

    twin = as_canary("twin_desk")
    serve(0, 120)
    ended, _ = canary.figures(twin)
    assert (sum(ended), trials.get(twin.id).ended) == (120, None)
    assert 45 < ended.candidate < 75
    deciding.stop(operator, twin, "Enough.")

    paths = figures.by_path(shadow.compared(in_shadow("careless_desk", runs=120)))
    ((source, target, astray, new),) = figures.detours(paths)
    assert (source, target, new) == ("answer", "discard", True)
    assert paths[0].outcomes == {"same": ended.baseline - astray, "route": astray}

    trial = as_canary("careless_desk")
    for first in range(120, 2000, 50):
        serve(first, 50)
        if pulled := trials.get(trial.id).ended:
            break
    assert (pulled.type, pulled.entry["actor"]) == ("canary.pulled", "system")
    assert [m["path"] for m in pulled.body["measures"] if m["evidence"] == 100] == ["discard"]
    assert pulled.body["ended"][1] <= 1000
    assert not any("candidate" in each.events()[0].entry for each in serve(0, 10))


def test_a_run_keeps_its_version_under_the_baselines_rules(db):
    older = run(desk, message="repay 0")
    trial = as_canary("repay_more")
    waiting = drawn(message="repay 1")
    assert waiting.pending.body["arguments"]["amount"] == 41
    steering.set_dial(operator, "repay", Dial.PLAN_ONLY, "Careful.")
    assert drawn(message="repay 2").status == "denied"
    steering.set_dial(operator, "repay", Dial.POLICY, "Fine.")
    older.reject()

    catalog.candidates["repay_more"] = repay_alike  # A deploy with other code under that name.
    assert "a version of repay_more" in waiting.approve().error
    assert waiting.status == "blocked"
    catch_up()
    canary.watch()
    pulled = trials.get(trial.id).ended.body
    counts = {m["kind"]: (m["baseline"], m["candidate"]) for m in pulled["measures"]}
    assert pulled["reason"] == canary.GONE
    # The older run took part in no draw, so its late rejection counts for neither side.
    assert [counts[kind] for kind in ("rejections", "denials", "blocks")] == [
        (0, 0),
        (0, 1),
        (0, 1),
    ]

    catalog.candidates["repay_more"] = repay_more
    runs.retry(operator, waiting.id)
    work()
    assert waiting.result == "paid 41"


def test_promotion_is_an_admins_logged_decision_and_reaches_every_process(
    cast, claude, monkeypatch
):
    trial, stale = as_canary(MODEL), control.current()
    with pytest.raises(Stale, match="End it first"):
        as_canary("twin_desk")
    with pytest.raises(Forbidden):
        deciding.promote(cast.carla.actor, "desk", MODEL, "Fine.")
    with pytest.raises(Invalid, match="Give a reason"):
        deciding.promote(cast.adam.actor, "desk", MODEL, " ")
    deciding.promote(cast.adam.actor, "desk", MODEL, "Cheaper.")
    _, promotion, ended = tried()
    assert (promotion.actor, promotion.body["trials"]) == (cast.adam.actor.id, [trial.id])
    assert ended.type == "canary.ended"

    monkeypatch.setattr(control, "_remembered", stale)
    with transaction.atomic():  # Finding the state out of date must not spoil the caller's work.
        promoted = start(desk, message="now")
    trials.retire(operator, "desk", MODEL, "Worse.")
    claude.reply({"value": True})
    assert (run(desk, message="later").result, promoted.result) == ("answered", "answered!")


def test_a_candidate_must_fit_its_baseline():
    def other(text: str) -> str: ...
    def wrapping(message: str) -> str: ...

    with pytest.raises(DefinitionError, match="must take the parameters of desk"):
        flow(candidate_for=desk)(other)
    with pytest.raises(DefinitionError, match="cannot call it"):
        flow(candidate_for=desk, flows=[desk])(wrapping)
    with pytest.raises(DefinitionError, match="no candidate"):
        flow(candidate_for=twin_desk)(wrapping)
    assert catalog.flows["desk"] is desk
    assert "twin_desk" not in catalog.flows


def test_the_guide_works(db):
    defined = {"__name__": "guide"}
    exec(blocks("docs/candidates.md", "python")[0], defined)
    greetings, out = [run(defined["greet"], name="Ada").result], io.StringIO()
    for line in blocks("docs/candidates.md", "sh")[0].splitlines():
        call_command(*shlex.split(line)[1:], stdout=out)
        do_jobs()
        greetings.append(run(defined["greet"], name="Ada").result)
    assert greetings[-2:] == ["Good to see you, Ada.", "Hello, Ada."]
    for trial in trials.every():
        call_command("candidate", "show", trial.id, stdout=out)
    assert "greet: result 1" in out.getvalue()
    assert "greet: greet_warmly is loaded." in out.getvalue()
    assert log.read("candidates")[-1].type == "candidate.retired"


def test_an_admin_finds_the_shops_flawed_candidate_in_the_browser(cast, site, page):
    seed.add_customers()
    for message in ("Remove me from the newsletter.", "No more spam.", "Where is my order?"):
        run(support, customer_id="C-1", message=message)
    cast.sign_in(page, "adam")
    page.goto(f"{site}/candidates")
    row = page.get_by_role("listitem").filter(has_text=brisk_account.candidate)
    row.get_by_role("link", name="Shadow").click()
    page.get_by_label("Reason").fill("A shorter instruction.")
    page.get_by_role("button", name="Start a shadow").click()
    page.get_by_text("No run has been compared yet").wait_for()
    do_jobs()
    page.reload()
    assert "account/close_account, which the baseline never took" in page.inner_text("main")
    page.get_by_role("link", name="Other route").click()
    page.get_by_text("What the candidate proposed for delete_account").wait_for()
    assert not Checkpoint.objects.exists()
