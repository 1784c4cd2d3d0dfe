"""The frame around every page: navigation, banners, error pages and colours."""

import re

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.template import engines
from django.test import Client, RequestFactory, override_settings
from django.views.defaults import server_error

from approvals.accounts.users import change_user
from approvals.models import Run
from audit.access import operator
from audit.pages.paging import page_of
from tests.support import browser
from tests.support.backend import ROOT

EVERYONE = ["Monitoring", "Runs", "Shop"]
STEERING = ["Policy", "Flows", "Halts and freezes", "MCP tools"]
RELEASES = ["Evals", "Candidates"]
REVIEWING = ["Teams", "Attention"]
EVIDENCE = ["Report", "Control register", "Log", "Exports", "Incidents", "Data subjects", "Proof"]


@pytest.mark.parametrize(
    ("name", "home", "sections"),
    [
        ("rita", "/inbox", ["Inbox", "Runs", "Absences", "Shop"]),
        ("carla", "/report", [*EVERYONE, *EVIDENCE, *REVIEWING, *STEERING, *RELEASES]),
        (
            "adam",
            "/monitoring",
            [*EVERYONE, *STEERING, *REVIEWING, "People", "Outbox", *RELEASES, "Deploys", *EVIDENCE],
        ),
    ],
)
def test_each_role_gets_its_own_work(cast, name, home, sections):
    client = cast.client(name)
    assert client.get("/").url == home
    sidebar = re.search(r"<nav.*?</nav>", client.get("/password").text, re.DOTALL)[0]
    assert re.findall(r"</svg>([^<]+)</a>", sidebar) == sections
    for address in re.findall(r'href="(/[^"#]*)"', sidebar):
        assert client.get(address).status_code == 200, address


def test_another_roles_group_is_folded_until_one_is_in_it(cast):
    folded = '<details><summary class="menu-group">([^<]+)'
    adam = cast.client("adam")
    assert re.findall(folded, adam.get("/runs").text) == ["Releases", "Evidence"]
    assert re.findall(folded, adam.get("/log").text) == ["Releases"]


@pytest.mark.parametrize(
    ("shop", "model", "shown"), [(True, "", True), (True, "a-model", False), (False, "", False)]
)
def test_the_stand_in_is_announced_on_every_page(cast, shop, model, shown):
    with override_settings(SHOP=shop, OVERSIGHT_MODEL=model):
        pages = [cast.client("carla").get(address) for address in ("/log", "/nowhere")]
        pages.append(Client().get("/sign-in"))
    assert ["rule-based stand-in" in page.text for page in pages] == [shown] * 3


def test_a_lost_role_holds_from_the_next_request(cast):
    client = cast.client("carla")
    assert client.get("/log").status_code == 200
    change_user(operator, cast.carla, roles=["reviewer"])
    refusal = client.get("/log")
    assert refusal.status_code == 403
    assert "This needs the role compliance or admin." in refusal.text


@pytest.mark.parametrize("address", ["/log?flow=%00", "/log?%00=1", "/log/a%00/1", "/api/v1/%00"])
def test_nul_in_an_address_is_a_bad_request(cast, address):
    reply = cast.client("carla").get(address)
    assert reply.status_code == 400
    assert "NUL" in reply.text


def test_error_pages_say_what_happened(cast):
    forged = cast.client("rita", enforce_csrf_checks=True).post("/sign-out")
    for reply, status, words in [
        (forged, 403, "nothing was changed"),
        (Client().get("/nowhere"), 404, "Nothing has this address"),
        (Client().get("/sign-in", headers={"Host": "other.invalid"}), 400, "OVERSIGHT_URL"),
        (server_error(RequestFactory().get("/")), 500, "Something went wrong"),
    ]:
        assert reply.status_code == status
        assert words in reply.text
        assert "app.css" in reply.text


