"""The inbox's order, what is logged as seen, similar requests and what became of a decision."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib import import_module
from io import BytesIO
from zipfile import ZipFile

import pytest
from django.apps import apps
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from approvals import runs
from approvals.inbox import queue, seen
from approvals.inbox.queue import Queue
from approvals.models import Checkpoint, Run
from audit import database, log
from audit.exports import FORMATS
from audit.models import Body
from tests.approvals.test_inbox import address, buttons, send, text
from tests.support.driving import publish, reviewer, run, work
from tests.support.flows import mailing, payment, repayment
from tests.support.ledger import set_switch

POLICY = """rules:
  - {ask: send_mail, expires: 1h}
  - {ask: pay, when: args.amount == 2, expires: 2h}
  - {ask: pay, when: args.amount == 3, expires: 3h, reviewers: finance}
  - {ask: pay, when: args.amount == 4, quorum: 2}
"""


def listed(reply):
    return re.findall(r'<li data-id="(\w+)"', reply.text)


def id_of(driven):
    return driven.pending.entry["checkpoint"]


@pytest.fixture
def in_order(cast):
    """What waits for Fiona, which was opened in the opposite order."""
    publish(POLICY)
    opened = [run(mailing, text="Hi"), *(run(payment, order=1, amount=n) for n in (1, 3, 2, 4))]
    return opened[::-1]


def test_risk_then_deadline_orders_the_inbox_across_groups_and_pages(cast, in_order, monkeypatch):
    ids, fiona = [*map(id_of, in_order)], cast.client("fiona")
    assert listed(fiona.get("/inbox")) == ids
    assert listed(cast.client("rita").get(address(in_order[0]))) == ids[:2] + ids[3:]
    assert re.findall(r"(\w+) risk", text(fiona.get("/inbox")))[:5] == [
        *("Highest", "High", "High", "High", "Medium")
    ]
    monkeypatch.setattr(queue, "PAGE_SIZE", 2)
    for place, after in enumerate(ids, 1):
        page = fiona.get("/inbox", {"after": after})
        assert listed(page) == ids[place : place + 2]
        assert ('rel="next"' in page.text) == (place < 3)


def test_the_next_one_needs_this_reviewer_and_is_not_claimed(cast, in_order):
    ids = [*map(id_of, in_order)]
    rows = Checkpoint.objects.in_bulk(ids)
    in_order[0].decide("approve", cast.fiona.actor)
    until = datetime.now(UTC) + timedelta(hours=1)
    Checkpoint.objects.filter(id=ids[2]).update(
        claimed_by=cast.frank.pseudonym, claimed_until=until
    )

    def nexts(user):
        return [ids.index(Queue(user.actor).following(rows[each]).id) for each in ids]

    assert (nexts(cast.fiona), nexts(cast.frank)) == ([1, 3, 3, 4, 1], [1, 2, 3, 4, 0])


def test_the_migration_rates_what_was_already_waiting(in_order):
    Checkpoint.objects.update(risk=0)
    Body.objects.filter(stream=f"run/{in_order[1].id}").delete()
    import_module("approvals.migrations.0009_risk_and_search").rate_waiting(apps, None)
    assert [Checkpoint.objects.get(run=each.id).risk for each in in_order] == [3, 2, 2, 2, 1]


def test_a_refresh_says_which_rows_still_wait_beyond_its_page(cast, in_order, monkeypatch):
    ids = [*map(id_of, in_order)]
    in_order[1].reject()
    monkeypatch.setattr(queue, "PAGE_SIZE", 1)
    headers = {"HX-Request": "true", "X-Shown": " ".join([*ids, "nonsense"])}
    reply = cast.client("rita").get("/inbox", headers=headers)
    still = re.search('data-still="(.*?)"', reply.text)[1].split()
    assert (listed(reply), {*still}) == (ids[:1], {ids[0], *ids[3:]})


def test_pages_take_a_fixed_number_of_queries(cast, monkeypatch):
    publish(POLICY)
    client, by_hand, rows = cast.client("fiona"), [], database.rows
    monkeypatch.setattr(database, "rows", lambda *given: by_hand.append(given) or rows(*given))

    def queries(*amounts):
        for amount in amounts:
            run(payment, order=1, amount=amount).reject(by=cast.fiona.actor)
            url = address(run(payment, order=1, amount=amount))
        by_hand.clear()
        with CaptureQueriesContext(connection) as by_django:
            pages = [client.get(each) for each in ("/inbox", "/inbox?list=decided", url)]
        assert [len(listed(page)) for page in pages] == [Run.objects.count() // 2] * 3
        return len(by_django) + len(by_hand)

    assert queries(1) == queries(2, 3, 4, 3, 1, 1)


def test_only_a_person_who_opens_it_has_seen_it(cast):
    waiting, rita = run(payment, order=7, amount=5), cast.client("rita")
    url, stream = address(waiting), seen.stream_of(id_of(waiting))
    head = log.head_of(f"run/{waiting.id}")
    unseen = [Client().get(url), rita.head(url), rita.get("/inbox")]
    unseen += [
        rita.get(url, headers={name: value})
        for name, value in [
            ("HX-Request", "true"),
            ("Sec-Purpose", "prefetch;prerender"),
            ("X-Moz", "prefetch"),
        ]
    ]
    assert [reply.status_code for reply in unseen] == [302, 200, 200, 200, 403, 403]
    assert log.read(stream) == []
    for client in (rita, rita, cast.client("carla")):
        client.get(url)
    hers, carlas = log.read(stream)
    assert (hers.entry["actor"], hers.entry["role"]) == (cast.rita.pseudonym, "reviewer")
    assert hers.entry["digest"] == waiting.pending.entry["digest"]
    assert hers.body["parts"] == ["arguments", "preview", "why"]
    assert (carlas.entry["role"], carlas.body["decidable"]) == ("compliance", False)
    assert log.head_of(f"run/{waiting.id}") == head


def test_a_decision_records_how_long_since_it_was_first_shown(cast):
    publish(POLICY)
    waiting, rita = run(payment, order=7, amount=4), cast.client("rita")
    url, stream = address(waiting), seen.stream_of(id_of(waiting))
    rita.get(url)
    send(cast.client("rob"), url, "approve")
    shown = rita.get(url)
    before = datetime.now(UTC)
    send(rita, url, "approve", shown, seen_ms="999999")
    first, again = (e for e in log.read(stream) if e.entry["actor"] == cast.rita.pseudonym)
    assert (len(first.body["votes"]), len(again.body["votes"])) == (0, 1)
    decided = waiting.events("checkpoint.decided")[0]
    assert (decided.body["via"], decided.body["role"]) == ("browser", "reviewer")
    took = timedelta(milliseconds=decided.body["seen_ms"])
    assert before - first.time - timedelta(milliseconds=1) <= took <= decided.time - first.time


def test_a_decision_through_the_api_claims_no_time(cast):
    waiting = run(payment, order=7, amount=5)
    cast.client("rita").get(address(waiting))
    given = {"verdict": "approve", "digest": waiting.pending.entry["digest"]}
    cast.api("rita").post(f"/api/v1{address(waiting)}/decision", given, "application/json")
    body = waiting.events("checkpoint.decided")[0].body
    assert (body["via"], body["role"], body.get("seen_ms")) == ("api", "reviewer", None)


def test_similar_requests_are_those_that_people_decided_and_the_viewer_may_see(cast):
    publish(POLICY)
    finance = reviewer("treasurer", "finance")
    run(payment, order=1, amount=3).reject("A duplicate.", finance)
    run(payment, order=2, amount=3).approve(finance)
    run(payment, order=3, amount=3).approve(finance, amount="2.5")
    drill = run(payment, order=4, amount=3).reject("Planted.", finance)
    Run.objects.filter(id=drill.id).update(drill=True, status="stopped")
    runs.stop(cast.adam.actor, run(payment, order=5, amount=3).id)
    run(payment, order=6, amount=1).approve()
    url = address(run(payment, by=cast.rita.actor, order=7, amount=3))

    def similar(name):
        page = text(cast.client(name).get(url))
        return page.partition("Similar requests")[2].partition("What led here")[0]

    shown = similar("fiona")
    assert "last 3 of this kind" in shown
    assert "1 Approved with changes 1 Approved 1 Rejected" in shown
    assert re.findall(r"for order (\d)", shown) == ["3", "1", "2"]
    assert "A duplicate." in shown
    assert "None that you may see" in similar("rita")


def test_the_decided_list_says_what_became_of_each_call(cast):
    publish(POLICY.replace("send_mail", "nothing"))
    me, expected = cast.rita.actor, []

    def payment_that(became, amount=1):
        expected.insert(0, became)
        return run(payment, order=1, amount=amount)

    ran = payment_that("Approved → The call ran")
    url = address(ran)
    ran.approve(me)
    payment_that("Rejected → The call did not run").reject(by=me)
    payment_that("Approved → Waits for another reviewer", 4).approve(me)
    payment_that("Approved with changes → A person is asked again").approve(me, amount=9)
    for bank, became in [("refuses", "failed"), ("errs", "is in doubt")]:
        set_switch("bank", bank)
        payment_that(f"Approved → The call {became}").approve(me)
    run(repayment, message="7 5").reject(by=me)
    expected.insert(0, "Rejected → The run ended early")
    payment_that("Approved → The call was refused after all").decide("approve", me)
    publish("rules: [{deny: pay, when: args.amount == 1}]")
    work()
    payment_that("Approved → The call has yet to run", 2).decide("approve", me)
    page = cast.client("rita").get("/inbox?list=decided").text
    rows = re.findall(r'badge \w+">([^<]+)<.*?class="became \w+">([^<]+)', page, flags=re.S)
    assert [" → ".join(row) for row in rows] == expected
    assert "The call ran" in text(cast.client("rob").get(url))
    assert listed(cast.client("rob").get("/inbox?list=decided")) == []


def test_a_decision_for_a_group_that_was_left_is_no_longer_listed(cast):
    publish(POLICY)
    run(payment, order=1, amount=3).reject(by=replace(cast.rita.actor, groups={"finance"}))
    assert "decided nothing yet" in text(cast.client("rita").get("/inbox?list=decided"))


def test_a_rule_that_wants_fresh_proof_says_so_and_keeps_what_was_typed(cast):
    publish("rules: [{ask: pay, authenticated_within: 5m}]")
    waiting, rita = run(payment, order=7, amount=5), cast.client("rita")
    link = f'href="/confirm?next={address(waiting)}"'
    shown = rita.get(address(waiting))
    assert ("at most 5 min before" in text(shown), link in shown.text) == (True, True)
    reply = send(rita, address(waiting), "approve", reason="I rang them.")
    assert (reply.status_code, waiting.status) == (403, "waiting")
    assert (f"{link} autofocus" in reply.text, "approve" in buttons(reply)) == (True, True)
    assert "I rang them.</textarea>" in reply.text


@pytest.mark.parametrize("format", ["jsonl", "zip"])
def test_the_export_of_a_run_says_who_was_shown_what(cast, format):
    exported, other = (run(payment, order=order, amount=5) for order in (1, 2))
    for each in (exported, other):
        cast.client("rita").get(address(each))
    out, chosen = BytesIO(), {"stream": f"run/{exported.id}"}
    FORMATS[format].write(out, cast.carla.actor, chosen, lambda *_: None)
    lines = ZipFile(out).read("entries.jsonl") if format == "zip" else out.getvalue()
    found = [seen.stream_of(id_of(each)).encode() in lines for each in (exported, other)]
    assert found == [True, False]
