import threading
from contextlib import suppress
from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator

from approvals import catalog, runs
from audit.access import operator
from audit.models import Body
from oversight import (
    DefinitionError,
    Denied,
    Effect,
    approve_plan,
    ask,
    at_most,
    decide,
    deny,
    flow,
    guard,
    redact,
    rewrite,
    tool,
)
from oversight.testing import approve, simulate
from tests.support.driving import reviewer, run, start, work
from tests.support.flows import mailing, pay, payment, send_mail
from tests.support.ledger import note, noted, set_switch, switch

FAKE = {pay: lambda **paid: paid}
MODEL = "claude-sonnet-5-6"


def logged(text):
    return Body.objects.filter(text__contains=text).exists()


def test_a_guard_denies_asks_or_passes(db):
    @guard(before=send_mail)
    def tone(call):
        text = call.arguments["text"]
        return {"rude": deny("Too rude."), "odd": ask("Odd.", reviewers="Legal")}.get(text)

    rude, odd, kind = (run(mailing, text=text) for text in ("rude", "odd", "kind"))
    assert (rude.error, rude.events("step.refused")[0].entry["rule"]) == ("Too rude.", "guard:tone")
    assert kind.events("tool.intent")[0].body["guards"][0]["did"] == "pass"
    assert odd.pending.body["needs"] == {"legal": 1}
    assert odd.approve(reviewer("lena", "legal")).status == "completed"
    assert noted() == [("mail", "kind"), ("mail", "odd")]


def test_guards_run_again_at_the_last_moment(db):
    @guard(before=pay)
    def sanctions(call):
        return {"listed": deny("Listed."), "near": ask("A near match.")}.get(switch("list"))

    first, second = (run(payment, order=order, amount=5) for order in (1, 2))
    set_switch("list", "listed")
    assert first.approve().status == "denied"
    set_switch("list", "near")
    assert second.approve().pending.body["reopened"]["cause"] == "finding"
    assert not noted()


def test_a_guard_is_not_asked_about_what_a_rule_denies_or_outside_its_flows():
    seen = []

    @guard(before="*", flows=[payment])
    def watching(call):
        seen.append(call)

    assert (
        simulate(payment, {"order": 1, "amount": 1}, policy="rules: [{deny: pay}]").status
        == "denied"
    )
    assert (
        simulate(mailing, {"text": ""}, tools={send_mail: lambda text: None}).status == "completed"
    )
    assert seen == []


def test_a_rewrite_is_what_is_shown_approved_and_run_however_often_it_is_gated(db):
    @guard(before=send_mail)
    def footer(call):
        return rewrite(text=call.arguments["text"] + " (AI)")

    @guard(before=send_mail)
    def second_look(call):
        return ask("Always.")

    waiting = run(mailing, text="Hi")
    assert (waiting.pending.body["arguments"], waiting.pending.body["proposed"]) == (
        {"text": "Hi (AI)"},
        {"text": "Hi"},
    )
    assert waiting.approve().status == "completed"
    assert noted() == [("mail", "Hi (AI)")]


@pytest.mark.parametrize(
    ("amount", "status", "kinds"), [("lots", "blocked", 1), (81, "waiting", 2), (13, "denied", 1)]
)
def test_a_rewrite_passes_schema_plan_and_policy_again(amount, status, kinds):
    @guard(before=pay)
    def meddle(call):
        return rewrite(amount=amount)

    @flow(tools=[pay])
    def planned():
        approve_plan("Pay", [pay.step(order=7, amount=at_most(80))])
        pay(7, Decimal(5))

    policy = "rules: [{allow: pay}, {deny: pay, when: args.amount == 13}]"
    outcome = simulate(planned, reviews=[approve()], policy=policy, tools=FAKE)
    assert (outcome.status, len(outcome.checkpoints), outcome.calls) == (status, kinds, [])


answers = st.sampled_from(
    [None, deny("No."), ask("Hm."), rewrite(amount=1), rewrite(amount=900), True]
)
behaviours = st.tuples(answers, answers)  # For small amounts, and for large ones.
STRICTNESS = {"completed": 0, "waiting": 1, "denied": 2, "blocked": 2}


