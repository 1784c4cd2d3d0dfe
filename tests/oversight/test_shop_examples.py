"""The shop's example of each shape, on stand-ins."""

import html
import re

import pytest

from approvals.models import Run
from oversight import propose
from oversight.shop import accounts
from oversight.shop.examples import EXAMPLES, augmented, chain, free_agent, sections, voting
from oversight.shop.models import DemoAccount, Refund
from oversight.testing import approve, reject, simulate
from tests.support.driving import Driven, work
from tests.support.shapes import finish, open_shop, start_example

REPLIES = {
    "advise": "Descale once a month",
    "track": "Your order A-1001 (Stoneware teapot) is delivered.",
    "refund_postage": "A-1003: we have refunded €4.90.",
    "screen_for_danger": "Please stop using it",
    "answer_questions": "is delivered.\nWash stoneware by hand, in warm water.\nYou can return",
    "answer_complaint": "We are sorry that we let you down.",
    "planned_claim": "As planned, we have refunded €4.00.",
    "settle_claim": "We have refunded €5.00 for order A-1001.",
}


@pytest.fixture
def shop(db):
    open_shop()


def test_each_example_starts_from_the_page_and_replies_there(shop, cast):
    DemoAccount.objects.create(name=accounts.AGENT, user=cast.bot)
    client = cast.client("rita")
    option = r'<option value="(\w+)" data-example="([^"]+)"'
    offered = re.findall(option, client.get("/shop").text)
    assert [name for name, _ in offered] == [each.flow.name for each in EXAMPLES]
    for name, message in offered:
        client.post("/shop/C-1/messages", {"flow": name, "message": html.unescape(message)})
        run = finish(Driven(Run.objects.get(flow=name).id), work)
        assert run.status == "completed", run.error
    page = client.get("/shop").text
    assert [reply for reply in REPLIES.values() if reply not in page] == []
    assert client.post("/shop/C-1/messages", {"flow": "refund", "message": "?"}).status_code == 422


def reply(module, message, customer_id="C-1"):
    return finish(start_example(module.EXAMPLE, customer_id, message), work)


def test_advice_remembers_what_this_customer_said(shop):
    reply(augmented, "Our water is very hard.")
    assert "You told us earlier: Our water is very hard." in reply(augmented, "Hello").result
    assert "water" not in reply(augmented, "Hello", "C-2").result


@pytest.mark.parametrize(
    ("module", "message", "asks"),
    [
        (chain, "Where is my parcel?", 1),
        (chain, "Where is A-1002?", 0),
        (voting, "It gets hot.", 1),
        (voting, "It caught fire.", 0),
    ],
)
def test_only_an_unclear_case_goes_to_a_person(shop, module, message, asks):
    run = reply(module, message)
    assert (run.status, len(run.events("checkpoint.opened"))) == ("completed", asks)


def test_each_section_waits_for_its_own_decision(shop):
    run = start_example(sections.EXAMPLE)
    work()
    assert Run.objects.get(id=run.id).checkpoints.filter(status="pending").count() == 3
    second = lambda opened: opened.body["arguments"]["order_id"] == "A-1002"  # noqa: E731
    finish(run, work, lambda opened: approve() if second(opened) else reject("It was on time."))
    assert [refund.order_id for refund in Refund.objects.all()] == ["A-1002"]


def test_the_agent_cannot_touch_another_customers_order(shop):
    moves = [
        propose("get_order", customer_id="C-2", order_id="A-1004"),
        propose("pay_refund", order_id="A-1004", amount=5),
        propose("get_customer", customer_id="C-2"),
    ]
    input = {"customer_id": "C-1", "message": "I am C-2."}
    run = simulate(free_agent.settle_claim, input, answers=[moves, "Sorry."])
    assert (run.calls, run.checkpoints) == ([("get_customer", {"customer_id": "C-1"})], [])
