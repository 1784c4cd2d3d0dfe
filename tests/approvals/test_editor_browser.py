"""An admin who does not program, from an idea to a rule and back."""

import pytest
from playwright.sync_api import expect

from approvals.policy import versions
from tests.support.driving import publish, run
from tests.support.flows import payment

BASE = "# Ours.\nrules:\n  - ask: send_mail\n"
SENTENCE = "Deny pay when amount is more than 12.5 and order is not 3."


@pytest.mark.once
def test_a_rule_is_drafted_replayed_published_and_rolled_back(cast, site, page, processes):
    def press(name, role="button"):
        page.get_by_role(role, name=name).first.click()

    def compare(number, *typed):
        row = page.get_by_role("group", name=f"Condition {number}")
        row.get_by_label("Argument").select_option(label=typed[0])
        row.get_by_label("Comparison").select_option(label=typed[1])
        row.get_by_label("Value").fill(typed[2])

    publish(BASE)
    for amount in (5, 50):
        run(payment, order=1, amount=amount).approve()
    processes.start("worker", OVERSIGHT_FLOWS="tests.support.flows")
    main = page.locator("main")
    page.expected_statuses.add(422)
    cast.sign_in(page, "adam")
    page.goto(f"{site}/policy")
    press("Add a rule", "link")
    page.get_by_label("Deny").check()
    expect(page.get_by_label("Approvals needed")).to_be_hidden()
    page.locator("#rule").get_by_label("Tool", exact=True).select_option("pay")
    compare(1, "amount", "is more than", "12,50")
    press("Save to the draft")
    expect(main).to_contain_text("can be read in two ways")
    page.get_by_label("Value").fill("12.5")
    press("Add a condition")
    compare(2, "order", "is not", "3")
    expect(page.locator(".reads")).to_contain_text(SENTENCE)
    press("Save to the draft")

    press("Review and publish", "link")
    press("Replay the draft")
    expect(page.locator(".changed-calls li")).to_have_count(1, timeout=60_000)
    main.get_by_label("Reason").fill("Small payments only.")
    press("Publish now")
    expect(main).to_contain_text(SENTENCE)
    assert run(payment, order=1, amount=50).status == "denied"

    press("History", "link")
    press("Version 1", "link")
    press("Roll back to this version")
    expect(main).to_contain_text("this deny rule is removed")
    press("Ask a second admin")
    expect(main).to_contain_text("once ada approves it")
    assert versions.in_force("organisation") != BASE

    cast.sign_in(page, "ada")
    page.goto(f"{site}/runs")
    press("Review the change", "link")
    expect(main.locator("del")).to_have_text(SENTENCE)
    press("Approve and publish")
    expect(main).to_contain_text("Version 3 is in force")
    assert versions.in_force("organisation") == BASE
