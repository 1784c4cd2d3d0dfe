import logging
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from io import StringIO
from types import SimpleNamespace

import orjson
import pytest
from django.conf import settings
from django.db import connection, transaction
from django.db.models import F
from django.test import Client
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st
from standardwebhooks import Webhook, WebhookVerificationError

from approvals.models import Checkpoint, Message, Notification, Run, User
from approvals.notifications import delivery, managing
from approvals.notifications.outbox import notify, send_mail
from approvals.teams.follow_ups import FollowUps
from approvals.words import new_id
from audit import log
from audit.models import Body, Entry
from oversight.site import scheduler
from tests.approvals.test_notification_settings import (
    NEXT_SECRET,
    SECRET,
    SITE,
    mail_settings,
    read,
)
from tests.audit.outside import mail_server, web_server
from tests.support.driving import publish, run
from tests.support.flows import payment
from tests.support.servers import free_port, wait_for
from tests.test_docs import blocks

FINANCE = "rules:\n- ask: pay\n  reviewers: finance\n"


@pytest.fixture
def outside(cast, monkeypatch, tmp_path):
    """`outside.use("mail", "hook")` makes these servers the destinations."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(settings, "OVERSIGHT_URL", SITE)
    for user in (cast.fiona, cast.frank, cast.adam):
        user.email = f"{user.username}@example.org"
        user.save()
    with ExitStack() as servers:

        def use(*names, smtp="", **options):
            shared = []
            for name in names:
                server = servers.enter_context(mail_server() if name == "mail" else web_server())
                setattr(found, name, server)
                if name == "mail":
                    smtp = server.url
                    continue
                to = {"webhook": f"{server.url}/t0ken", "secret": [SECRET, NEXT_SECRET]}
                if name.startswith("chat"):
                    to = {"chat": f"json://127.0.0.1:{server.server_port}/t0ken"}
                shared.append({"name": name} | to | options.get(name, {}))
            to = read(tmp_path, shared, **mail_settings(smtp) if smtp else {})
            monkeypatch.setattr(settings, "OVERSIGHT_NOTIFY", to)

        found = SimpleNamespace(use=use)
        yield found


def waiting(count=1, groups=",finance,", drill=False):
    """Index rows alone, which are all that a notification reads."""
    now = timezone.now()
    owner = Run.objects.create(
        id=new_id(), flow="payment", status="waiting", created=now, updated=now, drill=drill
    )
    same = {"kind": "action", "flow": "payment", "tool": "pay", "status": "pending", "opened": now}
    deadline = datetime(2099, 3, 3, 13, 5, tzinfo=UTC)
    return Checkpoint.objects.bulk_create(
        Checkpoint(id=new_id(), run=owner, seq=seq, groups=groups, deadline=deadline, **same)
        for seq in range(count)
    )


@transaction.atomic
def tell(checkpoints, *users, topic="opened"):
    for checkpoint in checkpoints:
        notify(topic, checkpoint, users)


def wind(**time):
    """Lets time pass for the outbox."""
    passed = timedelta(**time)
    Notification.objects.update(created=F("created") - passed)
    Message.objects.update(created=F("created") - passed, due=F("due") - passed)


def after(**time):
    wind(**time)
    for duty in delivery.duties():
        duty()


def posted(server):
    return [orjson.loads(body) for _, body in server.received]


def statuses():
    return sorted(Message.objects.values_list("status", flat=True))


def page_of(cast, who="adam", path="/outbox"):
    return cast.client(who).get(path).text


def act(cast, action, destination):
    sent = {"action": action, "destination": destination}
    return cast.client("adam").post("/outbox", sent, follow=True)


def test_nothing_is_sent_or_kept_by_default(outside, cast):
    tell(waiting(), cast.fiona)
    assert not send_mail("new@example.org", "Welcome", "Text")
    assert (delivery.duties(), Notification.objects.count(), statuses()) == ([], 0, [])
    assert "Nothing is sent anywhere" in page_of(cast)


def test_a_mail_scanner_fetches_every_link_and_nothing_is_decided_or_seen(outside, cast):
    outside.use("mail", "chat", "hook")
    publish(FINANCE)
    paying = run(payment, order=7654321, amount="43.21")
    Checkpoint.objects.update(opened=F("opened") - timedelta(minutes=1))
    FollowUps().follow_up()
    after(seconds=6)
    assert len(outside.mail.received) == 2
    sent = [outside.mail.received[0].get_content(), posted(outside.chat)[0]["message"]]
    sent.append(outside.hook.received[0][1].decode())
    review = f"{SITE}/checkpoints/{paying.pending.entry['checkpoint']}"
    assert all(review in text for text in sent)
    assert not re.search(r"7654321|43\.21|order|DE01|fiona", "".join(sent))
    before = Entry.objects.count()
    for link in re.findall(r'http://[^\s"]+', " ".join(sent)):
        for fetch in (Client().get, Client().head, Client().post):
            assert fetch(link, follow=True).request["PATH_INFO"] == "/sign-in"
    assert (Entry.objects.count(), Checkpoint.objects.get().status) == (before, "pending")
    assert not Entry.objects.filter(type="checkpoint.seen")


def test_each_person_gets_mail_in_their_language_and_time_zone(outside, cast):
    outside.use("mail")
    User.objects.filter(username="fiona").update(language="de", time_zone="Europe/Berlin")
    tell(waiting(), cast.fiona, cast.frank, cast.rita)
    after(seconds=6)
    fiona, frank = sorted(outside.mail.received, key=lambda letter: letter["To"])
    assert fiona["Subject"] == "Oversight: 1 Prüfpunkt braucht eine Entscheidung"
    assert "payment · pay, Frist 3. März 2099, 14:05 CET" in fiona.get_content()
    assert frank["Subject"] == "Oversight: 1 checkpoint needs a decision"
    assert "deadline 3 March 2099, 13:05 UTC" in frank.get_content()


def test_a_person_chooses_their_topics(outside, cast):
    outside.use("mail")
    checkpoints = waiting()
    tell(checkpoints, cast.fiona)
    shown = cast.client("fiona").post("/notifications", {"topics": ["reminder"]}, follow=True).text
    assert re.findall(r'value="(\w+)" checked', shown) == ["reminder"]
    cast.fiona.refresh_from_db()
    for topic in ("escalated", "reminder"):
        tell(checkpoints, cast.fiona, topic=topic)
    after(seconds=6)
    [letter] = outside.mail.received
    assert letter["Subject"].startswith("Oversight: Reminder")
    assert "opened" in log.read("notifications")[0].body["muted"]


def test_500_checkpoints_at_once_give_one_message_each_even_with_two_schedulers(outside, cast):
    outside.use("mail", "chat", "hook")
    tell(waiting(500), cast.fiona)
    Notification.objects.update(created=timezone.now() + timedelta(hours=1))
    after(seconds=0)
    assert statuses() == []
    wind(hours=1, seconds=6)
    together = threading.Barrier(2)

    def schedule(_):
        for duty in delivery.duties():
            together.wait(20)
            duty()
        connection.close()

    with ThreadPoolExecutor(2) as pool:
        [*pool.map(schedule, range(2))]
    [letter], [chat], [hook] = outside.mail.received, posted(outside.chat), posted(outside.hook)
    assert letter["Subject"] == chat["title"] == "Oversight: 500 checkpoints need a decision"
    assert f"And 490 more: {SITE}/" in letter.get_content()
    assert (hook["data"]["count"], len(hook["data"]["checkpoints"])) == (500, 50)
    assert len(outside.hook.received[0][1]) < 20_000
    assert statuses() == ["delivered"] * 3


def test_a_scheduler_that_read_a_message_second_does_not_send_it(outside):
    outside.use("hook")
    tell(waiting())
    wind(seconds=6)
    delivery._bundle("hook")
    for copy in [Message.objects.get(), Message.objects.get()]:
        delivery._attempt(copy)
    assert len(outside.hook.received) == 1


def test_a_steady_trickle_gives_one_message_a_minute(outside):
    outside.use("hook")
    for _ in range(10):
        tell(waiting())
        after(seconds=7)
    assert [each["data"]["count"] for each in posted(outside.hook)] == [1, 9]


def test_a_burst_without_end_waits_a_minute_at_most(outside):
    outside.use("hook")
    tell(waiting())
    wind(seconds=61)
    tell(waiting())
    after(seconds=0)
    assert [each["data"]["count"] for each in posted(outside.hook)] == [2]


def test_nothing_is_said_of_what_is_settled_or_no_longer_theirs(outside, cast):
    outside.use("mail", "hook")
    decided, late, expired, still = checkpoints = waiting(4)
    tell(checkpoints, cast.fiona, cast.frank)
    Checkpoint.objects.filter(id=decided.id).update(status="approved")
    Checkpoint.objects.filter(id=late.id).update(deadline=timezone.now())
    Checkpoint.objects.filter(id=expired.id).update(status="expired")
    tell([decided], cast.fiona, topic="reminder")
    tell([expired], topic="expired")
    tell([still], topic="unfillable")  # And filled since.
    cast.frank.groups.clear()
    after(seconds=6)
    [letter] = outside.mail.received
    assert letter["To"] == "fiona@example.org"
    assert re.findall(r"checkpoints/(\w+)", letter.get_content()) == [still.id]
    told = {e["type"]: [c["id"] for c in e["data"]["checkpoints"]] for e in posted(outside.hook)}
    assert told == {"checkpoint.opened": [still.id], "checkpoint.expired": [expired.id]}


def test_admins_hear_of_a_quorum_that_nobody_can_fill(outside):
    outside.use("mail")
    publish(f"{FINANCE}  quorum: 3\n")
    run(payment, order=7, amount="5")
    Checkpoint.objects.update(opened=F("opened") - timedelta(minutes=1))
    FollowUps().follow_up()
    after(seconds=6)
    subjects = {letter["To"]: letter["Subject"] for letter in outside.mail.received}
    assert "too few reviewers" in subjects["adam@example.org"]


def test_a_rolled_back_cause_notifies_nobody(outside, cast):
    outside.use("hook")
    with transaction.atomic():
        tell(waiting(), cast.fiona)
        assert Notification.objects.exists()
        transaction.set_rollback(True)
    after(seconds=6)
    assert outside.hook.received == []


def test_a_chat_hears_of_its_groups_and_topics_in_its_language(outside):
    legal = {"groups": ["legal"], "topics": ["opened"], "language": "de"}
    outside.use("chat", "chat_legal", chat_legal=legal)
    tell([*waiting(), *waiting(groups=""), *waiting(groups=",@requester,")])
    tell(theirs := waiting(2, groups=",finance,legal,"))
    tell(theirs, topic="reminder")
    Checkpoint.objects.update(tool="<!channel> @all")
    after(seconds=6)
    assert sorted(each["title"] for each in posted(outside.chat)) == [
        "Oversight: 4 checkpoints need a decision",
        "Oversight: Reminder: 2 checkpoints are still waiting",
    ]
    [message] = posted(outside.chat_legal)
    assert message["title"] == "Oversight: 2 Prüfpunkte brauchen eine Entscheidung"
    assert "payment · __channel___all" in message["message"]


def test_a_drill_is_announced_like_any_checkpoint(outside, cast):
    outside.use("mail", "chat", "hook")
    tell(waiting(drill=True), cast.fiona)
    after(seconds=6)
    [letter] = outside.mail.received
    assert letter["Subject"] == "Oversight: 1 checkpoint needs a decision"
    assert len(outside.chat.received) == len(outside.hook.received) == 1


def test_a_webhook_is_signed_and_keeps_its_id_through_an_outage(outside, cast):
    outside.use("hook")
    hook, [checkpoint] = outside.hook, waiting()
    hook.answer = lambda body: (503, b"their words")
    tell([checkpoint])
    for seconds in (6, 7, 0, 19):
        assert "not reaching" not in page_of(cast, path="/notifications")
        after(seconds=seconds)
    assert len(hook.received) == 3
    assert "not reaching hook" in page_of(cast, path="/notifications")
    assert "not reaching" not in page_of(cast, "carla", "/notifications")
    assert "The server answered 503." in page_of(cast)
    hook.answer = lambda body: (204, b"")
    after(minutes=1)
    after(hours=1)
    assert (len(hook.received), statuses(), managing.failing()) == (4, ["delivered"], [])
    assert len({headers["webhook-id"] for headers in hook.headers}) == 1
    exec(blocks("docs/notifications.md", "python")[0], example := {})
    for (_, body), headers in zip(hook.received, hook.headers, strict=True):
        for secret in (SECRET, NEXT_SECRET):
            assert example["checkpoints_in"](body, headers, secret)[0]["id"] == checkpoint.id
        with pytest.raises(WebhookVerificationError):
            Webhook(SECRET).verify(body.replace(b"pay", b"buy"), headers)


def test_a_webhook_can_ask_for_a_pause_or_refuse_for_good(outside, cast):
    outside.use("hook")
    hook = outside.hook
    hook.answer, hook.reply_headers = lambda body: (429, b""), {"Retry-After": "1800"}
    tell(waiting())
    after(seconds=6)
    after(minutes=20)
    hook.answer = lambda body: (410, b"")
    after(minutes=11)
    after(days=1)
    assert (len(hook.received), statuses(), managing.failing()) == (2, ["failed"], ["hook"])
    hook.answer = lambda body: (200, b"")
    act(cast, "retry", "hook")
    after(seconds=0)
    assert (statuses(), managing.failing()) == (["delivered"], [])


def test_mail_waits_out_an_outage_and_a_refused_address_holds_up_no_other(outside, cast):
    port = free_port()
    outside.use(smtp=f"smtp://127.0.0.1:{port}")
    User.objects.filter(username="fiona").update(email="nobody@example.org")
    tell(waiting(), cast.fiona, cast.frank)
    after(seconds=6)
    assert statuses() == ["pending", "pending"]
    Message.objects.update(attempts=delivery.MAX_ATTEMPTS - 1)
    with mail_server(port) as mail:
        after(seconds=7)
    assert [letter["To"] for letter in mail.received] == ["frank@example.org"]
    assert statuses() == ["delivered", "failed"]
    assert "Given up." in page_of(cast)
    assert "not reaching" not in act(cast, "discard", "mail").text
    assert log.read("notifications")[-1].body == {"to": "mail", "messages": 1}


def test_a_crash_before_the_record_sends_again_and_loses_nothing(outside, monkeypatch):
    outside.use("hook")
    tell(waiting())
    with monkeypatch.context() as crashing, pytest.raises(ZeroDivisionError):
        crashing.setattr(delivery, "_delivered", lambda message: 1 / 0)
        after(seconds=6)
    after(minutes=1)
    assert (len(outside.hook.received), statuses()) == (1, ["pending"])
    after(minutes=5)
    first, second = (headers["webhook-id"] for headers in outside.hook.headers)
    assert (first, statuses()) == (second, ["delivered"])


def test_a_hanging_destination_delays_no_other(outside, cast, monkeypatch):
    outside.use("dead", "mail", "hook")
    stopping, answered = threading.Event(), []

    def hang(body):
        stopping.wait(60)
        answered.append(body)
        return 204, b""

    outside.dead.answer = hang
    tell(waiting(), cast.fiona)
    wind(seconds=6)
    monkeypatch.setattr(scheduler, "DUTIES", [(duty, 1) for duty in delivery.duties()])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(scheduler.run, stopping)
        try:
            wait_for(lambda: statuses() == ["delivered", "delivered", "pending"], "the others")
            assert (answered, managing.failures().count()) == ([], 0)
        finally:
            stopping.set()


def test_an_invitation_is_unreadable_in_the_database_and_wiped_on_delivery(outside):
    outside.use("mail")
    assert send_mail("new@example.org", "Grüße", "The link is s3cret")
    assert not re.search("s3cret|new@", str(Message.objects.values().get()))
    after(seconds=0)
    [letter] = outside.mail.received
    assert (letter["To"], letter["Subject"]) == ("new@example.org", "Grüße")
    assert (letter.get_content().strip(), Message.objects.get().letter) == (
        "The link is s3cret",
        "",
    )


def test_an_admin_tests_each_destination_and_no_secret_shows(outside, cast, monkeypatch):
    # Not `caplog`, which also listens to the loggers that the settings silence.
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(printed := StringIO())])
    outside.use("mail", "chat", "chat_odd", "hook", chat_odd={"chat": "nosuch://t0ken"})
    outside.chat.answer = lambda body: (500, b"t0ken")
    for name in ("mail", "chat", "chat_odd", "hook"):
        act(cast, "test", name)
    assert "already waiting" in act(cast, "test", "hook").text
    assert act(cast, "test", "other").status_code == 404
    after(seconds=0)
    assert [letter["To"] for letter in outside.mail.received] == ["adam@example.org"]
    assert [each["type"] for each in posted(outside.hook)] == ["notification.test"]
    shown = page_of(cast)
    assert "not reaching chat, chat_odd." in shown
    assert "does not understand" in shown
    assert "A notification to chat failed" in printed.getvalue()
    kept = [shown, printed.getvalue(), repr(settings.OVERSIGHT_NOTIFY), *Message.objects.values()]
    assert not re.search(r"t0ken|whsec|127\.0\.0\.1", str([*kept, *Body.objects.values("text")]))
    outside.chat.answer = lambda body: (200, b"")
    act(cast, "test", "chat")
    after(seconds=0)
    assert managing.failing() == ["chat_odd"]


def test_the_page_says_when_nothing_sends(outside, cast):
    outside.use("hook")
    tell(waiting())
    assert "Is the scheduler running?" not in page_of(cast)
    wind(minutes=3)
    assert "Is the scheduler running?" in page_of(cast)


def test_pruning_keeps_only_what_is_recent_or_still_to_send(outside):
    outside.use("hook", "down", "removed")
    outside.down.answer = outside.removed.answer = lambda body: (500, b"")
    tell(waiting())
    after(seconds=6)
    delivery.prune()
    assert len(statuses()) == 3
    outside.use("hook", "down")
    wind(days=8)
    delivery.prune()
    for model in (Message, Notification):
        assert [*model.objects.values_list("destination", flat=True)] == ["down"]


@given(st.integers(1, delivery.MAX_ATTEMPTS), st.integers(0, 10**9))
def test_a_retry_is_neither_at_once_nor_more_than_an_hour_away(attempts, asked):
    assert max(4, min(asked, 3600)) <= delivery.backoff(attempts, asked).total_seconds() <= 3600