@settings(max_examples=80)
@given(st.lists(behaviours, min_size=1, max_size=3), st.sampled_from([1, 100, 900]))
def test_a_guard_never_loosens_a_verdict(guards, amount):
    policy = "rules: [{allow: pay, when: args.amount < 20}, {deny: pay, when: args.amount > 500}]"

    def strictness(behaviours):
        catalog.guards.clear()
        for place, (small, large) in enumerate(behaviours):

            def behave(call, small=small, large=large):
                return small if call.arguments["amount"] < 20 else large

            behave.__name__ = f"guard_{place}"
            guard(before=pay)(behave)
        outcome = simulate(payment, {"order": 1, "amount": amount}, policy=policy, tools=FAKE)
        return STRICTNESS[outcome.status]

    assert strictness([]) <= strictness(guards[:-1]) <= strictness(guards)


@pytest.mark.parametrize("fault", ["crashes", "hangs", "returns True"])
def test_a_guard_that_fails_blocks_the_run_until_it_is_retried(db, fault):
    mended = threading.Event()

    @guard(before=pay, timeout=0.5)
    def fragile(call):
        if switch("broken"):
            return {"crashes": lambda: 1 / 0, "hangs": mended.wait, "returns True": lambda: True}[
                fault
            ]()
        return None

    waiting = run(payment, order=1, amount=5)
    set_switch("broken")
    assert (waiting.approve().status, noted()) == ("blocked", [])
    assert "The guard fragile failed" in waiting.error
    set_switch("broken", "")
    mended.set()
    runs.retry(operator, waiting.id)
    work()
    assert (waiting.status, len(noted("paid"))) == ("completed", 1)


def fetching(effect):
    @tool(effect=effect)
    def fetch() -> str:
        note("fetched")
        return "card 4111"

    @flow(tools=[fetch])
    def fetcher():
        with suppress(Denied):
            return fetch()
        return "caught"

    return fetch, fetcher


def test_a_redacted_result_reaches_neither_flow_nor_log(db):
    fetch, fetcher = fetching(Effect.READ)

    @guard(after=fetch)
    def cards(call):
        return redact(call.result.replace("4111", "****"))

    assert (run(fetcher).result, logged("card 4111")) == ("card ****", False)


@pytest.mark.parametrize(
    ("effect", "answer", "status"),
    [
        (Effect.READ, lambda call: deny("No."), "completed"),
        (Effect.READ, lambda call: int(call.result), "blocked"),
        (Effect.REVERSIBLE, lambda call: deny("No."), "blocked"),
        (Effect.REVERSIBLE, lambda call: redact(5), "blocked"),
    ],
)
def test_a_result_that_fails_its_check_is_withheld(db, effect, answer, status):
    fetch, fetcher = fetching(effect)
    answer.__name__ = "checking"
    guard(after=fetch)(answer)
    assert (run(fetcher).status, logged("card 4111"), len(noted())) == (status, False, 1)


def test_a_guard_objects_before_a_flow_finishes(db):
    @flow(tools=[send_mail, pay])
    def closing(tell: bool):
        if tell:
            send_mail("Closed.")
        return "closed"

    @guard(before_finish=closing)
    def told(call):
        note("checked", call.result, call.arguments)
        return None if "send_mail" in [each.tool for each in call.earlier] else deny("Tell them.")

    assert (run(closing, tell=True).status, run(closing, tell=False).error) == (
        "completed",
        "Tell them.",
    )

    @flow(tools=[pay], flows=[closing])
    def outer():
        with suppress(Denied):
            return closing(False)
        pay(1, Decimal(1))
        return "objected"

    assert run(outer).approve().result == "objected"
    assert noted("checked")[2:] == [("checked", "closed", {"tell": False})]


@flow
def summarising(text: str) -> str:
    return decide(str, "Summarise.", data=text)


def test_guards_stand_before_and_after_a_model(db, claude):
    @guard(before=decide)
    def outgoing(call):
        data = call.arguments["data"]
        return {"secret": deny("No."), "odd": ask("Odd.")}.get(data) or rewrite(
            data=data.replace("Ada", "X")
        )

    @guard(after=decide)
    def incoming(call):
        return redact(call.result.replace("Bob", "Y"))

    claude.reply({"value": "X met Bob"})
    plain, secret, odd = (start(summarising, text=text) for text in ("Ada wrote", "secret", "odd"))
    work(MODEL)
    assert (plain.result, secret.status, odd.status) == ("X met Y", "denied", "waiting")
    assert (len(claude.requests), "Ada" in str(claude.requests), logged("Bob")) == (1, False, False)
    claude.reply({"value": "fine"})
    odd.decide("approve")
    work(MODEL)
    assert odd.result == "fine"


