"""A database that is away for a moment delays a run. The flow never hears of it."""

from contextlib import suppress
from datetime import timedelta
from itertools import count

from django.db import OperationalError

from approvals.gate.journal import claim
from audit import database
from oversight import Denied, Effect, Expired, approve_plan, decide, flow, tool, wait_for
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from tests.support.driving import publish, start, work


@tool(effect=Effect.REVERSIBLE)
def tidy() -> None:
    pass


@flow(tools=[tidy], model="anthropic:first,anthropic:second")
def varied() -> None:
    with suppress(Denied):
        decide(int, "Which model may answer?")
    with suppress(Expired):
        wait_for(int, "news", timeout=timedelta(0))
    approve_plan("Tidy up", [tidy.step()])
    tidy()


def failing_once(rows, nth, reads):
    def read(*arguments):
        reads.append(arguments[0])
        if len(reads) == nth:
            raise OperationalError("the database system is starting up")
        return rows(*arguments)

    return read


def test_whichever_read_fails_the_run_goes_on(db, monkeypatch):
    publish("rules: []\nproviders: [local]")  # No model is reached.
    for nth in count(1):
        started, reads = start(varied), []
        [journal] = claim(1, timedelta(0))
        with monkeypatch.context() as outage:
            outage.setattr(database, "rows", failing_once(database.rows, nth, reads))
            execute(journal, Surroundings())
        work()
        assert started.status == "waiting", (reads[-1], started.error)
        assert started.approve().status == "completed"
        if len(reads) < nth:
            break
    assert nth > 1, "No read was made to fail."
