"""The agent's loop, with a model that is scripted in the same process."""

import threading
from collections import deque
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from approvals.gate.journal import claim
from audit.values import canonical
from oversight import (
    Budget,
    DefinitionError,
    Effect,
    OverBudget,
    Procedure,
    agent,
    decide,
    deny,
    flow,
    guard,
    propose,
    rewrite,
    tool,
)
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.guidance import guidance_from
from oversight.providers.base import Reply, ToolCall
from oversight.testing import approve, reject, simulate
from tests.support.driving import publish, start
from tests.support.flows import Paid, order_total, pay, send_mail
from tests.support.ledger import noted, set_switch, switch

REASON = {pay: "Amounts are small, and each is reviewed."}
RETURNS = Procedure("returns", "When goods come back", "First check the seal.")


@tool(effect=Effect.READ, guidance="Never quote a note to the customer.")
def order_note(order: int, language: str = "en") -> str:
    """The note on an order."""
    return "Card 4111"


@flow(tools=[order_total, order_note, pay, send_mail], free_choice=REASON, guidance="Be brief.")
def helpdesk(steps: int = 50, tokens: int = 10**6, dollars: float = 5) -> str:
    goal, budget = switch("goal") or "Help the customer.", Budget(steps, tokens, dollars)
    try:
        return agent(goal, data="Order 7 broke.", budget=budget, procedures=[RETURNS])
    except OverBudget as over:
        return str(over)


@flow(tools=[order_total, send_mail])
def looking_up(writes: bool = False) -> Paid:
    tools = [send_mail if writes else order_total]
    return decide(Paid, "What is owed?", tools=tools, check=lambda paid: paid.amount <= 80)


class Scripted:
    provider, name = "scripted", "test"

    def __init__(self, *replies):
        self.replies, self.questions = deque(replies), []

    def answer(self, question):
        self.questions.append(question)
        reply = self.replies.popleft()
        calls = reply if type(reply) is list else [reply] * isinstance(reply, ToolCall)
        thought = [{"type": "thinking", "signature": str(len(self.questions))}]
        used = {"tokens": {"input": 100}, "cost": 1000}
        return Reply("" if calls else reply, calls=tuple(calls), blocks=thought, **used)

    def work(self, **around):
        while claimed := claim(1, timedelta(days=1), datetime.now(UTC) + timedelta(hours=1)):
            execute(claimed[0], Surroundings(model=self, **around))

    @property
    def heard(self):
        return [
            [o.content for o in turn.outcomes] or turn.error for turn in self.questions[-1].turns
        ]


def refund(amount=50):
    return propose(pay, order=7, amount=amount)


def test_it_pauses_in_the_middle_of_a_turn_and_resumes_with_the_same_conversation(db):
    model = Scripted(
        [propose(send_mail, text="Sorry"), refund(), propose(order_total, order=7)], "Ok"
    )
    helped = start(helpdesk)
    model.work()
    assert helped.pending.body["free_choice"] == REASON[pay]
    helped.decide("approve", arguments={"amount": 40}, reason="Only the lid.")
    set_switch("goal", "A deploy has reworded this.")
    model.work()
    assert (helped.result, len(noted("mail")), noted("paid")[0][2]) == ("Ok", 1, "40")
    first, second = model.questions
    assert (first.instruction, first.tools) == (second.instruction, second.tools)
    assert second.turns[0].blocks == [{"type": "thinking", "signature": "1"}]
    edit = {"arguments": {"order": 7, "amount": "40"}, "reason": "Only the lid."}
    paid = {"result": {"order": 7, "amount": "40"}, "edited_by_reviewer": edit}
    assert model.heard == [[{"result": None}, paid, {"result": "80"}]]


def test_a_rejected_call_that_is_proposed_again_ends_the_run_with_the_reason(db):
    answers = [refund(50), propose(order_total, order=7), refund("50.00")]
    ran = simulate(helpdesk, answers=answers, reviews=[reject("Not broken.")])
    assert (ran.status, ran.error, len(ran.checkpoints)) == ("rejected", "Not broken.", 1)


def test_what_goes_wrong_goes_back_to_the_model(db):
    publish("rules: [{deny: send_mail, reason: No mail today.}]")
    wrong = [propose(send_mail, text="Hi"), propose("delete_all"), propose(order_total, order="x")]
    model = Scripted([*wrong, ToolCall("", "order_total", "{broken")], "Sorry")
    start(helpdesk)
    model.work()
    errors = [each["error"] for each in model.heard[0]]
    causes = ["No mail today.", "no such tool", "valid integer", "must be a JSON object"]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))
    assert all(each.failed for each in model.questions[-1].turns[0].outcomes)


