import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import Group
from django.db import connection
from django.test import Client
from django.utils import timezone

from approvals.accounts import invitations
from approvals.accounts.tokens import actor_for_token, add_token
from approvals.accounts.users import change_user, standing, stream_of_user, user_named
from approvals.models import Invitation, Message, Token, User
from approvals.notifications import delivery, destinations
from audit import log
from audit.access import operator
from audit.errors import Forbidden, Refused
from audit.models import Body
from tests.audit.outside import mail_server

PASSWORD = "a long enough phrase"
NINA = {"name": "nina", "email": "nina@example.org", "roles": ["reviewer"], "groups": "Legal, x"}


@pytest.fixture
def admin(cast, monkeypatch):
    monkeypatch.setattr(PBKDF2PasswordHasher, "iterations", 2000)
    return cast.confirmed("adam")


def secret_in(response):
    assert "no-store" in response["Cache-Control"]
    return re.search(r'class="secret">(.*?)<', response.text)[1]


def accept(link, password=PASSWORD):
    return Client().post(link, {"new": password, "again": password}, follow=True)


def form_of(admin, user):
    seen = re.search(r'name="seen" value="(.*?)"', admin.get(f"/people/{user.pk}").text)[1]
    return lambda **fields: admin.post(f"/people/{user.pk}", {"seen": html.unescape(seen)} | fields)


def at_once(*calls):
    def outcome(call):
        try:
            return bool(call())
        except Refused:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return sorted(pool.map(outcome, calls))


def test_an_invitation_survives_a_look_and_a_weak_password_and_then_works_once(cast, admin):
    link = secret_in(admin.post("/people/invite", NINA))
    stored = [*Invitation.objects.values(), *Body.objects.values()]
    assert link.rpartition("/")[2] not in str(stored)
    assert "nina@example.org" in admin.get("/people").text
    assert "adam has invited you" in Client().get(link).text
    assert "too short" in accept(link, "short").text
    assert "Welcome" in accept(link).text
    assert accept(link, "another long phrase").status_code == 404
    nina = user_named("nina")
    assert nina.check_password(PASSWORD)
    assert (nina.email, nina.actor.groups) == ("nina@example.org", {"legal", "x"})
    events = log.read(stream_of_user(nina))
    assert events[0].body["link"] == "shown_to_admin"
    assert [(each.type, each.entry["actor"]) for each in events] == [
        ("user.invited", cast.adam.pseudonym),
        ("user.added", cast.adam.pseudonym),
        ("user.invitation_accepted", nina.pseudonym),
        ("user.signed_in", nina.pseudonym),
    ]


def test_with_a_mail_server_only_the_invited_person_sees_the_link(admin, monkeypatch):
    with mail_server() as server:
        site = {"OVERSIGHT_URL": "http://testserver", "OVERSIGHT_SMTP": server.url}
        to = destinations.from_environment(site | {"OVERSIGHT_MAIL_FROM": "o@example.org"})
        monkeypatch.setattr(settings, "OVERSIGHT_NOTIFY", to)
        shown = admin.post("/people/invite", NINA, follow=True).text
        queued = str([*Message.objects.values()])
        delivery.deliver("mail")
    (mail,) = server.received
    link, secret = re.search(r"http\S+/invitation/(\S+)", mail.get_content()).group(0, 1)
    assert secret not in shown + queued
    assert "Welcome" in accept(link).text
    invited = log.read(stream_of_user(user_named("nina")))[0].body
    assert (invited["link"], invited["to"], mail["To"]) == ("mailed", *[NINA["email"]] * 2)


def test_of_two_who_accept_at_once_one_succeeds(admin):
    secret = secret_in(admin.post("/people/invite", NINA)).rpartition("/")[2]
    assert at_once(*[lambda: invitations.accept(secret, PASSWORD)] * 2) == [False, True]


@pytest.mark.parametrize("ending", ["time", "withdrawal", "sender"])
def test_an_invitation_ends(cast, admin, ending):
    link = secret_in(admin.post("/people/invite", NINA))
    if ending == "time":
        Invitation.objects.update(expires=timezone.now())
    elif ending == "withdrawal":
        admin.post(f"/people/invitations/{Invitation.objects.get().pk}/withdraw")
        assert log.read(Body.objects.get(text__contains="shown_to").stream)[-1].type == (
            "user.invitation_withdrawn"
        )
    else:
        change_user(operator, cast.adam, roles=["compliance"])
    assert accept(link).status_code == 404
    assert not User.objects.filter(username="nina").exists()


def test_an_admin_gets_no_way_into_another_persons_account(cast, admin):
    refused = admin.post("/people/invite", NINA | {"name": "RITA"}).text
    assert "already exists" in refused
    assert "nina@example.org" in refused
    admin.post("/people/invite", NINA)
    assert "already invited" in admin.post("/people/invite", NINA | {"name": "Nina"}).text
    assert "valid choice" in admin.post("/people/tokens/new", {"user": cast.rita.pk}).text
    with pytest.raises(Forbidden, match="another person"):
        add_token(cast.adam.actor, cast.rita)
    assert (Invitation.objects.count(), Token.objects.count()) == (1, 0)


