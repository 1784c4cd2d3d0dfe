"""What only a browser can show about the inbox and the review page."""

from playwright.sync_api import expect

from tests.approvals.test_inbox import HOSTILE, address, letter
from tests.support.driving import run, work
from tests.support.flows import payment
from tests.support.ledger import noted


def test_enter_never_approves_and_the_button_follows_an_edit(cast, site, page):
    waiting = run(payment, order=7, amount=50)
    cast.sign_in(page, "rita")
    page.goto(site + address(waiting))
    page.evaluate(
        "addEventListener('submit', () => sessionStorage.sent = (sessionStorage.sent ?? '') + 'x')"
    )
    amount, approve = page.get_by_label("Amount"), page.get_by_role("button", name="Approve")
    for typed, label in [("40", "with your changes"), ("50", "€50 payment"), ("4", "with your")]:
        amount.fill(typed)
        amount.press("Enter")
        expect(approve).to_contain_text(label)
    approve.dispatch_event("click", {"detail": 2})
    approve.click()
    page.wait_for_url(f"{site}/inbox")
    assert page.evaluate("sessionStorage.sent") == "x"
    work()
    assert [row[1:3] for row in noted("paid")] == [(7, "4")]


def test_hostile_text_stays_text_and_whole_on_a_phone(cast, site, page):
    def check(url, whole=True):
        page.goto(site + url)
        shown = page.locator("main").inner_text()
        assert '<img src=x onerror="alert(1)">U+202Egnp.exeU+0000{{ 7|add:7 }}' in shown
        assert ("W" * 3000 + "THE-END" if whole else "W…") in shown or url == "/runs"
        assert not {"\u202e", "\0"} & {*page.locator("main").text_content()}
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375, url

    page.set_viewport_size({"width": 375, "height": 700})
    cast.sign_in(page, "rita")
    waiting = run(letter, to=HOSTILE)
    for _ in ("the plan", "the call"):
        check("/inbox", whole=False)
        check("/runs", whole=False)
        check(f"/runs/{waiting.id}")
        check(address(waiting))
        page.locator("[value=approve]").click()
        page.wait_for_url(f"{site}/inbox")
        work()
    # Its input held characters that a browser alters, and that did not count as an edit.
    assert waiting.events("tool.intent")[0].body["arguments"]["to"] == HOSTILE
