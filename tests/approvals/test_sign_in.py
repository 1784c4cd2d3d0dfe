from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.db import connection
from django.test import Client

from approvals.accounts import sign_in, throttle
from approvals.accounts.users import change_user, set_password, stream_of_user
from audit import log
from audit.access import actor_of, operator
from audit.errors import Refused
from audit.models import Body, Entry

PASSWORD = "a long enough phrase"
WRONG, LIMITED = "The name or the password is wrong.", "Too many failed attempts."


@pytest.fixture
def carla(cast, monkeypatch):
    monkeypatch.setattr(PBKDF2PasswordHasher, "iterations", 2000)
    set_password(operator, cast.carla, PASSWORD)
    return cast.carla


def attempt(name, password, address="/sign-in"):
    return Client().post(address, {"name": name, "password": password})


def logged(user):
    return [event.type for event in log.read(stream_of_user(user), 3)]


def test_a_person_signs_in_and_out_in_a_browser(carla, site, page):
    page.goto(f"{site}/log?type=user.signed_in")
    page.get_by_label("Name").fill("CARLA")
    page.get_by_label("Password").fill("not the password")
    page.keyboard.press("Enter")
    assert page.get_by_role("alert").inner_text() == WRONG
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Signed in").wait_for()
    assert page.url == f"{site}/log?type=user.signed_in"
    page.get_by_role("button", name="Sign out").click()
    page.get_by_text("You are signed out.").wait_for()
    page.goto(f"{site}/log")
    assert page.url.startswith(f"{site}/sign-in")
    assert logged(carla) == ["user.sign_in_failed", "user.signed_in", "user.signed_out"]


@pytest.mark.parametrize("target", ["https://example.invalid/", "//example.invalid", "data:,x"])
def test_signing_in_never_leads_to_another_site(carla, target):
    assert attempt("carla", PASSWORD, f"/sign-in?next={target}").url == "/"


def test_agents_and_disabled_people_cannot_sign_in(cast, carla):
    cast.bot.set_password(PASSWORD)
    cast.bot.save()
    assert WRONG in attempt("bot", PASSWORD).text
    session = cast.client(carla)
    change_user(operator, carla, active=False)
    assert WRONG in attempt("carla", PASSWORD).text
    assert session.get("/log").url.startswith("/sign-in")


def test_nothing_typed_in_a_failure_is_stored(carla):
    attempt("carla", "typed-secret")
    attempt("typed-secret", "typed-secret")
    assert Entry.objects.filter(type="user.sign_in_failed").count() == 2
    assert "typed-secret" not in str([*Entry.objects.values(), *Body.objects.values()])


@pytest.mark.parametrize("name", ["carla", "nobody"])
def test_five_failures_shut_a_name_out_whether_or_not_it_exists(carla, name):
    for spelling in (name, name.upper(), name.title(), name, name):
        assert WRONG in attempt(spelling, "wrong").text
    events = Entry.objects.count()
    assert f"{LIMITED} Try again in 15 min." in attempt(name, PASSWORD).text
    assert Entry.objects.count() == events
    assert WRONG in attempt("rita", "wrong").text


def test_the_limit_ends_with_time_or_a_new_password(carla, monkeypatch):
    def shut_out():
        for _ in range(5):
            attempt("carla", "wrong")
        assert LIMITED in attempt("carla", PASSWORD).text

    shut_out()
    set_password(operator, carla, PASSWORD)
    assert attempt("carla", PASSWORD).status_code == 302
    shut_out()
    monkeypatch.setattr(throttle, "WINDOW", timedelta(0))
    assert attempt("carla", PASSWORD).status_code == 302


def test_a_stranger_cannot_shut_out_a_browser_that_has_signed_in_before(carla):
    own, form = Client(), {"name": "carla", "password": PASSWORD}
    own.post("/sign-in", form)
    own.post("/sign-out")
    for _ in range(5):
        attempt("carla", "wrong")
    assert LIMITED in attempt("carla", PASSWORD).text
    assert own.post("/sign-in", form).status_code == 302
    own.post("/sign-out")
    for _ in range(5):
        own.post("/sign-in", form | {"password": "wrong"})
    assert LIMITED in own.post("/sign-in", form).text


def test_a_browser_is_known_for_one_person_only(cast, carla):
    set_password(operator, cast.rita, PASSWORD)
    ritas = attempt("rita", PASSWORD).client
    for _ in range(5):
        attempt("carla", "wrong")
    assert LIMITED in ritas.post("/sign-in", {"name": "carla", "password": PASSWORD}).text


def test_confirming_renews_the_proof_and_is_limited_too(cast, carla):
    def proved(client):
        return actor_of(client.get("/account").wsgi_request).authenticated

    client = cast.client(carla)
    assert "not your current password" in client.post("/confirm", {"password": "wrong"}).text
    assert proved(client) is None
    assert client.post("/confirm?next=/log", {"password": PASSWORD}).url == "/log"
    assert proved(client) < proved(attempt("carla", PASSWORD).client)
    for _ in range(5):
        client.post("/confirm", {"password": "wrong"})
    assert LIMITED in client.post("/confirm", {"password": PASSWORD}).text


def test_attempts_made_at_once_share_the_limit(carla):
    def outcome(password):
        try:
            sign_in.identify("carla", password, throttle.Counter.NEW_BROWSER)
        except Refused as refusal:
            return refusal.status
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(outcome, "abcdefghijkl")) == [422] * 5 + [429] * 7


def test_changing_a_password_keeps_this_session_and_ends_the_others(cast, carla):
    here, elsewhere = cast.client(carla), cast.client(carla)

    def change(current, new, again):
        return here.post("/password", {"current": current, "new": new, "again": again}, follow=True)

    new = "another long phrase"
    assert "not your current password" in change("wrong", new, new).text
    assert "differ" in change(PASSWORD, new, "something else").text
    assert "too short" in change(PASSWORD, "short", "short").text
    assert elsewhere.get("/log").status_code == 200
    assert "Your password is changed" in change(PASSWORD, new, new).text
    assert (here.get("/log").status_code, elsewhere.get("/log").status_code) == (200, 302)
    assert logged(carla) == ["user.sign_in_failed", "user.changed"]
    assert attempt("carla", new).status_code == 302


def test_signing_out_needs_a_post(cast):
    assert cast.client("rita").get("/sign-out").status_code == 405
