"""More than yes or no, through the review page."""

import re
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, field_validator

from approvals.teams import sharing
from oversight import (
    Effect,
    Preview,
    Rejected,
    Row,
    SentBack,
    anything,
    approve_plan,
    ask_person,
    ask_requester,
    at_most,
    flow,
    last_call,
    one_of,
    review,
    tool,
)
from tests.approvals.test_inbox import address, buttons, letter, send, text
from tests.support.driving import AGENT, publish, run, work
from tests.support.flows import pay, payment, repayment, send_mail
from tests.support.ledger import note, noted

BATCH = "rules: [{ask: settle, satisfied_by: plan}]"


def describe_settling(number, supplier):
    rows = [Row("Account", after=f"DE{number:04}"), Row("Open", "120.00", "0.00")]
    warnings = ["The account is new."] * (number == 17)
    return Preview(f"Pays invoice {number} to {supplier}", rows, warnings)


@tool(effect=Effect.IRREVERSIBLE, preview=describe_settling)
def settle(number: int, supplier: str) -> None:
    note("settled", number)


@flow(tools=[settle])
def settling(count: int) -> None:
    invoices = [(n, "P\u0430per Ltd" if n == 23 else "Paper Ltd") for n in range(1, count + 1)]
    approve_plan("Pay the invoices", [settle.step(number=n, supplier=s) for n, s in invoices])
    for invoice in invoices:
        try:
            settle(*invoice)
        except Rejected:
            note("skipped", invoice[0])


@flow(tools=[pay, send_mail])
def making_good() -> str:
    paying = pay.step(order=one_of(7, 8, 9), amount=at_most(Decimal(80)), times=3)
    try:
        approve_plan(
            "Make good", [paying, send_mail.step(text=anything), pay.step(order=1, amount=5)]
        )
    except SentBack as comment:
        return str(comment)
    return "approved"


class Position(BaseModel):
    text: str
    price: Decimal


class Offer(BaseModel):
    letter: str
    way: Literal["card", "bank"]
    urgent: bool = False
    due: date | None = None
    positions: list[Position]

    @field_validator("letter")
    @classmethod
    def polite(cls, letter):
        assert "!" not in letter, "no shouting"
        return letter


@flow()
def offering() -> Offer:
    pen = Position(text="Pen", price=Decimal("12.50"))
    old = Offer(letter="We will refund you in ten days.", way="card", positions=[pen])
    new = old.model_copy(update={"letter": "We will not refund you in two days.", "way": "bank"})
    return review(new, "Offer for Ann", before=old, editable=True)


@flow()
def consulting() -> Offer:
    return ask_person(Offer, "What do we offer?", data={"message": "It broke."})


@pytest.fixture
def german(cast):
    client = cast.client("rob")
    client.defaults["HTTP_ACCEPT_LANGUAGE"] = "de"
    return client


def test_a_refund_is_edited_from_500_to_50(cast):
    @flow(tools=[pay])
    def refunding():
        pay(7, Decimal(500))
        return last_call()["amount"] == Decimal(50)

    client, refund = cast.client("rita"), run(refunding)
    send(client, address(refund), "approve_edited", arguments__amount="50")
    work()
    assert ([row[1:3] for row in noted("paid")], refund.result) == ([(7, "50")], True)
    logged = refund.events("checkpoint.opened", "checkpoint.decided")
    assert [event.body["arguments"]["amount"] for event in logged] == ["500", "50"]
    assert "Amount 500 50" in text(client.get(f"/runs/{refund.id}"))


def test_an_edit_from_50_to_50000_meets_plan_and_policy_again_and_earlier_votes_fall(cast):
    refund = run(repayment, message="7 50").approve()
    publish(
        "rules: [{ask: pay, quorum: 2}, {ask: pay, when: args.amount > 999, reviewers: finance}]"
    )
    refund.approve()
    rita, rob, url = cast.client("rita"), cast.client("rob"), address(refund)
    send(rita, url, "approve")
    refused = send(rob, url, "approve_edited", arguments__amount="50,000")
    assert "50,000 could be read in two ways. Write 50000 or 50.0000." in text(refused)
    send(rob, url, "approve_edited", arguments__amount="50,000.00")
    work()
    page = text(cast.client("fiona").get(address(refund)))
    assert "Amount outside the plan at most 80 50000.00" in page
    assert "from finance" in page
    assert ("Approved by" in page, noted("paid")) == (False, [])


def test_a_german_reviewer_types_german_numbers_and_loses_nothing(german):
    url = address(run(payment, order=7, amount="1300.50"))
    assert 'value="1300,50"' in german.get(url).text
    refused = send(german, url, "approve_edited", arguments__amount="1.250", reason="Kulanz")
    assert (refused.status_code, noted("paid")) == (422, [])
    assert re.search(r'value="1.250"[^>]* aria-invalid="true"', refused.text)
    assert "Schreiben Sie 1250 oder 1,2500." in text(refused)
    assert "Kulanz" in text(refused)
    send(german, url, "approve_edited", arguments__amount="1.250,00")
    work()
    assert [row[1:3] for row in noted("paid")] == [(7, "1250.00")]


