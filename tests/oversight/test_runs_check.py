"""`oversight runs check`, and what becomes of a run that a deploy blocks."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import Field

from approvals import catalog
from audit.models import Entry
from oversight import Effect, flow, parallel, tool
from oversight.recovery import checking, tables
from tests.support import flows
from tests.support.driving import run, start, work
from tests.support.flows import pay, payment, repayment, send_mail
from tests.support.ledger import noted

DEPLOYED = """
from decimal import Decimal
from approvals.models import Run
from oversight import flow
from tests.support.flows import repayment
from approvals import catalog

del catalog.flows["payment"], catalog.flows["mailing"]

@flow(tools=[catalog.tools["pay"]])
def payment(order: int, amount: Decimal) -> None:
    catalog.tools["pay"](order, amount + 1)

@flow()
def mailing(text: str) -> None:
    Run.objects.update(status="stopped", due=None)
"""


@flow(tools=[send_mail, pay])
def both() -> None:
    parallel([lambda: pay(1, 10), lambda: (send_mail("One"), pay(2, 20))])


def troubles():
    return {each.run: each.trouble for each in checking.check_runs()}


def stored():
    return {name: sorted(tables.lines(table)) for name, table in tables.every().items()}


def test_the_command_names_the_runs_and_changes_nothing(processes):
    changed, same = run(payment, order=7, amount=50), run(repayment, message="8 20")
    same.decide("approve")  # A worker would now go on.
    writing = start(flows.mailing, text="Hello")
    (processes.folder / "deployed.py").write_text(DEPLOYED)
    before = stored(), noted()
    checked = processes.run("runs", "check", OVERSIGHT_FLOWS="deployed")
    blocked, failing = checked.stdout.splitlines()
    assert blocked.startswith(f"{changed.id} payment (waiting) would be blocked. Step 1 was")
    assert failing.startswith(f"{writing.id} mailing (queued) would fail.")
    assert checked.returncode == 1
    assert "Unfinished runs: 3. Newly unable to go on: 2." in checked.stderr
    assert (stored(), noted()) == before


def test_unchanged_code_troubles_no_run_and_executes_nothing(db):
    waiting = [run(both), run(repayment, message="7 50").approve(), run(payment, order=1, amount=5)]
    waiting[-1].decide("approve")
    waiting.append(start(repayment, message="8 20"))
    before = Entry.objects.count(), noted()
    assert troubles() == {each.id: "" for each in waiting}
    assert (Entry.objects.count(), noted()) == before


@pytest.mark.once
def test_arguments_that_no_longer_fit_are_foreseen(db):
    waiting = run(flows.payment, order=7, amount=50)
    del catalog.tools["pay"], catalog.flows["payment"]

    @tool(effect=Effect.IRREVERSIBLE)
    def pay(order: int, amount: Annotated[Decimal, Field(le=10)]) -> None: ...

    @flow(tools=[pay])
    def payment(order: int, amount: Decimal) -> None:
        pay(order, amount)

    foreseen = troubles()[waiting.id]
    assert waiting.approve().status == "blocked"
    assert foreseen == f"would be blocked. {waiting.error}"


@pytest.mark.once
def test_a_blocked_run_is_retried_or_stopped_from_its_page(cast, site, page):
    retried, stopped = (run(payment, order=order, amount=50) for order in (7, 8))
    del catalog.flows["payment"]
    assert "The worker has no flow payment" in troubles()[retried.id]
    assert [each.approve().status for each in (retried, stopped)] == ["blocked"] * 2
    catalog.flows["payment"] = payment
    assert troubles()[retried.id] == ""

    cast.sign_in(page, "adam")
    page.goto(f"{site}/runs/{stopped.id}")
    page.get_by_role("link", name="Stop this run…").click()
    page.locator("[name=reason]").fill("The order is cancelled.")
    page.get_by_role("button", name="Stop the run for good").click()
    stopped.reaches("stopped")
    page.goto(f"{site}/runs/{retried.id}")
    page.get_by_role("button", name="Try again").click()
    retried.reaches("queued")
    work()
    assert retried.status == "completed"
    assert [order for _, order, *_ in noted("paid")] == [7]
