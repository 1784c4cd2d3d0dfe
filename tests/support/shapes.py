"""Runs the shop's examples to their end, with a reviewer who agrees to everything."""

from django.db import transaction

from approvals import runs
from approvals.gate.history import History
from oversight import playing
from oversight.shop import seed
from oversight.testing import answer, approve
from tests.support.driving import AGENT, Driven

ANSWERS = {"boolean": True, "string": "A-1001"}


def open_shop():
    with transaction.atomic():
        seed.add_customers()
        seed.publish_policy()


def start_example(example, customer_id="C-1", message=None):
    text = message or example.message.replace("{order}", "A-1001")
    input = {"customer_id": customer_id, "message": text, **example.more_input()}
    return Driven(runs.start(AGENT, example.flow.name, input, subjects=[customer_id]))


def agreeing(opened):
    if opened.entry["kind"] == "question":
        return answer(ANSWERS[opened.body["schema"]["type"]])
    return approve()


def finish(run, work, review=agreeing):
    work()
    while pending := [*History(run.events()).pending.values()]:
        for opened in pending:
            playing.review(opened, review(opened))
        work()
    return run
