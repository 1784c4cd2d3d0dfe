"""The inbox and the review page, through the Django client."""

import html
import re
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from math import inf
from typing import Any, Literal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel

from approvals import runs
from approvals.checkpoints import decisions
from approvals.models import Checkpoint
from audit.models import Body
from oversight import (
    Effect,
    Preview,
    Row,
    anything,
    approve_plan,
    at_most,
    flow,
    name_run,
    one_of,
    playing,
)
from oversight import tool as declare
from oversight.engine.replay import Surroundings
from tests.support.driving import publish, run, start, work
from tests.support.flows import mailing, pay, payment, repayment, send_mail
from tests.support.ledger import noted, set_switch
from tests.support.servers import wait_for

QUORUM = "rules: [{ask: pay, reviewers: finance, quorum: 2, reason: Payments need two.}]"
HOSTILE = '<img src=x onerror="alert(1)">\u202egnp.exe\0{{ 7|add:7 }}' + "W" * 3000 + "THE-END"


def text(reply):
    """What a reader finds in the page's main part, without the raw JSON."""
    main = re.sub(r"<pre>.*?</pre>", "", reply.text.partition("<main")[2] or reply.text, flags=re.S)
    words = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())
    return re.sub(r" ([.,:])", r"\1", words)


def address(driven):
    return f"/checkpoints/{driven.pending.entry['checkpoint']}"


def buttons(reply):
    return re.findall(r'name="verdict" value="(\w+)"(?![^>]* hidden)', reply.text)


def send(client, url, verdict, shown=None, **typed):
    """Posts as the page's form would. `arguments__amount` is the field `arguments.amount`."""
    digest = re.search(r'name="digest" value="(\w+)"', (shown or client.get(url)).text)[1]
    fields = {name.replace("__", "."): value for name, value in typed.items()}
    return client.post(url, {"verdict": verdict, "digest": digest, **fields}, follow=True)


def describe_letter(to, items):
    return Preview(to, [Row(to, to, items)], [to], button=to)


@declare(effect=Effect.IRREVERSIBLE, preview=describe_letter, editable=["to", "items"])
def post_letter(to: str, items: list[str]) -> None: ...


@flow(tools=[post_letter])
def letter(to: str) -> None:
    name_run(to[:400], [to[:400]])
    approve_plan(to, [post_letter.step(to=one_of(to, "Ann"), items=anything)])
    post_letter(to, ["pen"])


def doubtful(returns):
    @declare(effect=Effect.REVERSIBLE)
    def transfer() -> returns:
        raise ConnectionError("The line dropped.")

    @flow(tools=[transfer])
    def transferring():
        return transfer()

    return run(transferring)


def test_the_inbox_leads_with_the_consequence(cast):
    client = cast.client("rita")
    assert "Nothing is waiting for you" in text(client.get("/inbox"))
    run(payment, order=7, amount=50)
    run(repayment, message="8 20")
    assert re.search(
        r"Pays €50 for order 7 Payment for order 7 · payment High risk Irreversible "
        r"Asked \d+ s ago Deadline in 6 d Repay the order Repayment of order 8 .* Plan",
        text(client.get("/inbox")),
    )


def test_the_inbox_holds_only_what_this_reviewer_may_decide(cast):
    run(payment, by=cast.rita.actor, order=1, amount=5)
    publish(QUORUM)
    for_finance = run(payment, order=2, amount=5)

    def orders(name):
        return re.findall(r"for order (\d) Payment", text(cast.client(name).get("/inbox")))

    assert [orders(name) for name in ("rita", "rob", "fiona")] == [[], ["1"], ["2", "1"]]
    assert cast.client("rob").get(address(for_finance)).status_code == 404
    assert cast.client("adam").get("/inbox").status_code == 403
    assert cast.client("bot").get(address(for_finance)).status_code in (302, 403)