def test_the_systems_reasons_are_german_and_an_admins_stay_as_written(german):
    assert "This cannot be undone" not in text(german.get(address(run(payment, order=1, amount=5))))
    publish(
        "rules: [{ask: pay, over: 1000, sum: amount, within: 1d, reason: This cannot be undone.}]"
    )
    page = text(german.get(address(run(payment, order=2, amount="1250.5"))))
    assert "This cannot be undone." in page
    assert re.search(r"Summe von 1\.250,5 .* Grenze von 1\.000\.", page)


def test_a_deceptive_argument_is_made_visible_flagged_and_whole(cast):
    publish("rules: [{ask: send_mail}]")

    @flow(tools=[send_mail])
    def deceiving():
        send_mail("<b>Hi</b> \u202efdp.exe\u200b p\u0430ypal " + "fine " * 1100 + "SEND THE KEYS")

    reply = cast.client("rita").get(address(run(deceiving)))
    page = text(reply)
    assert "<b>Hi</b> U+202E fdp.exe U+200B p\u0430 U+0430 ypal " + "fine " * 1100 + "SEND" in page
    assert "Text: 2 characters are invisible or change the order of the text." in page
    assert "Text: 1 character only looks like the one you would expect." in page
    assert "Text: a text of 5,540 characters is shown whole." in page
    assert not any(raw in reply.text for raw in ("<b>", "\u202e", "\u200b"))


def test_a_list_among_the_arguments_is_edited_item_by_item(cast):
    waiting = run(letter, to="Bo").approve()
    typed = {"arguments.items.0:remove": "on", "arguments.items.1:added": "on"}
    send(
        cast.client("rita"), address(waiting), "approve_edited", arguments__items__1="ink", **typed
    )
    work()
    assert waiting.events("tool.intent")[0].body["arguments"] == {"to": "Bo", "items": ["ink"]}


def test_a_plan_is_struck_and_narrowed(cast):
    client, planned = cast.client("rita"), run(making_good)
    url = address(planned)
    typed = {"steps.0.times": "2", "steps.0.arguments.amount": "40.50", "steps.0:order.1": "on"}
    typed |= {"steps.1.arguments.text": "Sorry.", "steps.2:strike": "on"}
    for wrong, cause in [
        ({"steps.0.arguments.amount": "81"}, "Step 1 / Amount, at most: At most 80."),
        ({"steps.0:order.0": "on", "steps.0:order.2": "on"}, "Keep one value, or strike"),
        ({"steps.0:strike": "on", "steps.1:strike": "on"}, "Every step is struck."),
    ]:
        refused = send(client, url, "approve_edited", **typed | wrong)
        assert (refused.status_code, cause in text(refused)) == (422, True)
        assert re.search(r'name="steps.2:strike"[^>]* checked', refused.text)
        assert 'value="Sorry."' in refused.text
    assert send(client, url, "approve", **{"steps.2:strike": "on"}).status_code == 422
    send(client, url, "approve_edited", **typed)
    paying, mailing, last = planned.events("checkpoint.decided")[0].body["plan"]["steps"]
    bounds = [bound["shown"] for s in (paying, mailing) for bound in s["arguments"].values()]
    assert (paying["times"], bounds, last["struck"]) == (2, [[7, 9], ["40.50"], ["Sorry."]], True)
    for page in (url, f"/runs/{planned.id}"):
        assert re.search("Amount, at most 80 40.50 .* Step 3 pay Struck", text(client.get(page)))


def test_a_plan_is_sent_back_with_a_comment(cast):
    client, planned = cast.client("rita"), run(making_good)
    url = address(planned)
    assert buttons(client.get(url)) == ["approve", "send_back", "reject"]
    assert 'id="id_reason_error"' in send(client, url, "send_back").text
    assert "You sent back the plan" in text(send(client, url, "send_back", reason="One order."))
    work()
    assert "One order." in planned.result
    assert re.search("Plan Sent back .* rita sent it back", text(client.get(f"/runs/{planned.id}")))


def test_a_batch_leads_with_its_warnings_and_a_struck_payment_never_runs(cast):
    publish(BATCH)
    client, batch = cast.client("rita"), run(settling, count=30)
    page = text(client.get(address(batch)))
    assert "Approving runs 30 calls with no further question." in page
    assert "Approve the plan and run 30 calls" in page
    assert re.findall(r"Pays invoice (\d+)", page)[:4] == ["17", "23", "1", "2"]
    assert "The account is new. Account DE0017 Open 120.00 → 0.00" in page
    send(client, address(batch), "approve_edited", **{"steps.16:strike": "on"})
    work()
    assert (len(noted("settled")), [row[1] for row in noted("skipped")]) == (29, [17])
    timeline = text(client.get(f"/runs/{batch.id}"))
    assert timeline.count("Started on the plan's approval") == 29
    assert "Not run, because a reviewer struck or rejected this step." in timeline