def test_a_token_for_a_new_agent_is_shown_once_and_can_be_revoked(admin):
    admin.post("/people/agents/new", {"name": "robot"})
    form = {"user": user_named("robot").pk, "flows": "refund, support"}
    secret = secret_in(admin.post("/people/tokens/new", form))
    assert actor_for_token(secret).flows == {"refund", "support"}
    listed = admin.get("/people/tokens").text
    assert ("robot" in listed, secret in listed) == (True, False)
    admin.post(f"/people/tokens/{Token.objects.get().pk}/revoke")
    assert actor_for_token(secret) is None


def test_a_lost_role_holds_at_once_and_an_old_form_does_not_give_it_back(cast, admin):
    session, token, old = cast.client("ada"), cast.token("ada"), form_of(admin, cast.ada)
    assert session.get("/people").status_code == 200
    form_of(admin, cast.ada)(roles=["reviewer"], groups="legal")
    assert "changed this account meanwhile" in old(roles=["admin", "compliance"]).text
    assert session.get("/people").status_code == 403
    assert actor_for_token(token).roles == {"reviewer"}
    admin.post(f"/people/{cast.ada.pk}/disable")
    assert (session.get("/account").status_code, actor_for_token(token)) == (302, None)


def test_the_last_admin_stays_even_when_two_remove_each_other(cast):
    adam, ada = cast.adam.actor, cast.ada.actor
    assert at_once(
        lambda: change_user(adam, cast.ada, active=False),
        lambda: change_user(ada, cast.adam, roles=["reviewer"]),
    ) == [False, True]
    last = User.objects.get(is_admin=True, is_active=True)
    client = cast.confirmed(last)
    assert "last admin" in form_of(client, last)(roles=["reviewer"]).text
    assert "last admin" in client.post(f"/people/{last.pk}/disable").text
    assert user_named(last.username).roles == {"admin"}


def submit(admin, address, *members):
    """Opens a group's form now, and sends it when called."""
    seen = re.search(r'name="seen" value="(.*?)"', admin.get(address).text)[1]
    return lambda: admin.post(address, {"members": [each.pk for each in members], "seen": seen})


def test_a_groups_members_are_replaced_and_each_change_is_logged(cast, admin):
    admin.post("/people/groups/new", {"name": "Legal", "members": [cast.fiona.pk]})
    again = {"name": "finance", "members": [cast.rob.pk]}
    assert "already exists" in admin.post("/people/groups/new", again).text
    finance = Group.objects.get(name="finance")
    submit(admin, f"/people/groups/{finance.pk}", cast.frank, cast.rita)()
    people = (cast.fiona, cast.frank, cast.rita)
    assert [standing(user)["groups"] for user in people] == [["legal"], ["finance"], ["finance"]]
    assert [log.head_of(stream_of_user(user)).seq for user in people] == [3, 1, 2]
    assert "<strong>legal</strong>" in admin.get("/people/groups").text


def test_granting_access_needs_a_recent_proof_and_an_open_form_has_longer(cast):
    never, lately = cast.client("adam"), cast.confirmed("adam", seconds_ago=900)
    person = f"/people/{cast.rita.pk}"
    for page in ("invite", "agents/new", "groups/new", "tokens/new", cast.rita.pk):
        asked = f"/confirm?next=/people/{page}"
        assert never.post(f"/people/{page}").url == lately.get(f"/people/{page}").url == asked
    assert never.post(f"{person}/enable").url.startswith("/confirm")
    assert lately.post("/people/invite", NINA).status_code == 200


def test_a_person_sets_their_profile_and_the_log_keeps_no_address(cast):
    client = cast.client("rita")
    profile = {"email": "rita@example.org", "language": "de", "time_zone": "Europe/Berlin"}
    assert "valid choice" in client.post("/account", profile | {"time_zone": "../x"}).text
    assert (
        "Ihre Einstellungen sind gespeichert" in client.post("/account", profile, follow=True).text
    )
    assert User.objects.filter(username="rita", **profile).exists()
    assert log.read(stream_of_user(cast.rita))[-1].body["fields"] == sorted(profile)
    assert "example.org" not in str([*Body.objects.values()])


def test_an_old_group_form_does_not_give_a_lost_group_back(cast, admin):
    address = f"/people/groups/{Group.objects.get(name='finance').pk}"
    send = submit(admin, address, cast.fiona, cast.rita)
    change_user(operator, cast.fiona, groups=[])
    assert "changed this group meanwhile" in send().text
    assert standing(cast.fiona)["groups"] == []
