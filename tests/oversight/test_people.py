"""Results held for review, and questions to staff and to the requester."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

from approvals import steering, visibility
from approvals.checkpoints import votes
from approvals.checkpoints.recheck import recheck
from approvals.policy.parse import parse
from approvals.policy.verdicts import Policy, Proposal
from audit.access import operator
from audit.errors import Forbidden, Invalid, Unconfirmed
from oversight import Effect, SentBack, ask_person, ask_requester, flow, review
from oversight.testing import answer, edit_result, send_back, simulate
from tests.oversight.test_api import decide, pending, post
from tests.support import ledger
from tests.support.driving import AGENT, REVIEWER, publish, reviewer, run, work
from tests.support.flows import pay, payment


class Offer(BaseModel):
    text: str
    amount: Decimal

    @field_validator("text")
    @classmethod
    def polite(cls, text):
        if "never" in text:
            raise ValueError("be polite")
        return text


@flow
def offering(editable: bool = True) -> Offer:
    draft, before = Offer(text="We offer", amount=50), None
    while True:
        try:
            return review(draft, "The offer", before=before, editable=editable)
        except SentBack as back:
            draft, before = Offer(text=back.reason, amount=50), draft


@flow
def hard_case() -> Offer:
    return ask_person(Offer, "What do we offer?", data={"customer": "angry"})


@flow(tools=[pay])
def confirming() -> str:
    if ask_requester(bool, "Refund to your card?"):
        pay(7, Decimal(5))
    return "done"


def settle(driven, verdict, by=REVIEWER, **more):
    driven.decide(verdict, by, **more)
    work()
    return driven


def test_a_result_is_released_only_by_its_approval(db):
    held = run(offering)
    assert (held.status, held.result) == ("waiting", None)
    settle(held, "send_back", reason="We gladly offer")
    assert held.pending.body["before"]["text"] == "We offer"
    assert settle(held, "approve").result == {"text": "We gladly offer", "amount": "50"}


def test_a_raised_result_needs_another_approver(db):
    held = settle(run(offering), "approve", result={"text": "We offer", "amount": "500"})
    assert held.pending.body["value"]["amount"] == "500"
    with pytest.raises(Forbidden, match="someone else"):
        held.decide("approve")
    assert settle(held, "approve", reviewer("second")).result["amount"] == "500"


def test_a_result_is_edited_only_where_the_flow_allows(db):
    with pytest.raises(Invalid, match="cannot be edited"):
        run(offering, editable=False).decide("approve", result={"text": "x", "amount": 1})


def test_a_halt_holds_back_an_approved_result(db):
    held = run(offering)
    held.decide("approve")
    steering.halt(operator, "*", "Something is wrong.")
    work()
    assert (held.status, held.result) == ("queued", None)


def test_an_answer_is_checked_against_the_schema_and_then_the_type(db):
    case = run(hard_case)
    with pytest.raises(Invalid, match=r"result\.text: 5 is not of type"):
        case.decide("answer", result={"text": 5, "amount": 1})
    settle(case, "answer", result={"text": "never", "amount": 1})
    assert "be polite" in case.pending.body["objection"]
    assert settle(case, "answer", result={"text": "ok", "amount": "1.5"}).result["amount"] == "1.5"


def test_a_rule_names_who_decides_a_kind_of_checkpoint(db):
    held = run(offering)
    publish("rules: [{ask: checkpoint(result), reviewers: legal}, {ask: '*', reviewers: other}]")
    recheck()
    work()
    assert held.pending.body["needs"] == {"legal": 1}
    assert run(hard_case).pending.body["needs"] == {"": 1}


def test_only_the_requester_answers_and_that_replaces_no_reviewer(db):
    asked = run(confirming)
    assert not visibility.inbox_for(REVIEWER).exists()
    for other in (REVIEWER, replace(AGENT, id="u-other")):
        with pytest.raises(Forbidden, match="whoever started"):
            asked.decide("answer", other, result=True)
    settle(asked, "answer", AGENT, result=True)
    assert asked.pending.entry["tool"] == "pay"
    assert not asked.events("checkpoint.decided", "tool.intent")


def test_the_requester_cannot_answer_for_staff(db):
    with pytest.raises(Forbidden):
        run(hard_case).decide("answer", AGENT, result={"text": "ok", "amount": 1})


def test_a_simulation_scripts_these_too():
    reviews = [send_back("Again"), edit_result(Offer(text="Less", amount=5))]
    assert simulate(offering, reviews=reviews).result == Offer(text="Less", amount=5)
    assert simulate(confirming, reviews=[answer(False)]).result == "done"


def test_a_rule_can_demand_fresh_authentication_for_anything_but_a_no(db):
    publish("rules: [{ask: pay, authenticated_within: 5m}]")
    first, second = run(payment, order=1, amount=5), run(payment, order=2, amount=5)
    for authenticated in (None, datetime.now(UTC) - timedelta(minutes=6)):
        with pytest.raises(Unconfirmed):
            first.decide("approve", replace(REVIEWER, authenticated=authenticated))
    assert first.approve(replace(REVIEWER, authenticated=datetime.now(UTC))).status == "completed"
    assert second.reject().status == "rejected"


ESCALATING = "{ask: pay, reviewers: finance, escalate: 1h, escalate_to: leads}"


@pytest.mark.parametrize(
    ("rules", "vote", "enough"),
    [
        (ESCALATING, {"groups": ["leads"], "waited": 3600}, True),
        (ESCALATING, {"groups": ["leads"], "waited": 3599}, False),
        (ESCALATING + ", {ask: pay, reviewers: finance}", {"groups": ["leads"], "waited": 1e6}, 0),
        (ESCALATING + ", {ask: pay, reviewers: legal}", {"groups": ["leads"], "waited": 1e6}, 0),
        (ESCALATING, {"groups": ["finance"], "borrowed": ["finance"]}, True),
        ("{ask: pay, reviewers: a, deputies: false}", {"groups": ["a"], "borrowed": ["a"]}, False),
    ],
)
def test_who_may_stand_in(rules, vote, enough):
    policy = Policy([parse(f"rules: [{rules}]", "organisation")])
    ruling = policy.judge(Proposal("pay", Effect.IRREVERSIBLE, ["payment"], {}, {}))
    assert votes.satisfied(ruling.needs, [vote], ruling.handling) == enough


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("{allow: pay, satisfied_by: plan}", "only in an ask rule"),
        ("{ask: pay, satisfied_by: plan, over: 3, within: run}", "earlier calls"),
        ("{ask: pay, escalate: 1h}", "needs `escalate_to`"),
        ("{ask: pay, escalate: 8d, escalate_to: a}", "before the checkpoint expires"),
        ("{deny: checkpoint(plan)}", "only in an ask rule"),
        ("{ask: checkpoint(question), quorum: 2}", "no meaning"),
    ],
)
def test_a_rule_that_could_mislead_is_refused(rule, cause):
    with pytest.raises(Invalid, match=cause):
        parse(f"rules: [{rule}]", "organisation")


def test_a_flows_layer_cannot_let_a_plan_stand():
    with pytest.raises(Invalid, match="can only tighten"):
        parse("rules: [{ask: pay, satisfied_by: plan}]", "flow:payment")


def test_a_rule_names_who_says_what_became_of_a_call(db):
    publish("rules: [{allow: pay}, {ask: checkpoint(in_doubt), reviewers: operations}]")
    ledger.set_switch("bank", "errs")
    assert run(payment, order=1, amount=5).pending.body["needs"] == {"operations": 1}


def test_through_the_api_the_requester_answers_but_cannot_read_what_is_held(cast):
    bot, rita = cast.api("bot"), cast.api("rita")
    ids = [post(bot, "/runs", {"flow": name}).json()["id"] for name in ("confirming", "offering")]
    work()
    question = pending(bot, ids[0])
    assert (question["audience"], question["result_schema"]) == ("requester", {"type": "boolean"})
    assert decide(rita, question, "answer", result=False).status_code == 404
    assert decide(bot, question, "answer", result="no").status_code == 422
    assert decide(bot, question, "answer", result=False).json()["status"] == "answered"
    held = pending(bot, ids[1])
    assert (held["value"], pending(rita, ids[1])["value"]["text"]) == (None, "We offer")
    assert {decide(bot, held, verdict).status_code for verdict in ("answer", "approve")} == {403}


class Voucher(BaseModel):
    text: str
    amount: int = 100


@flow
def vouching() -> Voucher:
    return review(Voucher(text="Sorry", amount=5), editable=True)


def test_a_number_that_an_edit_leaves_to_a_higher_default_needs_another_approver(db):
    held = settle(run(vouching), "approve", result={"text": "Sorry"})
    assert held.pending.body["value"] == {"text": "Sorry", "amount": 100}
    with pytest.raises(Forbidden, match="someone else"):
        held.decide("approve")
    assert settle(held, "approve", reviewer("second")).result["amount"] == 100