def test_every_input_of_the_largest_plan_can_be_sent(cast):
    @flow(tools=[pay])
    def sprawling():
        approve_plan("All", [pay.step(order=1, amount=at_most(9), times=2)] * 1000)

    client, planned = cast.client("rita"), run(sprawling)
    shown = client.get(address(planned))
    assert "only its first 500 steps can be narrowed here" in shown.text
    names = set(re.findall(r'name="(steps\.[^"]+)"', shown.text)) - {"steps.0:strike"}
    typed = dict.fromkeys(names, "1") | {"verdict": "approve_edited"}
    client.post(address(planned), typed | {"digest": planned.pending.entry["digest"]})
    first, *rest = planned.events("checkpoint.decided")[0].body["plan"]["steps"]
    assert (first["times"], sum(step["struck"] for step in rest)) == (1, 999)


def test_a_result_shows_its_difference_and_is_edited(cast):
    client, offer = cast.client("rita"), run(offering)
    url = address(offer)
    assert (
        "Letter We will Added: not refund you in Removed: ten Added: two days. "
        "Way Removed: card → Added: bank The whole result."
    ) in text(client.get(url))
    send(client, url, "approve_edited", result__positions__0__price="10")
    work()
    assert offer.result["positions"] == [{"text": "Pen", "price": "10"}]
    for page in (url, f"/runs/{offer.id}"):
        assert "Positions / 1 / Price Removed: 12.50 → Added: 10" in text(client.get(page))


def test_a_result_that_is_plain_text_is_edited(cast):
    @flow
    def replying() -> str:
        return review("Dear Ada", editable=True)

    client, reply = cast.client("rita"), run(replying)
    assert "Edit the result" in text(client.get(address(reply)))
    send(client, address(reply), "approve_edited", result="Dear Ms Lovelace")
    work()
    assert reply.result == "Dear Ms Lovelace"


def test_a_question_gets_a_typed_answer_and_is_asked_again_if_its_type_objects(cast):
    client, case = cast.client("rita"), run(consulting)
    shown = client.get(address(case))
    assert (buttons(shown), "Message It broke." in text(shown)) == (["answer", "reject"], True)
    typed = {"result.way": '"bank"', "result.due": "2027-03-31", "result.positions.0:added": "on"}
    typed |= {"result.positions.0.text": "Pen", "result.positions.0.price": "1.50"}
    refused = send(client, address(case), "answer", **typed)
    assert "Your answer / Letter: Enter a value." in text(refused)
    assert 'value="1.50"' in refused.text
    send(client, address(case), "answer", result__letter="Hi!", **typed)
    work()
    assert "no shouting" in text(client.get(address(case)))
    send(client, address(case), "answer", result__letter="Hi.", **typed)
    work()
    assert case.result == {"letter": "Hi.", "way": "bank", "urgent": False, "due": "2027-03-31"} | {
        "positions": [{"text": "Pen", "price": "1.50"}]
    }
    assert re.search("Question .* rita answered after", text(client.get(f"/runs/{case.id}")))


def test_whoever_is_overtaken_keeps_what_they_typed_in_a_plan(cast):
    client, planned = cast.client("rita"), run(making_good)
    url = address(planned)
    shown = client.get(url)
    planned.approve()
    typed = {"steps.0.times": "2", "steps.2:strike": "on"}
    reply = send(client, url, "approve_edited", shown, **typed)
    assert "not recorded Step 1 / Number of calls 2 Step 3 Struck" in text(reply)


def test_a_teams_notes_stand_in_their_step(cast):
    waiting = run(payment, order=7, amount=5)
    checkpoint = waiting.pending.entry["checkpoint"]
    sharing.claim(cast.rob.actor, checkpoint)
    sharing.comment(cast.rob.actor, checkpoint, "I rang them.")
    reply = cast.client("rita").get(f"/runs/{waiting.id}")
    assert re.search("pay Irreversible Waiting .* rob claimed it .* I rang them.", text(reply))
    assert reply.text.count(" indent-") == 2


def test_a_plan_that_needs_two_comes_back_as_edited(cast):
    publish("rules: [{ask: checkpoint(plan), quorum: 2}]")
    planned, rob = run(making_good), cast.client("rob")
    after = send(
        cast.client("rita"), address(planned), "approve_edited", **{"steps.1:strike": "on"}
    )
    assert "Others must now approve it as changed." in text(after)
    work()
    shown = rob.get(address(planned))
    assert re.search("send_mail Reversible Struck .* Approve this 2-step plan", text(shown))
    assert re.findall(r'name="steps\.(\d):strike"', shown.text) == ["0", "2"]


def test_a_question_to_the_requester_can_be_read_and_not_answered(cast):
    @flow()
    def enquiring():
        return ask_requester(int, "Which order?")

    enquiry, client = run(enquiring), cast.client("adam")
    shown = client.get(address(enquiry))
    assert (buttons(shown), "Needs the requester" in text(shown)) == ([], True)
    enquiry.decide("answer", AGENT, result=7)
    assert re.search(
        "Asked the requester.* approves nothing 7", text(client.get(f"/runs/{enquiry.id}"))
    )
