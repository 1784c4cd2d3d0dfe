"""Drives runs on the real engine and database, from the test's own process."""

from datetime import UTC, datetime, timedelta

from approvals import runs, summaries
from approvals.checkpoints import decisions
from approvals.gate.journal import claim
from approvals.models import Run
from approvals.policy import versions
from approvals.words import stream_of
from audit import log
from audit.access import Actor, Role, operator
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from tests.support.servers import wait_for

AGENT = Actor("u-agent", "agent", frozenset({Role.AGENT}))


def reviewer(name, *groups):
    return Actor(f"u-{name}", name, frozenset({Role.REVIEWER}), frozenset(groups))


REVIEWER = reviewer("reviewer")


def publish(text, layer="organisation"):
    return versions.publish(operator, text, "For a test.", layer)


def work(model=""):
    """Executes every ready run, skipping backoffs, until all have ended or wait."""
    soon = datetime.now(UTC) + timedelta(hours=2)
    while claimed := claim(16, timedelta(days=1), ready_by=soon):
        for journal in claimed:
            execute(journal, Surroundings(default_model=model))


def start(flow, by=AGENT, **input):
    """Starts a run and leaves it queued, for `work()` or a real worker."""
    return Driven(runs.start(by, flow.name, input))


def run(flow, by=AGENT, **input):
    started = start(flow, by, **input)
    work()
    return started


class Driven:
    def __init__(self, run_id):
        self.id = run_id

    @property
    def summary(self):
        return summaries.of_runs([Run.objects.get(id=self.id)])[0]

    status = property(lambda self: Run.objects.get(id=self.id).status)
    result = property(lambda self: self.summary.result)
    error = property(lambda self: self.summary.error)

    def events(self, *types):
        return [e for e in log.read(stream_of(self.id)) if not types or e.type in types]

    @property
    def pending(self):
        """The `checkpoint.opened` event of the one checkpoint that is waiting."""
        row = Run.objects.get(id=self.id).checkpoints.get(status="pending")
        return log.read(row.stream, row.seq, row.seq)[0]

    def decide(self, verdict, by=REVIEWER, **more):
        """Decides without executing anything."""
        entry = self.pending.entry
        decision = decisions.Decision(verdict, entry["digest"], **more)
        return decisions.decide(by, entry["checkpoint"], decision)

    def approve(self, by=REVIEWER, **edits):
        self.decide("approve", by, arguments=edits)
        work()
        return self

    def reject(self, reason="Not this time.", by=REVIEWER):
        self.decide("reject", by, reason=reason)
        work()
        return self

    def reaches(self, status):
        wait_for(lambda: self.status == status, f"the run to be {status}")
        return self