def test_a_guard_that_asks_a_model_is_probabilistic_and_answers_for_nobody():
    @guard(before=pay, asks_model=True)
    def fraud(call):
        return ask("Looks like fraud.") if decide(bool, "Fraud?", data=call.arguments) else None

    payment_of = {"order": 1, "amount": 5}
    assert simulate(payment, payment_of, answers=[False]).status == "waiting"
    # One answer serves both passes of the gate.
    outcome = simulate(payment, payment_of, answers=[True], reviews=[approve()], tools=FAKE)
    assert outcome.status == "completed"
    assert outcome.checkpoints[0]["why"][-1]["probabilistic"]
    assert outcome.checkpoints[0]["guards"][0]["probabilistic"]


def test_a_guard_must_say_that_it_asks_a_model():
    @guard(before=pay)
    def sly(call):
        decide(bool, "Fine?")

    assert "asks_model=True" in simulate(payment, {"order": 1, "amount": 5}).error


def test_a_finish_guard_can_ask_a_model():
    @guard(before_finish=mailing, asks_model=True)
    def judge(call):
        return None if decide(bool, "Good?", data=call.result) else deny("Poor.")

    quiet = {send_mail: lambda text: None}
    ends = [
        simulate(mailing, {"text": ""}, answers=[good], tools=quiet).status
        for good in (True, False)
    ]
    assert ends == ["completed", "denied"]


@pytest.mark.parametrize(
    "options", [{}, {"before": "pya"}, {"before": pay, "after": pay}, {"before_finish": pay}]
)
def test_a_guard_needs_one_point_and_a_real_target(options):
    with pytest.raises(DefinitionError):
        guard(**options)


def test_a_second_guard_of_the_same_name_is_refused():
    def forbid():
        @guard(before=send_mail)
        def forbidding(call): ...

    forbid()
    with pytest.raises(DefinitionError, match="same name"):
        forbid()


def test_an_approval_does_not_cover_a_new_finding_of_the_same_guard(db):
    @guard(before=pay)
    def screening(call):
        return ask(switch("finding") or "A round sum.")

    waiting = run(payment, order=1, amount=5)
    set_switch("finding", "On the sanctions list.")
    assert (waiting.approve().status, noted()) == ("waiting", [])


def test_a_rewrite_cannot_defeat_an_earlier_one():
    @guard(before=pay)
    def cap(call):
        return rewrite(amount=min(call.arguments["amount"], 100))

    @guard(before=pay)
    def fee(call):
        return rewrite(amount=call.arguments["amount"] + 20)

    ends = [simulate(payment, {"order": 1, "amount": n}).status for n in (50, 95, 150)]
    assert ends == ["waiting", "blocked", "blocked"]


def test_an_edit_does_not_repeat_the_rewrite_of_another_argument():
    @guard(before=pay)
    def renumber(call):
        return rewrite(order=call.arguments["order"] + 1000)

    outcome = simulate(payment, {"order": 1, "amount": 5}, reviews=[approve(amount=4)], tools=FAKE)
    assert outcome.calls[0].arguments == {"order": 1001, "amount": "4"}


def test_a_writes_result_survives_while_its_guard_waits_for_a_model(db, claude):
    fetch, fetcher = fetching(Effect.REVERSIBLE)

    @guard(after=fetch, asks_model=True)
    def sensitive(call):
        return redact("hidden") if decide(bool, "Sensitive?", data=call.result) else None

    claude.fail(529)
    claude.reply({"value": True})
    fetched = start(fetcher)
    work(MODEL)
    assert (fetched.result, len(noted())) == ("hidden", 1)


def test_a_result_that_a_person_enters_passes_the_guards(db):
    @guard(after=pay)
    def rounding(call):
        return redact({"order": 0, "amount": call.result.amount})

    set_switch("bank", "errs")
    doubtful = run(payment, order=7, amount=5).approve()
    doubtful.decide("happened", result={"order": 7, "amount": 5})
    work()
    assert doubtful.result["order"] == 0


def test_a_validators_message_does_not_carry_a_guarded_result_into_the_log(db):
    @tool(effect=Effect.READ)
    def fetch() -> Annotated[str, AfterValidator(int)]:
        return "card 4111"

    @guard(after=fetch)
    def cards(call):
        return redact("0")

    @flow(tools=[fetch])
    def fetcher():
        fetch()

    assert (run(fetcher).status, logged("card 4111")) == ("blocked", False)
