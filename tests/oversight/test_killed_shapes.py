"""Each shape survives the loss of its worker at every step.

All that a worker leaves behind is its commits and its calls. So it is lost just before each commit,
when the call ahead of it has had its effect, and just after, when the next call has not begun.
"""

import itertools
import os
import signal
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import pytest

from approvals import catalog
from approvals.gate.journal import Journal, Released, claim
from approvals.words import Effect
from oversight import agent, flow, idempotency_key, parallel, propose
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.engine.threads import awaited
from oversight.shop.conversations import SUPPORT
from oversight.shop.example import Example
from oversight.shop.examples import EXAMPLES
from oversight.shop.models import Refund
from oversight.testing import happened, not_happened
from tests.support.driving import publish, start, work
from tests.support.flows import pay, send_mail
from tests.support.ledger import note, noted, set_switch
from tests.support.servers import wait_for
from tests.support.shapes import agreeing, finish, open_shop, start_example


def mail_then_pay(order, heard):
    note("turn", order, len(heard))
    moves = [propose(send_mail, text=f"About {order}"), propose(pay, order=order, amount=5), "Paid"]
    return moves[len(heard)]


@flow(tools=[send_mail, pay], free_choice={pay: "It is a test."})
def paying_agents(customer_id: str, message: str) -> str:
    """Neither tool may be repeated, as most of the shop's may."""
    one = partial(agent, "Pay.", stand_in=mail_then_pay)
    return " ".join(parallel(partial(one, data=order) for order in (1, 2)))


SHAPES = [
    *EXAMPLES,
    SUPPORT._replace(message="Please turn off marketing mails."),
    Example(paying_agents, "", "Pay."),
]


class Workers:
    """One after another. The first is lost at the given point, with all that it held in memory."""

    def __init__(self, point):
        self.points, self.point = itertools.count(), point
        self.lost = None  # Its journal.
        self.recorded = []  # The log at that moment.
        self.asked = []  # The journal behind each call of a model,
        self.ran = []  # and of a tool, with the tool, its key and its result.
        self.world = threading.Lock()

    def send(self, real, journal, *commit):
        self.maybe_die(journal)
        real(journal, *commit)
        self.maybe_die(journal)

    def maybe_die(self, journal):
        if next(self.points) == self.point:
            self.lost, journal.released = journal, True
            journal.keep_late = lambda late: None
            journal._tags = []
            raise Released

    def call(self, journal, tool, /, **arguments):
        with self.world:
            if journal is self.lost:
                raise SystemExit
            result = awaited(tool.function(**arguments))
            self.ran.append((journal, tool, idempotency_key(), result))
            return result

    def model(self, journal, real):
        def answer(question):
            self.asked.append(journal)
            return real.answer(question)

        return SimpleNamespace(provider=real.provider, name=real.name, answer=answer)

    def work(self, run):
        while claimed := claim(1, timedelta(minutes=1), datetime.now(UTC) + timedelta(hours=1)):
            [journal] = claimed
            tools = {name: partial(self.call, journal, t) for name, t in catalog.tools.items()}
            execute(journal, Surroundings(tools=tools, double=partial(self.model, journal)))
            if journal is self.lost:
                with self.world:
                    self.recorded = run.events()

    def review(self, opened):
        """A person who finds out the truth about a call in doubt."""
        if opened.entry["kind"] != "in_doubt":
            return agreeing(opened)
        done = [(tool, result) for _, tool, key, result in self.ran if key == opened.body["key"]]
        return happened(done[0][0].signature.result.encode(done[0][1])) if done else not_happened()

    def since(self, journals):
        return sum(journal.epoch > self.lost.epoch for journal in journals)

    def effects(self):
        """An idempotent tool may be called again, but only under the same key."""
        writes = [(tool, key) for _, tool, key, _ in self.ran if tool.effect is not Effect.READ]
        once = [tool.name for tool, _ in writes if not tool.repeatable]
        return Counter(once + [tool.name for tool, _ in set(writes) if tool.repeatable])


def play(backend, example, point):
    backend.reset()
    open_shop()
    workers, run, real = Workers(point), start_example(example), Journal._send
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "_send", lambda *commit: workers.send(real, *commit))
        finish(run, partial(workers.work, run), workers.review)
    refunds = sorted(Refund.objects.values_list("order", "amount"))
    return workers, (run.status, run.result, workers.effects(), refunds)


@pytest.mark.parametrize("example", SHAPES, ids=lambda example: example.flow.name)
def test_a_worker_lost_at_any_point_repeats_no_effect_and_no_answer(request, example):
    # Not the `db` fixture: this takes long, and so runs on one back end.
    backend = request.config.backend
    undisturbed, expected = play(backend, example, None)
    points = next(undisturbed.points)
    assert expected[0] == "completed" and points >= 4
    for point in range(points):
        workers, outcome = play(backend, example, point)
        assert workers.lost and outcome == expected, point
        answered = sum(event.type == "model.answered" for event in workers.recorded)
        assert answered + workers.since(workers.asked) == len(undisturbed.asked), point
        returned = sum(event.type == "tool.result" for event in workers.recorded)
        again = workers.since(journal for journal, *_ in workers.ran)
        assert returned + again <= len(undisturbed.ran), point


def test_a_real_worker_is_killed_while_two_agents_pay(processes):
    publish("rules: [{allow: pay}]")
    set_switch("bank", "hangs")
    run = start(paying_agents, customer_id="", message="")
    worker = processes.start("worker", OVERSIGHT_FLOWS=f"{__name__},oversight.shop.flows")
    wait_for(lambda: len(noted("paid")) == 2, "both payments")
    os.killpg(worker.pid, signal.SIGKILL)
    worker.wait()
    set_switch("bank", "")

    def paid(opened):
        return happened({"order": opened.body["arguments"]["order"], "amount": Decimal(5)})

    assert finish(run, work, paid).result == "Paid Paid"
    assert [e.entry["kind"] for e in run.events("checkpoint.opened")] == ["in_doubt"] * 2
    assert (len(noted("paid")), len(noted("mail"))) == (2, 2)
    assert sorted(noted("turn")) == [("turn", order, n) for order in (1, 2) for n in range(3)]