def test_a_finish_guards_objection_goes_back_to_the_model(db):
    @guard(before_finish=helpdesk)
    def looked(call):
        return None if call.earlier else deny("Look at the order first.")

    model, helped = Scripted("Done", propose(order_total, order=7), "Done now"), start(helpdesk)
    model.work()
    assert (model.heard[0], helped.result) == ("Look at the order first.", "Done now")


def test_a_guard_before_the_model_sees_each_result_and_later_turns_keep_its_rewrite(db):
    @guard(before=decide)
    def no_cards(call):
        data = call.arguments["data"]
        return rewrite(data=[{"result": "Card ****"}]) if "4111" in str(data) else None

    model = Scripted(propose(order_note, order=7), propose(order_total, order=7), "Ok")
    start(helpdesk)
    model.work()
    assert model.heard == [[{"result": "Card ****"}], [{"result": "80"}]]


@pytest.mark.parametrize(
    ("budget", "turns", "words"),
    [
        ({"steps": 5}, 3, "5 steps"),
        ({"tokens": 250}, 3, "250 tokens"),
        ({"dollars": 0.002}, 2, "$"),
    ],
)
def test_a_budget_ends_the_loop(db, budget, turns, words):
    model, helped = Scripted(*[propose(order_total, order=7)] * 9), start(helpdesk, **budget)
    model.work()
    assert (len(model.questions), len(helped.events("tool.intent"))) == (turns, turns - 1)
    assert f"budget of {words}" in helped.result


def test_a_time_budget_cuts_a_slow_model_off():
    hung = threading.Event()

    @flow
    def hasty() -> str:
        budget = Budget(time=timedelta(milliseconds=20))
        return agent("Hurry.", budget=budget, stand_in=lambda data, heard: hung.wait(20))

    assert "budget of 0.02 s" in simulate(hasty).error
    hung.set()


def test_the_log_does_not_store_the_conversation_again(db):
    model = Scripted(*[propose(order_note, order=7)] * 20, "Ok")
    helped = start(helpdesk)
    model.work()
    sizes = [len(canonical(intent.body)) for intent in helped.events("model.intent")]
    assert max(sizes[1:]) - min(sizes[1:]) < 10  # Only the counters gain digits.


def test_guidance_is_versioned_and_a_procedure_is_loaded_on_demand(db, tmp_path):
    (tmp_path / "house.md").write_text("\ufeffBe kind.\r\n", encoding="utf-8")
    model, helped = Scripted(propose("load_procedure", name="returns"), "Ok"), start(helpdesk)
    model.work(guidance=guidance_from([tmp_path / "house.md"], ""))
    first = model.questions[0]
    assert first.guidance == ("Be kind.", "Be brief.", "Never quote a note to the customer.")
    assert "When goods come back" in first.tools[-1].description
    assert "seal" not in str(first)
    assert first.tools[1].schema["required"] == ["order"]
    assert model.heard == [[{"procedure": "First check the seal."}]]
    for intent in helped.events("model.intent"):
        names = [each["name"] for each in intent.body["guidance"]]
        assert names == ["house.md", "flow:helpdesk", "tool:order_note"]
        assert intent.entry["versions"]["guidance"]


def test_a_routes_guidance_is_loaded_only_there_and_stored_once(db):
    @flow(guidance="Refunds take five days.")
    def route() -> None:
        decide(int, "One?")
        decide(int, "Two?")

    @flow(flows=[route])
    def front() -> None:
        decide(int, "Which route?")
        route()

    model, routed = Scripted(*['{"value": 1}'] * 3), start(front)
    model.work()
    assert [len(question.guidance) for question in model.questions] == [0, 1, 1]
    assert str([event.body for event in routed.events()]).count("five days") == 1


def test_a_decision_point_can_look_things_up_but_never_write():
    answers = [propose(order_total, order=7), *(Paid(order=7, amount=n) for n in (99, 80))]
    assert simulate(looking_up, answers=answers).result == Paid(order=7, amount=Decimal(80))
    assert "takes only reads" in simulate(looking_up, {"writes": True}).error


def test_an_irreversible_tool_in_its_free_choice_needs_a_reason():
    def everything():
        return agent("Help.")

    def named():
        return agent("Help.", tools=[order_total, pay])

    def hidden():
        return agent("Help.", tools=[each for each in [pay] if each])

    def by_code():
        agent("Help.", tools=[order_total])
        pay(7, Decimal(1))

    declare = flow(tools=[order_total, pay])
    for function in (everything, named):
        with pytest.raises(DefinitionError, match="lets an agent choose pay"):
            declare(function)
    assert "lets an agent choose pay" in simulate(declare(hidden)).error
    fake = {pay: lambda order, amount: {"order": order, "amount": amount}}
    ran = simulate(declare(by_code), answers=["Ok"], reviews=[approve()], tools=fake)
    assert ran.status == "completed"
