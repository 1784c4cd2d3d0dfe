import re
import time
from base64 import b32decode
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.management import call_command
from django.db import connection
from django.test import Client

from approvals.accounts import factors, sign_in
from approvals.accounts.users import change_user, set_password, stream_of_user
from audit import log
from audit.access import actor_of, operator
from audit.models import Body

PASSWORD, SECRET = "a long enough phrase", "GEZDGNBVGY3TQOJQ" * 2


@pytest.fixture
def rita(cast, monkeypatch):
    monkeypatch.setattr(PBKDF2PasswordHasher, "iterations", 2000)
    set_password(operator, cast.rita, PASSWORD)
    return cast.rita


@pytest.fixture
def codes(rita):
    return factors.add_app(rita, SECRET, code())


def code(periods=0, secret=SECRET):
    return TOTP(b32decode(secret), 6, SHA1(), 30).generate(time.time() + 30 * periods).decode()


def halfway():
    client = Client()
    answer = client.post("/sign-in?next=/account", {"name": "rita", "password": PASSWORD})
    assert answer.url == "/sign-in/second-factor?next=/account"
    return client


def enter(code, client=None):
    return (client or halfway()).post("/sign-in/second-factor?next=/account", {"code": code})


def logged(user):
    events = log.read(stream_of_user(user), 3)
    return [(each.type, each.body.get("factor") or each.body.get("methods")) for each in events]


def test_an_app_is_added_with_recovery_codes_and_no_secret_is_readable(cast, rita):
    client = cast.confirmed(rita)
    secret = re.search(r'class="secret">(\w+)', client.get("/account/app").text)[1]
    assert "This code is wrong" in client.post("/account/app", {"code": code(9, secret)}).text
    assert not factors.protects(rita)
    shown = client.post("/account/app", {"code": code(0, secret)}).text
    assert len(set(re.findall(r"<code>(\d{8})</code>", shown))) == 10
    assert not re.findall(r"<code>\d{8}", client.get("/account/recovery-codes").text)
    assert logged(rita) == [("user.factor_added", "totp"), ("user.factor_added", "recovery_codes")]
    assert secret not in str([*factors.of(rita).values(), *Body.objects.values()])


def test_the_password_alone_opens_nothing(rita, codes):
    client = halfway()
    for address in ("/account", "/confirm", "/password", "/account/recovery-codes"):
        assert client.get(address).url.startswith("/sign-in?")
    assert enter(codes[0], Client()).url.startswith("/sign-in?")
    for credential in ("{}", "[1]", "null", "{", '{"id": "a", "response": 1}'):
        answer = client.post("/sign-in/second-factor", {"credential": credential})
        assert "was not accepted" in answer.text
    assert "user.signed_in" not in dict(logged(rita))


def test_a_code_works_once_even_when_sent_twice_at_once(rita, codes):
    def status(client, code):
        try:
            return enter(code, client).status_code
        finally:
            connection.close()

    for each in (code(1), codes[3]):
        with ThreadPoolExecutor(2) as pool:
            assert sorted(pool.map(status, [halfway(), halfway()], [each] * 2)) == [200, 302]
        assert "already used" in enter(f"{each[:3]} {each[3:]}").text
    methods = [methods for type, methods in logged(rita) if type == "user.signed_in"]
    assert methods == [["password", "totp"], ["password", "recovery_codes"]]


def test_entering_the_password_again_buys_no_more_guesses(rita, codes):
    for _ in range(5):
        assert "This code is wrong" in enter("1").text
    set_password(rita.actor, rita, PASSWORD)
    assert "Too many failed attempts" in enter(codes[0]).text


@pytest.mark.parametrize("ending", ["time", "password", "disabling"])
def test_a_sign_in_left_halfway_ends(rita, codes, monkeypatch, ending):
    client = halfway()
    if ending == "time":
        monkeypatch.setattr(sign_in, "HALFWAY_SECONDS", 0)
    elif ending == "password":
        set_password(operator, rita, PASSWORD)
    else:
        change_user(operator, rita, active=False)
    assert enter(codes[0], client).url.startswith("/sign-in?")


def test_confirming_takes_the_second_factor_and_not_the_password(cast, rita, codes):
    client = cast.client(rita)
    remove = f"/account/factors/{factors.of(rita).get(type='totp').pk}/remove"
    assert "Enter a code" in client.post("/confirm", {"password": PASSWORD}).text
    for address in (remove, "/account/recovery-codes", "/account/app", "/account/passkey"):
        assert client.post(address).url == f"/confirm?next={address}"
    assert cast.confirmed("rob").post(remove).status_code == 404
    assert client.post(f"/confirm?next={remove}", {"code": codes[0]}).url == remove
    assert actor_of(client.get(remove).wsgi_request).authenticated
    client.post("/account/recovery-codes")
    assert "This code is wrong" in enter(codes[1]).text
    client.post(remove)
    assert not factors.of(rita).exists()
    assert [kind for type, kind in logged(rita) if "removed" in type] == ["totp", "recovery_codes"]


def test_a_change_to_factors_needs_a_log_that_can_be_written(rita, codes, monkeypatch):
    def fail(*arguments):
        raise OSError("The disk is full.")

    before = [*factors.of(rita).values()]
    monkeypatch.setattr(log, "append", fail)
    with pytest.raises(OSError, match="full"):
        factors.renew_recovery_codes(rita)
    with pytest.raises(OSError, match="full"):
        factors.remove(rita, factors.of(rita).get(type="totp").pk)
    assert [*factors.of(rita).values()] == before


def test_a_new_password_keeps_the_factors_and_the_operator_can_reset_them(rita, codes):
    call_command("user", "password", "rita")
    assert factors.protects(rita)
    call_command("user", "reset-factors", "rita")
    assert not factors.of(rita).exists()
    assert log.read(stream_of_user(rita))[-1].entry["actor"] == "operator"


def test_a_passkey_signs_in_and_confirms_in_a_browser(rita, site, page):
    def press(name):
        with page.expect_navigation():
            page.get_by_role("button", name=name).click()

    def give_password():
        page.get_by_label("Name").fill("rita")
        page.get_by_label("Password").fill(PASSWORD)
        press("Sign in")

    tools = page.context.new_cdp_session(page)
    tools.send("WebAuthn.enable")
    options = {"protocol": "ctap2", "transport": "internal"}
    options |= {"hasUserVerification": True, "isUserVerified": True}
    device = tools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    site = site.replace("127.0.0.1", "localhost")  # A passkey belongs to a name.
    page.goto(f"{site}/account/passkey")
    give_password()
    page.get_by_label("Name").fill("Laptop")
    press("Add the passkey")
    press("Sign out")
    give_password()
    press("Use a passkey")
    page.goto(f"{site}/confirm?next=/account")
    press("Use a passkey")
    assert "Last used" in page.locator("li", has_text="Passkey “Laptop”").inner_text()
    page.goto(f"{site}/confirm")
    tools.send("WebAuthn.setResponseOverrideBits", device | {"isBogusSignature": True})
    press("Use a passkey")
    assert "was not accepted" in page.get_by_role("alert").inner_text()
    assert logged(rita)[1:] == [
        ("user.factor_added", "webauthn"),
        ("user.factor_added", "recovery_codes"),
        ("user.signed_out", None),
        ("user.signed_in", ["password", "webauthn"]),
        ("user.confirmed", ["webauthn"]),
        ("user.sign_in_failed", None),
    ]