def test_the_health_check_is_open_and_asks_the_database(db):
    assert Client().get("/healthz").json() == {"status": "ok"}
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE approvals_control RENAME TO away")
        try:
            assert Client().get("/healthz").status_code == 503
        finally:
            cursor.execute("ALTER TABLE away RENAME TO approvals_control")


def test_htmx_shows_refusals_and_leaves_whole_when_the_session_ends(cast, site, page):
    refresh = "htmx.ajax('GET', '/log', 'main') && null"
    page.expected_statuses.add(403)
    cast.sign_in(page, "rita")
    page.goto(f"{site}/password")
    page.get_by_label("Current password").fill("half typed")
    page.evaluate(refresh)
    assert page.get_by_role("alert").inner_text() == "This needs the role compliance or admin."
    assert page.get_by_label("Current password").input_value() == "half typed"
    Session.objects.all().delete()
    page.evaluate(refresh)
    page.wait_for_url(f"{site}/sign-in?next=/password")


def test_a_phone_gets_a_menu_and_no_sideways_scrolling(cast, site, page):
    page.set_viewport_size({"width": 375, "height": 700})
    cast.sign_in(page, "carla")
    for address in ("/log", f"/log/user/{cast.carla.pseudonym}/1", "/password"):
        page.goto(site + address)
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.keyboard.press("Tab")
    assert page.locator(":focus").inner_text() == "Skip to content"
    link = page.get_by_role("link", name="Log", exact=True)
    assert not link.is_visible()
    page.get_by_role("button", name="Menu").click()
    link.click()
    page.wait_for_url(f"{site}/log")


def test_the_browser_fixture_notices_a_console_error(db, site, page):
    with page.expect_console_message(lambda message: message.type == "error"):
        page.goto(f"{site}/nowhere")
    assert "404" in page.problems.pop()


def test_the_browser_fixture_notices_a_request_to_another_host(db, site, page, monkeypatch):
    monkeypatch.setattr(browser, "LOOPBACK", ())  # Now the site itself counts as another.
    page.goto(f"{site}/healthz")
    assert page.problems.pop(0) == f"Request: {site}/healthz"
    page.close()
    page.problems.clear()


def test_the_page_in_the_manual_renders(cast):
    source = re.search(r"```django\n(.*?)```", (ROOT / "docs/pages.md").read_text(), re.DOTALL)[1]
    template, request = engines["django"].from_string(source), RequestFactory().get("/")

    def shown():
        page, names = page_of(Run.objects.all(), ["-id"], {}), {cast.bot.pseudonym: "bot"}
        return template.render({"page": page, "names": names}, request)

    assert "No runs yet" in shown()
    times = dict.fromkeys(["created", "updated"], "2026-01-01T00:00Z")
    Run.objects.create(id="a" * 32, status="failed", started_by=cast.bot.pseudonym, **times)
    assert "aaaaaaaa · bot" in shown()
    assert '<span class="badge bad">Failed</span>' in shown()


def luminance(colour):
    channels = [value / 255 for value in bytes.fromhex(colour)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("dark", [False, True])
def test_colours_have_the_contrast_of_wcag_aa(dark):
    sheet = (ROOT / "oversight/static/oversight/app.css").read_text()
    source = sheet if dark else sheet.partition("@media")[0]
    tokens = dict(re.findall(r"--([a-z-]+): #([0-9a-f]{6})", source))
    tones = ["good", "warn", "bad", "info", "claim"]
    grounds = ["canvas", "surface", "sunken", "hover", *(f"{tone}-soft" for tone in tones)]
    pairs = [(ink, on, 4.5) for ink in ["text", "muted", "accent", *tones] for on in grounds]
    pairs += [("on-fill", "accent-fill", 4.5), ("on-fill", "danger-fill", 4.5)]
    for ink, on, least in [*pairs, ("edge", "surface", 3)]:
        low, high = sorted(luminance(tokens[name]) + 0.05 for name in (ink, on))
        assert high / low >= least, (ink, on)
