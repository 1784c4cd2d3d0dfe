"""Inputs that only a browser can show to work: those outside the form, and a list that grows."""

from playwright.sync_api import expect

from tests.approvals.test_deciding import making_good, offering
from tests.approvals.test_inbox import address
from tests.support.driving import run


def test_a_strike_and_an_added_item_change_the_button_and_are_sent(cast, site, page):
    planned, offer = run(making_good), run(offering)
    cast.sign_in(page, "rita")
    page.goto(site + address(planned))
    approve = page.locator("#decision .primary:visible")
    expect(approve).to_have_text("Approve this 3-step plan")
    page.get_by_label("Strike step 2").check()
    expect(approve).to_have_text("Approve with your changes")
    approve.click()
    page.wait_for_url(site + address(offer))
    assert planned.events("checkpoint.decided")[0].body["plan"]["steps"][1]["struck"]

    page.get_by_text("Edit the result").click()
    expect(approve).to_have_text("Release this result")
    page.get_by_role("button", name="Add an item").click()
    page.keyboard.type("Ink")
    page.get_by_role("group", name="Positions 2").get_by_label("Price").fill("3.20")
    page.get_by_label("Remove").first.check()
    approve.click()
    page.wait_for_url(f"{site}/inbox")
    edited = offer.events("checkpoint.decided")[0].body["result"]
    assert edited["positions"] == [{"text": "Ink", "price": "3.20"}]
