import re
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.test import Client

from approvals.accounts import oidc_settings
from approvals.accounts.tokens import actor_for_token
from approvals.accounts.users import change_user, standing, stream_of_user, user_named
from approvals.models import User
from audit import log
from audit.access import operator
from tests.support import oidc
from tests.support.backend import ROOT

MANUAL = (ROOT / "docs/single-sign-on.md").read_text()
ENVIRONMENT = dict(re.findall(r"^export (\w+)='(.*?)'$", MANUAL, re.MULTILINE | re.DOTALL))


@pytest.fixture
def provider(db, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with oidc.Provider() as provider:
        local = {"ISSUER": provider.issuer, "CLIENT_ID": oidc.CLIENT, "CLIENT_SECRET": oidc.SECRET}
        environment = ENVIRONMENT | {f"OVERSIGHT_OIDC_{name}": local[name] for name in local}
        monkeypatch.setattr(settings, "OVERSIGHT_OIDC", oidc_settings.from_environment(environment))
        provider.person = {
            "sub": "4711",
            "preferred_username": "sam",
            "email": "sam@example.org",
            "groups": ["accounting", "canteen"],
        }
        yield provider


def way_back(client, query="next=/account"):
    there = urlsplit(client.get(f"/sign-in/sso?{query}").url)
    connection = HTTPConnection(there.netloc)
    connection.request("GET", f"{there.path}?{there.query}")
    with connection.getresponse() as answer:
        return answer.headers["Location"]


def sign_on(client=None, query="next=/account"):
    client = client or Client()
    return client.get(way_back(client, query), follow=True)


def signed_in(client):
    return client.get("/account").status_code == 200


def age(response):
    return time.time() - response.client.session["authenticated"]


def test_a_first_sign_on_adds_the_person_with_the_mapped_roles(provider):
    assert "/sign-in/sso?next=/log" in Client().get("/sign-in?next=/log").text
    response = sign_on()
    assert "You sign in through single sign-on" in response.text
    sam = user_named("sam")
    assert standing(sam) == {"roles": ["reviewer"], "groups": ["finance"], "active": True}
    assert (sam.email, sam.has_usable_password()) == ("sam@example.org", False)
    added, entered = log.read(stream_of_user(sam))
    assert (added.entry["actor"], entered.body["methods"]) == ("system", ["single_sign_on"])
    assert age(response) >= 3600


def test_each_sign_on_applies_the_groups_again_for_sessions_and_tokens(provider, cast):
    earlier, token = sign_on().client, cast.token(user_named("sam"))
    provider.person |= {"groups": ["platform"], "preferred_username": "renamed"}
    sign_on()
    assert (actor_for_token(token).roles, actor_for_token(token).groups) == ({"admin"}, set())
    assert earlier.get("/people").status_code == 200
    del provider.person["groups"]
    assert "You have no access" in sign_on().text
    assert not signed_in(earlier)
    assert not actor_for_token(token).roles
    provider.person["groups"] = "audit"
    assert signed_in(sign_on().client)
    change_user(operator, user_named("sam"), active=False)
    assert not signed_in(sign_on().client)


def test_nobody_is_added_without_a_mapped_group(provider):
    provider.person["groups"] = ["canteen"]
    assert "You have no access" in sign_on().text
    assert not User.objects.exists()


def test_only_the_operator_hands_a_local_account_to_the_provider(provider, cast):
    User.objects.filter(username="adam").update(email="sam@example.org")
    provider.person["preferred_username"] = "ADAM"
    refused, before = sign_on(), cast.client("adam")
    assert "link it to the identity 4711" in refused.text
    assert not signed_in(refused.client)
    assert user_named("adam").roles == {"admin"}
    call_command("user", "link", "adam", "4711")
    assert not signed_in(before)
    assert sign_on().wsgi_request.user == cast.adam
    with pytest.raises(CommandError, match="no password here"):
        call_command("user", "password", "adam")
    with pytest.raises(CommandError, match="already belongs"):
        call_command("user", "link", "ada", "4711")


def test_an_id_token_must_be_signed_current_and_made_for_this_request(provider):
    faults = {"iss": "https://other.invalid", "aud": "other", "exp": 1, "nonce": "x", "sub": "1"}
    for name, wrong in faults.items():
        provider.claims = {name: wrong}
        assert "its answer was not valid" in sign_on().text, name
    provider.claims, provider.signing_key = {}, "unpublished"
    assert "its answer was not valid" in sign_on().text
    assert not User.objects.exists()


def test_the_way_back_works_once_and_only_in_the_browser_that_left(provider):
    client = Client()
    back = way_back(client, "next=//other.invalid")
    assert "began in another browser" in Client().get(back, follow=True).text
    assert client.get(back).url == "/"
    assert client.get(back).status_code == 403


def test_confirming_needs_a_new_sign_in_by_the_same_person(provider):
    client, query = sign_on().client, "confirm=1&next=/account"
    assert "/sign-in/sso?confirm=1&amp;next=/account" in client.get("/confirm?next=/account").text
    provider.honours_prompt = False
    for provider.claims in ({}, {"auth_time": None}):
        assert "did not ask you to sign in again" in sign_on(client, query).text
    provider.honours_prompt, provider.claims, provider.person["sub"] = True, {}, "another"
    refused = sign_on(client, query)
    assert "as someone else" in refused.text
    assert age(refused) >= 3600
    provider.person["sub"] = "4711"
    assert age(sign_on(client, query)) < 600
    assert log.read(stream_of_user(user_named("sam")))[-1].type == "user.confirmed"


def test_without_settings_there_is_no_single_sign_on(db):
    assert "single sign-on" not in Client().get("/sign-in").text
    assert Client().get("/sign-in/sso").status_code == 404
    assert Client().get("/sign-in/sso/callback").status_code == 404


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("ISSUER", "http://id.example.org"),
        ("CLIENT_SECRET", ""),
        ("GROUPS", "{"),
        ("GROUPS", '{"bots": {"roles": ["agent"]}}'),
        ("GROUPS", '{"x": {"groups": ["a b"]}}'),
        ("GRUOPS_CLAIM", "roles"),
    ],
)
def test_a_wrong_setting_is_named(name, wrong):
    with pytest.raises(ImproperlyConfigured, match=f"OVERSIGHT_OIDC_{name}"):
        oidc_settings.from_environment(ENVIRONMENT | {f"OVERSIGHT_OIDC_{name}": wrong})
