"""The tester and the replay, inside the editor."""

import pytest
from playwright.sync_api import expect

from approvals.models import Draft
from tests.support.driving import publish, run
from tests.support.flows import payment

IN_FORCE = "rules: []\n"
DRAFT = "rules:\n- allow: pay\n  when: args.amount <= 20\n"


@pytest.mark.once
def test_an_admin_replays_a_draft_and_tries_a_call(cast, processes, site, page):
    publish(IN_FORCE)
    rejected = run(payment, order=1, amount="5").reject()
    Draft.objects.create(
        layer="organisation", author=cast.adam.pseudonym, text=DRAFT, base=IN_FORCE
    )
    worker = processes.start("worker")
    cast.sign_in(page, "adam")
    page.goto(f"{site}/policy/layers/organisation/draft/review")

    tester = page.get_by_role("region", name="Try a call")
    tester.get_by_label("Flow").select_option("mailing")
    expect(tester.get_by_label("Text")).to_be_visible()
    tester.get_by_label("Flow").select_option("payment")
    tester.get_by_label("Order").fill("7")
    tester.get_by_label("Amount").fill("12.50")
    tester.get_by_label("Amount").press("Enter")
    expect(tester.get_by_role("heading", name="In force Ask")).to_be_visible()
    expect(tester.get_by_role("heading", name="With the draft Allow")).to_be_visible()

    # No scheduler runs, so the worker has only the wake-up to go by.
    page.get_by_role("button", name="Replay the draft").click()
    expect(page.get_by_text("would allow 1 that reviewers rejected")).to_be_visible(timeout=30_000)
    processes.kill(worker)
    page.get_by_role("link", name=f"pay in run {rejected.id[-8:]}").first.click()
    expect(page).to_have_url(f"{site}/runs/{rejected.id}")
