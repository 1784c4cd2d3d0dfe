"""The page on which a person writes as a customer."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.sessions.models import Session
from django.db import DatabaseError
from django.test import Client
from playwright.sync_api import expect

from approvals import runs
from approvals.models import Run
from audit import log
from audit.models import Entry
from oversight.engine.threads import attempt
from oversight.shop import accounts, conversations, seed
from oversight.shop.flows import support
from oversight.shop.models import Customer, DemoAccount
from tests.support import driving

SEND = "/shop/C-1/messages"


@pytest.fixture
def shop(cast):
    seed.add_customers()
    DemoAccount.objects.create(name=accounts.AGENT, user=cast.bot)


def write(client, message, submission="first"):
    return client.post(SEND, {"message": message, "submission": submission})


def only_run():
    driving.work()
    return driving.Driven(Run.objects.get().id)


def writers():
    return list(Entry.objects.filter(type="shop.message_sent").values_list("actor", flat=True))


def test_the_agent_starts_the_run_so_its_writer_can_decide_it(shop, cast):
    assert write(cast.client("rita"), "Refund A-1001.").url == "/shop?customer=C-1"
    run = only_run()
    [started] = run.events("run.started")
    assert (started.entry["actor"], started.body["subjects"]) == (cast.bot.pseudonym, ["C-1"])
    assert writers() == [cast.rita.pseudonym]
    assert run.approve(cast.rita.actor).approve(cast.rita.actor).status == "completed"


def test_one_submission_is_one_run_however_often_it_arrives(shop, cast):
    actor, ada = cast.rita.actor, Customer.objects.get(id="C-1")

    def send(submission):
        return attempt(lambda: conversations.send(actor, ada, "Hello", submission), 60)

    with ThreadPoolExecutor(6) as pool:
        endings = set(pool.map(send, ["first"] * 5 + ["second"]))
    assert {ending.error for ending in endings} == {None}
    assert (len(endings), Run.objects.count(), len(writers())) == (2, 2, 2)


def test_no_run_starts_unless_its_writer_is_logged(shop, cast, monkeypatch):
    client = cast.client("rita", raise_request_exception=False)

    def fail(*_):
        raise DatabaseError("The disk is full.")

    monkeypatch.setattr(log, "record", fail)
    assert write(client, "Hello").status_code == 500
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("address", "message", "status", "cause"),
    [
        (SEND, " \n", 422, "Write a message"),
        (SEND, "a" * 2001, 413, "at most 2,000 characters"),
        ("/shop/C-99/messages", "Hello", 404, "no such customer"),
    ],
    ids=["blank", "long", "stranger"],
)
def test_a_bad_message_is_refused(shop, cast, address, message, status, cause):
    reply = cast.client("rita").post(address, {"message": message})
    assert (reply.status_code, Run.objects.count()) == (status, 0)
    assert cause in reply.text


def test_the_shop_is_for_signed_in_people(shop, cast):
    for name, status in [("rita", 200), ("carla", 200), ("adam", 200), ("bot", 403)]:
        client = cast.client(name)
        assert {client.get(url).status_code for url in ("/shop", "/shop/C-1/live")} == {status}
    assert write(cast.client("bot"), "Hello").status_code == 403
    assert write(Client(), "Hello").url.startswith("/sign-in")
    assert not Run.objects.exists()


def test_an_empty_shop_says_how_to_fill_it(cast):
    assert "oversight demo" in cast.client("rita").get("/shop").text


def test_a_message_stays_text_and_in_its_own_conversation(shop, cast):
    client = cast.client("rita")
    write(client, "<b>Hello</b>\u202e\0")
    assert only_run().status == "completed"
    text = client.get("/shop?customer=C-1").text
    assert all(shown in text for shown in ("&lt;b&gt;Hello", "U+202E", "U+0000"))
    assert "Hello" not in client.get("/shop?customer=C-2").text


def test_a_rejected_customer_gets_a_reply_without_the_reviewers_reason(shop, cast):
    client = cast.client("rita")
    write(client, "Refund A-1001.")
    assert only_run().reject("Third claim this month.").status == "rejected"
    text = client.get("/shop").text
    assert "decided against it" in text
    assert "Third claim" not in text


def test_a_run_from_the_api_is_shown_to_its_own_customer_alone(shop, cast):
    input = {"customer_id": "C-2", "message": "From Bruno"}
    runs.start(cast.bot.actor, support.name, input, subjects=["C-1", "C-2"])
    shown = [cast.client("rita").get(f"/shop?customer={id}").text for id in ("C-1", "C-2")]
    assert ["From Bruno" in text for text in shown] == [False, True]


def test_the_review_of_a_misrouted_message_has_its_words_beside_the_consequence(
    shop, cast, site, page, monkeypatch
):
    monkeypatch.setattr("oversight.shop.stand_ins.account_by_keywords", lambda _: "close_account")
    run = driving.run(support, customer_id="C-3", message="Turn off marketing mails")
    cast.sign_in(page, "rita")
    page.goto(f"{site}/checkpoints/{run.pending.entry['checkpoint']}")
    for words in ("Turn off marketing mails", "Deletes the account and 14 invoices"):
        expect(page.get_by_text(words).first).to_be_in_viewport()
    assert not Customer.objects.get(id="C-3").deleted


def test_typed_text_outlives_polling_refusals_and_the_session(shop, cast, site, page):
    page.expected_statuses.add(413)
    cast.sign_in(page, "rita")
    page.goto(f"{site}/shop")
    box, typed = page.get_by_label("Message from Ada Okafor"), "Half typed " * 200
    box.fill(typed)

    write(cast.client("rob"), "Turn off marketing mails")
    driving.work()
    expect(page.locator("#account")).to_contain_text("Unsubscribed", timeout=30_000)
    expect(box).to_be_focused()

    page.get_by_role("button", name="Send message").click()
    expect(page.get_by_role("alert")).to_contain_text("at most 2,000 characters", timeout=30_000)
    page.get_by_role("button", name="Full refund").click()
    page.get_by_role("button", name="Close the account").click()
    expect(box).to_have_value(f"{typed}\nPlease close my account.")

    Session.objects.all().delete()
    page.wait_for_url("**/sign-in?next=/shop")
    cast.sign_in(page, "rita")
    page.goto(f"{site}/shop")
    expect(box).to_have_value(f"{typed}\nPlease close my account.")


def test_a_double_click_sends_once_and_a_phone_needs_no_sideways_scrolling(shop, cast, site, page):
    page.set_viewport_size({"width": 375, "height": 700})
    cast.sign_in(page, "rita")
    page.goto(f"{site}/shop")
    for sent in (1, 2):
        page.get_by_label("Message from Ada Okafor").fill("Hello" * 100)
        page.get_by_role("button", name="Send message").dblclick()
        expect(page.get_by_label("Message from Ada Okafor")).to_have_value("", timeout=30_000)
        expect(page.locator(".exchange")).to_have_count(sent, timeout=30_000)
    assert Run.objects.count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 375