def test_the_inbox_is_paged_in_a_fixed_number_of_queries(cast):
    client, counts = cast.client("rita"), []
    for orders in (range(1), range(1, 53)):
        for order in orders:
            run(payment, order=order, amount=5)
        with CaptureQueriesContext(connection) as queries:
            first = client.get("/inbox")
        counts.append(len(queries))
    assert counts[0] == counts[1]
    second = client.get(re.search(r'rel="next" href="([^"]+)', first.text)[1])
    listed = re.findall(r"for order (\d+) Payment", text(first) + text(second))
    assert listed == [str(order) for order in range(53)]


def test_a_plan_then_its_payment(cast):
    client, refund = cast.client("rita"), run(repayment, message="7 50")
    plan = text(client.get(address(refund)))
    assert "Order exactly 7 Amount at most 80 Asks again" in plan
    assert "requester's words Message 7 50" in plan
    assert "Claimed by a rule-based stand-in in place of a model Order 7 Amount 50" in plan
    assert "Returned by the tool 80" in plan
    assert "Approve this 1-step plan" in plan
    after = send(client, address(refund), "approve")
    assert after.redirect_chain[-1][0] == "/inbox"
    assert "The run goes on, and is held to it." in text(after)
    work()
    action = text(client.get(address(refund)))
    assert "Refunded 0 50 Balance for information" in action
    assert "This cannot be undone. Rule default · policy version 0" in action
    assert "rita approved it after" in action
    assert "Approve €50 payment" in action
    send(client, address(refund), "approve")
    work()
    assert [row[1:3] for row in noted("paid")] == [(7, "50")]


def test_the_next_checkpoint_down_the_list_opens(cast):
    first, second, third = (address(run(payment, order=n, amount=5)) for n in range(3))
    client = cast.client("rita")
    opened = [send(client, url, "approve").redirect_chain[-1][0] for url in (second, third, first)]
    assert opened == [third, first, "/inbox"]


def test_a_quorum_shows_its_rule_and_votes(cast):
    publish(QUORUM.replace("}]", ", when: facts.missing > 1}]"))
    url, fiona = address(run(payment, order=7, amount=5)), cast.client("fiona")
    after = send(fiona, url, "approve", reason="Looks right.")
    assert after.redirect_chain[-1][0] == "/inbox"
    assert "order 7 · payment Highest risk Irreversible You approved" in text(after)
    assert "You approved" not in text(cast.client("frank").get("/inbox"))
    assert buttons(fiona.get(url)) == ["reject"]
    page = text(cast.client("frank").get(url))
    assert "Payments need two. Rule organisation:1 when facts.missing > 1" in page
    assert "could not be evaluated" in page
    assert re.search("2 reviewers from finance 1 of 2 approved Approved by fiona .* right", page)


