"""Working down the inbox in a browser: by keyboard, on a phone, and against a colleague."""

import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from approvals.accounts.users import set_password
from audit.access import operator
from tests.approvals.test_inbox import address
from tests.support import browser
from tests.support.driving import publish, run, work
from tests.support.flows import mailing, payment
from tests.support.ledger import noted

PASSWORD = "a long way round"


def refresh(page):
    """Does at once what the list does every two seconds."""
    page.evaluate("htmx.trigger('#listed', 'refresh')")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def arrive(page, url):
    page.wait_for_url(url)
    page.wait_for_load_state()


def test_a_review_by_keyboard_alone(cast, site, page):
    publish("rules: [{ask: pay, when: args.order == 3, authenticated_within: 5m}]")
    first, second, third = (site + address(run(payment, order=n, amount=50)) for n in (1, 2, 3))
    set_password(operator, cast.rita, PASSWORD)
    cast.sign_in(page, "rita")
    page.goto(f"{site}/inbox")
    press(page, "?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()
    press(page, "Shift+Tab Space Escape j")
    expect(page.locator(".row-link:focus")).to_have_count(0)
    page.reload()
    press(page, "j Tab")
    expect(page.locator(".skip")).to_be_focused()
    press(page, "Enter Tab Tab Tab Tab")
    press(page, "ArrowDown ArrowUp")
    expect(page.locator(".row-link:focus")).to_contain_text("order 1")
    press(page, "Shift+Tab Shift+Tab Shift+Tab Enter Shift+Tab Space Escape j j k Enter")
    arrive(page, first)

    # No key decides by itself, and a look at a neighbour loses nothing.
    press(page, " ".join("bcfghjklmnpqtuvwxyz") + " a r")
    page.keyboard.type("Paid, and I do recall it.")
    press(page, "Escape j Enter")
    arrive(page, second)
    press(page, "k Enter")
    arrive(page, first)
    expect(page.locator("[name=reason]")).to_have_value("Paid, and I do recall it.")
    press(page, "a Tab Enter")
    arrive(page, second)
    expect(page.locator("[name=reason]")).to_have_value("")
    press(page, "a Enter")
    arrive(page, third)

    page.expected_statuses.add(403)
    press(page, "e Control+a 4 0 Escape a Enter")
    expect(page.get_by_role("link", name="Confirm who you are")).to_be_focused()
    page.wait_for_load_state()
    press(page, "Enter")
    expect(page.locator("[type=password]")).to_be_focused()
    page.keyboard.type(f"{PASSWORD}\n")
    arrive(page, third)
    expect(page.locator("#restored")).to_be_visible()
    press(page, "a Enter")
    arrive(page, f"{site}/inbox")
    work()
    assert [row[1:3] for row in noted("paid")] == [(2, "50"), (3, "40")]
    press(page, "d")
    expect(page.locator(".became")).to_have_text(["The call ran"] * 2 + ["The call did not run"])


def test_a_phone_stacks_the_list_below_the_checkpoint(cast, site, page):
    page.set_viewport_size({"width": 375, "height": 700})
    cast.sign_in(page, "rita")
    page.goto(f"{site}/inbox")
    second = site + address(run(payment, order=2, amount=5))
    expect(page.locator(".row-link")).to_have_count(1)
    publish("rules: [{ask: pay, expires: 1h}]")
    first = site + address(run(payment, order=1, amount=5))
    refresh(page)
    page.locator("#arrivals").click()
    widths = [page.evaluate("document.documentElement.scrollWidth")]
    page.locator(".row-link").first.click()
    arrive(page, first)
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()
    form, queue = (page.locator(part).bounding_box() for part in ("#decision", "#queue"))
    assert (queue["y"] > form["y"] + form["height"], queue["width"]) == (True, form["width"])
    page.locator("[value=approve]").click()
    arrive(page, second)
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()
    widths.append(page.evaluate("document.documentElement.scrollWidth"))
    assert widths == [375, 375]


def test_two_reviewers_race_and_no_row_moves(cast, site, page):
    publish("rules: [{ask: send_mail}]")
    contested = run(payment, order=1, amount=5)
    run(mailing, text="Hi")
    url = site + address(contested)
    rob = browser.watch(page.context.browser.new_page())
    for tab, name in ((page, "rita"), (rob, "rob")):
        cast.sign_in(tab, name)
        tab.goto(url)
    page.locator("[name=reason]").fill("I rang them.")
    rows = page.locator(".inbox > li")
    aimed_at = rows.filter(has_text="send_mail")
    aimed_at.hover()
    place = aimed_at.bounding_box()

    rob.locator("[value=approve]").click()
    expect(rob.get_by_role("heading", level=1)).to_contain_text("send_mail")
    run(payment, order=2, amount=5)
    refresh(page)
    expect(rows).to_have_class(["gone", "", "new"])
    expect(page.locator("#queue [role=status]")).to_have_text("New: 1")
    expect(page.get_by_text("no longer waiting for you")).to_be_visible()
    assert aimed_at.bounding_box() == place
    page.mouse.move(0, 0)
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(minutes=1))
    refresh(page)
    expect(rows).to_have_text([re.compile("order 2"), re.compile("send_mail")])

    page.expected_statuses.add(409)
    page.locator("[value=reject]").click()
    expect(page.locator("main")).to_contain_text(re.compile("rob.*I rang them.", re.S))
    assert [row[1:3] for row in noted("paid")] == [(1, "5")]
    assert not rob.problems
