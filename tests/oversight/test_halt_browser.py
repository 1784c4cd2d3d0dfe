"""Halting in Chromium, while real workers are busy."""

import threading
from contextlib import contextmanager

from django.db import connection

from approvals import steering
from approvals.control import EVERYTHING
from approvals.models import Run
from audit.access import operator
from audit.models import Entry
from tests.support.driving import start
from tests.support.flows import mailing
from tests.support.ledger import noted
from tests.support.servers import wait_for

BACKLOG = 40


def intents():
    return set(Entry.objects.filter(type="tool.intent").values_list("stream", "seq"))


def unfinished():
    """Runs that a worker has, or could take."""
    return Run.objects.filter(due__isnull=False).count()


@contextmanager
def runs_arriving():
    """As fast as the workers take them, so that they never run dry and no backlog builds up."""
    started, enough = [], threading.Event()

    def arrive():
        while not enough.wait(0.01):
            if unfinished() < BACKLOG:
                started.extend(start(mailing, text="…") for _ in range(4))
        connection.close()

    thread = threading.Thread(target=arrive)
    thread.start()
    try:
        yield started
    finally:
        enough.set()
        thread.join()


def test_no_intent_commits_after_a_busy_system_is_halted(cast, processes, site, page, monkeypatch):
    halt, visible = steering.halt, []

    def halt_and_look(*arguments):
        halt(*arguments)
        visible.append(intents())  # Before the reply is sent, let alone shown.

    monkeypatch.setattr(steering, "halt", halt_and_look)
    processes.start("worker"), processes.start("worker"), processes.start("scheduler")
    cast.sign_in(page, "adam")
    page.goto(f"{site}/password")
    page.get_by_label("Current password").fill("half typed")
    page.get_by_role("button", name="Halt…").click()
    with runs_arriving() as started:
        wait_for(lambda: len(noted("mail")) > BACKLOG, "the workers to be busy")
        page.get_by_role("button", name="Halt everything").click()
        page.get_by_text("Done: everything is halted.").wait_for()
        before = len(started)
        wait_for(lambda: len(started) > before + 2 * BACKLOG, "more runs to arrive")
    wait_for(lambda: not unfinished(), "the workers to have tried every run")
    assert intents() == visible[0]
    assert BACKLOG < len(noted("mail")) == len(visible[0]) < len(started) - BACKLOG
    assert page.get_by_label("Current password").input_value() == "half typed"

    page.get_by_role("button", name="Close").click()
    page.get_by_role("link", name="See halts and freezes").click()
    assert page.locator("#held .badge").inner_text() == str(len(started) - len(visible[0]))
    page.get_by_role("link", name="Lift the halt…").click()
    page.get_by_label("Reason").fill("It was a false alarm.")
    page.get_by_role("button", name="Lift the halt").click()
    page.get_by_text("The halt is lifted.", exact=True).wait_for()
    wait_for(lambda: not Run.objects.exclude(status="completed").exists(), "all runs to finish")
    assert len(noted("mail")) == len(started)


def test_on_a_phone_a_banner_arrives_by_itself_and_one_flow_is_halted(cast, site, page):
    page.set_viewport_size({"width": 375, "height": 700})
    cast.sign_in(page, "rita")
    page.goto(f"{site}/inbox")
    steering.freeze(operator, EVERYTHING, "Year end")
    page.get_by_text("Writes are frozen").wait_for()

    cast.sign_in(page, "adam")
    page.goto(f"{site}/flows/mailing")
    assert not page.get_by_text("It has never asked for a plan.").is_visible()
    page.get_by_role("radio", name="Plan first").check()
    assert page.get_by_text("It has never asked for a plan.").is_visible()
    page.get_by_role("button", name="Halt this flow…").click()
    page.expected_statuses.add(502)
    page.route("**/controls/halt", lambda route: route.fulfill(status=502), times=1)
    page.get_by_role("button", name="Halt mailing").click()
    page.get_by_text("The halt was not confirmed.").wait_for()
    page.get_by_role("button", name="Halt mailing").click()
    page.get_by_text("The flow mailing is halted").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