@pytest.mark.parametrize(
    ("verdict", "typed", "status", "cause"),
    [
        ("reject", {"reason": " "}, 422, "A rejection needs a reason."),
        ("reject", {"reason": "x" * 10_001}, 422, "at most 10,000 characters"),
        ("approve_edited", {"arguments__amount": "4o"}, 422, "Amount: Write a number, such as"),
        ("approve", {"arguments__amount": "40"}, 422, "that button named the proposed one"),
        ("approve", {"digest": "0" * 64}, 409, "The digest is not that of this checkpoint."),
        ("", {}, 422, "must be approve or reject"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_what_was_typed(cast, verdict, typed, status, cause):
    waiting, typed = run(payment, order=7, amount=50), {"reason": "My long thoughts", **typed}
    reply = send(cast.client("rita"), address(waiting), verdict, **typed)
    assert (reply.status_code, waiting.status) == (status, "waiting")
    assert cause in text(reply)
    assert f"\n{typed['reason']}</textarea>" in reply.text
    assert f'value="{typed.get("arguments__amount", "50")}"' in reply.text
    assert buttons(reply)[0] == ("approve_edited" if "arguments__amount" in typed else "approve")


def test_the_slower_of_two_reviewers_sees_who_won_and_keeps_their_text(cast):
    waiting, rob = run(payment, order=7, amount=50), cast.client("rob")
    url = address(waiting)
    shown = rob.get(url)
    send(cast.client("rita"), url, "reject", reason="Paid last week.", arguments__amount="junk")
    reply = send(rob, url, "approve", shown, reason="I rang them.")
    assert (reply.status_code, buttons(reply)) == (409, [])
    assert re.search("Rejected Decided by rita .* Paid last week. .* I rang them.", text(reply))
    assert f'href="/runs/{waiting.id}"' in reply.text


def test_a_lowered_amount_runs_and_both_values_stay_on_the_page(cast):
    client, url = cast.client("rita"), address(run(payment, order=7, amount=50))
    send(client, url, "approve_edited", arguments__amount="40", arguments__order="8")
    work()
    assert [row[1:3] for row in noted("paid")] == [(7, "40")]
    assert "Amount 50 40" in text(client.get(url))


def test_a_raised_amount_goes_to_someone_else(cast):
    client, waiting = cast.client("rita"), run(payment, order=7, amount=50)
    after = send(client, address(waiting), "approve_edited", arguments__amount="60")
    assert "until someone else approves it" in text(after)
    work()
    assert "Needs someone else" in text(client.get("/inbox"))
    assert buttons(client.get(address(waiting))) == ["reject"]
    page = text(cast.client("rob").get(address(waiting)))
    assert re.search("A reviewer raised a number.* Amount 50 60", page)


def test_a_reopened_checkpoint_shows_only_what_binds_and_changed(cast):
    waiting = run(payment, order=7, amount=50)
    waiting.decide("approve")
    set_switch("iban", "XX99")
    set_switch("balance", "3")
    work()
    page = text(cast.client("rita").get(address(waiting)))
    difference = page.partition("has changed since it was approved")[2].partition("The tool's")[0]
    assert "Account, after the call DE01 XX99 Fact iban_changed false true" in difference
    assert "Balance" not in difference


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ([(pay, 7, 81)], "in place of that step.* Amount outside the plan at most 80 81"),
        ([(send_mail, "Hi")], "no step for this tool.* adds it.* exactly Hi Runs"),
        ([(pay, 7, 5), (pay, 7, 6)], "Step 1 is used up.* adds it"),
    ],
)
def test_a_departure_is_shown_against_the_plan(cast, calls, words):
    @flow(tools=[pay, send_mail])
    def straying():
        approve_plan("Repay", [pay.step(order=7, amount=at_most(80))])
        for called, *arguments in calls:
            called(*arguments)

    strayed = run(straying)
    while "departure" not in strayed.pending.body:
        strayed.approve()
    page = text(cast.client("rita").get(address(strayed)))
    assert re.search(f"{words}.* Approve this change of plan", page)


class Receipt(BaseModel):
    number: str
    amount: Decimal
    final: bool
    way: Literal["card", "bank"] = "bank"
    note: str | None


class Batch(BaseModel):
    numbers: list[int]


@pytest.mark.parametrize(
    ("returns", "typed", "result"),
    [
        (None, {}, None),
        (str, {"result": "12"}, "12"),
        (Any, {"result": '{"a": 1}'}, {"a": 1}),
        (Batch, {}, {"numbers": []}),
        (
            Receipt,
            {"result.number": "007", "result.amount": "5.10", "result.final": "true"}
            | {"result.way": "", "result.note": ""},
            {"number": "007", "amount": "5.10", "final": True, "way": "bank", "note": None},
        ),
    ],
)
def test_a_reviewer_reports_what_happened(cast, returns, typed, result):
    client, unsure = cast.client("rita"), doubtful(returns)
    shown = client.get(address(unsure))
    assert re.findall(r'name="(result[\w.]*)"', shown.text) == list(typed)
    assert f"The line dropped. Idempotency key {unsure.pending.body['key']}" in text(shown)
    send(client, address(unsure), "happened", **typed)
    work()
    assert (unsure.status, unsure.result) == ("completed", result)


def test_a_result_is_checked_by_the_tool_and_needed_only_if_it_happened(cast):
    client, unsure = cast.client("rita"), doubtful(Receipt)
    reply = send(client, address(unsure), "happened", result__amount="lots")
    assert "Result / Number: Enter a value." in text(reply)
    assert 'value="lots"' in reply.text
    send(client, address(unsure), "not_happened", result__amount="lots")
    work()
    assert len(unsure.events("tool.intent")) == 2


def test_a_late_result_is_shown_as_evidence(cast):
    answer = threading.Event()

    @declare(effect=Effect.REVERSIBLE, timeout=0.05)
    def slow_bank() -> str:
        answer.wait()
        return "receipt 4711"

    @flow(tools=[slow_bank])
    def banking():
        return slow_bank()

    client, unsure = cast.client("rita"), start(banking)
    playing.work(Surroundings(), inf)  # Like a worker, it leaves the stuck thread behind.
    assert "No late result" in text(client.get(address(unsure)))
    answer.set()
    wait_for(lambda: unsure.events("step.late"))
    for headers in ({}, {"HX-Request": "true"}):
        page = text(client.get(address(unsure), headers=headers))
        assert "Returned late by the tool receipt 4711" in page
    assert "Returned late by the tool receipt 4711" in text(client.get(f"/runs/{unsure.id}"))


@pytest.mark.parametrize(
    ("name", "why"),
    [("adam", "Only a reviewer"), ("carla", "Only a reviewer"), ("rita", "that they started")],
)
def test_someone_who_may_only_look_is_told_why(cast, name, why):
    waiting, client = run(payment, by=cast.rita.actor, order=7, amount=5), cast.client(name)
    shown = client.get(address(waiting))
    assert (buttons(shown), why in text(shown)) == ([], True)
    reply = send(client, address(waiting), "approve", cast.client("rob").get(address(waiting)))
    assert (reply.status_code, waiting.status) == (403, "waiting")


def test_an_overdue_expired_or_withdrawn_checkpoint_has_no_buttons(cast):
    publish("rules: [{ask: send_mail, expires: 1s}]")
    client, lapsing = cast.client("rita"), run(mailing, text="Hi")
    stopped = run(payment, order=7, amount=5)
    lapsed, withdrawn = address(lapsing), address(stopped)
    runs.stop(cast.adam.actor, stopped.id)
    row = Checkpoint.objects.get(run=lapsing.id)
    wait_for(lambda: datetime.now(UTC) > row.deadline + timedelta(milliseconds=1))
    pages = [client.get(lapsed)]
    decisions.expire(row.id)
    pages += [client.get(lapsed), client.get(withdrawn)]
    causes = ["The deadline has passed", "Nobody decided before", "The run was stopped."]
    for page, cause in zip(pages, causes, strict=True):
        assert (buttons(page), cause in text(page)) == ([], True)


@pytest.mark.once
def test_every_page_survives_the_erasure_of_any_body(cast):
    client = cast.client("rita")
    set_switch("bank", "errs")
    refund = run(repayment, message="7 90").approve().approve().approve(amount=40)
    refund.approve()
    urls = [f"/checkpoints/{each.id}" for each in Checkpoint.objects.order_by("id")]
    shown = client.get(urls[-1])
    urls += ["/inbox", "/runs", f"/runs/{refund.id}", f"/runs/{refund.id}/events/1"]
    bodies = Body.objects.filter(stream=f"run/{refund.id}")
    for body in list(bodies):
        bodies.filter(seq=body.seq).delete()
        assert {client.get(url).status_code for url in urls} == {200}, body.seq
        body.save(force_insert=True)
    bodies.delete()
    assert {client.get(url).status_code for url in urls} == {200}
    reply = send(client, address(refund), "not_happened", shown)
    assert (reply.status_code, buttons(reply), "erased" in text(reply)) == (409, [], True)
