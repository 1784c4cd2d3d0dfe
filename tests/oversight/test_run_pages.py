"""The list of runs, and one run with its timeline."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from approvals import catalog
from approvals.inbox import timeline
from audit import log
from audit.events import event
from oversight import Denied, Effect, flow, now, tool
from tests.approvals.test_inbox import address, text
from tests.support.claude import MockClaude
from tests.support.driving import publish, run, start, work
from tests.support.flows import mailing, order_total, pay, payment, repayment, send_mail


def link(reply, rel):
    found = re.search(rf'rel="{rel}" href="([^"]+)', reply.text)
    return found and found[1]


@flow(tools=[order_total, pay])
def counting(steps: int):
    now()
    for order in range(steps):
        order_total(order)
    pay(1, 5)


def test_the_list_is_filtered_by_status_flow_and_period(cast):
    ids = [run(payment, order=7, amount=5).id, run(mailing, text="Hi").id]
    client, today, day = cast.client("carla"), datetime.now(UTC).date(), timedelta(days=1)

    def listed(**query):
        with CaptureQueriesContext(connection) as queries:
            reply = client.get("/runs", query)
        assert not [query for query in queries if "COUNT(" in query["sql"]]
        return [ids.index(found) for found in re.findall(r'href="/runs/(\w+)"', reply.text)]

    assert listed() == listed(since=today - day, until=today) == [1, 0]
    assert listed(since="0001-01-01", until="9999-12-31") == [1, 0]
    assert (listed(status="waiting"), listed(flow="mailing")) == ([0], [1])
    assert listed(since=today + day) == listed(until=today - 2 * day) == listed(flow="gone") == []
    assert "Payment for order 7 order 7 Waiting payment" in text(client.get("/runs"))
    for query in ({"status": "odd"}, {"since": "soon"}, {"since": today, "until": today - day}):
        assert client.get("/runs", query).status_code == 422


def test_a_run_is_seen_only_by_those_it_concerns(cast):
    unasked, rita = run(mailing, text="Hi"), cast.client("rita")
    assert "No runs yet" in text(rita.get("/runs"))
    for part in ("", "/stop", "/events/1"):
        assert rita.get(f"/runs/{unasked.id}{part}").status_code == 404
        assert cast.client("adam").get(f"/runs/{unasked.id}{part}").status_code == 200
    for wrong in ("nothing", f"{unasked.id}/events/0", f"{unasked.id}/events/{10**30}"):
        assert cast.client("adam").get(f"/runs/{wrong}").status_code == 404


def test_the_timeline_tells_each_decision_rule_and_wait(cast, monkeypatch):
    publish("rules: [{ask: pay, when: args.amount > 20, reason: A large sum.}]")
    with MockClaude() as claude:
        for name, value in claude.environment.items():
            monkeypatch.setenv(name, value)
        claude.reply("Some prose")
        claude.reply({"order": 7, "amount": "50"})
        refund = start(repayment, message="Fifty back, please")
        work("claude-sonnet-5-6")
    client = cast.client("carla")
    assert "Waiting for 1 reviewer" in text(client.get(f"/runs/{refund.id}"))
    refund.approve(cast.rob.actor)
    refund.decide("approve", cast.rita.actor, reason="Less shipping.", arguments={"amount": 45})
    work()
    page = text(client.get(f"/runs/{refund.id}"))
    in_order = [
        "Repayment of order 7 Completed",
        "Result Order 7 Amount 45",
        "Model cost $0.0008",
        "Instruction Which order and amount? Data Fifty back, please",
        "Attempt 1 failed.",
        "Claimed by a model Order 7 Amount 50 claude-sonnet-5-6 · attempt 2",
        "tokens: 100 input, 20 output · cost $0.0004 · request req_2",
        "rob approved it after",
        "A large sum. Rule organisation:1 when args.amount > 20 · policy version 1",
        "rita approved it after",
        "Less shipping.",
        "Amount 50 45",
    ]
    rest = page
    for words in in_order:
        assert words in rest
        rest = rest.partition(words)[2]
    assert re.findall(r"Step (\d) ·", page) == list("12345")
    assert "Waiting for" not in page


def test_nested_flows_retries_denials_and_failures(cast):
    failures = [ConnectionError("Busy.")]

    @tool(effect=Effect.READ)
    def shaky() -> int:
        if failures:
            raise failures.pop()
        return 3

    @flow(tools=[shaky, send_mail])
    def inner():
        shaky()
        with suppress(Denied):
            send_mail("Hi")

    @flow(flows=[inner])
    def outer():
        inner()
        raise ValueError("Gave up.")

    publish("rules: [{deny: send_mail, reason: No mail today.}]")
    reply = cast.client("adam").get(f"/runs/{run(outer).id}")
    assert re.search(
        "Failed. ValueError: Gave up.* Nested flow inner .* 1 gave no outcome.* Busy. "
        "Attempt 2. Allowed.* send_mail Reversible Denied .* No mail today. Rule organisation:1",
        text(reply),
    )
    assert re.findall(r'indent-(\d)"', reply.text) == list("00110")


def test_a_blocked_run_shows_its_cause(cast):
    stranded = start(mailing, text="Hi")
    del catalog.flows["mailing"]
    work()
    page = text(cast.client("adam").get(f"/runs/{stranded.id}"))
    assert "Stop this run… Blocked: it takes no further step. The worker has no flow" in page


@pytest.mark.once
def test_admins_are_told_of_blocked_runs(cast):
    adam, link = cast.client("adam"), "/runs?status=blocked"
    stranded = start(mailing, text="Hi")
    assert link not in adam.get("/monitoring").text
    del catalog.flows["mailing"]
    work()
    assert link in adam.get("/monitoring").text
    assert stranded.id in adam.get(link).text
    assert link not in cast.client("carla").get("/monitoring").text


@pytest.mark.once
def test_a_rule_without_a_reason_that_a_plan_leaves_open_is_explained(cast):
    publish("rules: [{ask: pay, when: facts.missing > 1}]")
    waiting = run(repayment, message="8 20")
    page = text(cast.client("rita").get(f"/runs/{waiting.id}"))
    assert "gives no reason. Rule organisation:1 when facts.missing > 1" in page
    assert "The plan leaves open whether this condition holds" in page


def test_unknown_events_are_shown_and_long_ones_linked(cast):
    client, done = cast.client("adam"), run(mailing, text="x" * timeline.MAX_INLINE + "THE-END")
    new = [event("guard.ran", {"finding": "fine"}, step="1"), event("run.audited", {"by": "TÜV"})]
    log.record(f"run/{done.id}", *new)
    reply = client.get(f"/runs/{done.id}")
    assert re.search("guard.ran Finding fine .* run.audited .* By TÜV", text(reply))
    whole = re.findall(r'href="([^"]+)">Open all of it', reply.text)[-1]
    assert "xTHE-END&quot;" in client.get(whole).text


def test_a_long_run_is_paged_between_steps_and_its_review_stays_short(cast):
    client, long = cast.client("carla"), run(counting, steps=260)
    url = f"/runs/{long.id}"

    def steps(query, rel):
        reply = client.get(url + query)
        found = [int(step) for step in re.findall(r"Step (\d+) ·", text(reply))]
        return [found, *(steps(link(reply, rel), rel) if link(reply, rel) else [])]

    forwards = steps("", "next")
    assert (len(forwards), [n for page in forwards for n in page]) == (3, list(range(1, 263)))
    latest = re.search(r'href="([^"]+)">Go to the latest', client.get(url).text)[1]
    backwards = steps(latest, "prev")
    assert (backwards[0][-1], backwards[1][-1] + 1) == (262, backwards[0][0])
    assert backwards[-1][0] == 1
    review = text(client.get(address(long)))
    assert "These are the last steps only." in review
    assert [int(step) for step in re.findall(r"Step (\d+) ·", review)] == list(range(243, 262))


def test_a_checkpoint_of_another_group_is_not_linked(cast):
    refund = run(repayment, message="7 50")
    plan = address(refund)
    publish("rules: [{ask: pay, reviewers: finance}]")
    refund.approve()
    reply = cast.client("rita").get(f"/runs/{refund.id}")
    assert re.findall(r'href="(/checkpoints/\w+)"', reply.text) == [plan]
    assert "Waiting for 1 reviewer from finance" in text(reply)


@pytest.mark.parametrize(
    ("name", "reason", "status", "after"),
    [
        ("rita", "Duplicate.", 200, "stopped"),
        ("adam", "Duplicate.", 200, "stopped"),
        ("adam", " ", 422, "waiting"),
        ("adam", "x" * 10_001, 422, "waiting"),
        ("carla", "Duplicate.", 403, "waiting"),
    ],
    ids=["reviewer", "admin", "no reason", "too long", "compliance"],
)
def test_a_stop_needs_a_role_and_a_reason(cast, name, reason, status, after):
    client, waiting = cast.client(name), run(payment, order=7, amount=5)
    assert ("Stop this run" in client.get(f"/runs/{waiting.id}").text) == (status != 403)
    reply = client.post(f"/runs/{waiting.id}/stop", {"reason": reason}, follow=True)
    assert (reply.status_code, waiting.status) == (status, after)
    assert (reason in reply.text) or status == 403


def test_stopping_a_run_that_has_ended_keeps_the_reason(cast):
    done = run(mailing, text="Hi")
    reply = cast.client("adam").post(f"/runs/{done.id}/stop", {"reason": "Too late?"})
    assert reply.status_code == 409
    assert re.search("already ended as completed.* Too late", text(reply))


def test_a_live_run_updates_keeps_what_is_unfolded_and_can_be_stopped(cast, site, page):
    refund = run(repayment, message="7 50")
    cast.sign_in(page, "adam")
    with page.expect_response(lambda reply: reply.status == 204):
        page.goto(f"{site}/runs/{refund.id}")
        page.get_by_text("Prompt").click()
    refund.approve(cast.rita.actor)
    expect(page.locator(".timeline")).to_contain_text("Pays €50 for order 7")
    expect(page.get_by_text("Answer type")).to_be_visible()
    page.get_by_role("link", name="Stop this run").click()
    assert refund.status == "waiting"
    page.get_by_label("Reason").fill("The customer withdrew.")
    page.get_by_role("button", name="Stop the run").click()
    expect(page.locator("h1")).to_contain_text("Stopped")
    assert refund.error == "The customer withdrew."
    assert page.locator("main [hx-trigger]").count() == 0
