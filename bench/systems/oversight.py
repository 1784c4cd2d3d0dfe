"""Oversight as shipped: Celery workers, the scheduler sealing, and a policy of 100 rules."""

# ruff: noqa: E402

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import django

django.setup()

from approvals import runs, summaries, visibility
from approvals.accounts.users import add_user
from approvals.checkpoints import decisions
from approvals.models import Checkpoint, Run
from approvals.policy import versions
from approvals.words import Status
from audit import database, keys, sealer
from audit.access import operator
from audit.commands import prepare_database
from audit.models import Entry
from audit.witness import watch
from bench.systems.oversight_flows import ENDINGS, follow, policy
from bench.work import Play, Setup, Work, approving, require
from oversight.api.schemas import MAX_PAGE_SIZE
from oversight.site import collector

PAGE = 50
PATIENCE = 60
MOST_LAG = timedelta(seconds=3)
REST = 0.05  # With many runs in progress, seconds for the inbox to fill before it is read again.
IN_PROGRESS = """
    SELECT count(*) FROM approvals_run
    WHERE status IN ('queued', 'running', 'waiting') AND id > ?"""


class Driver:
    """Plays an agent and a reviewer, through the functions that the views call."""

    def __init__(self, work: Work, setup: Setup) -> None:
        prepare_database()
        versions.publish(operator, policy(), "For the benchmark.")
        self.agent = add_user(operator, "agent", ["agent"])
        self.reviewer = add_user(operator, "reviewer", ["reviewer"])
        self.work, self.setup = work, setup
        self.after = ""  # Runs and checkpoints up to this id are left alone.
        self.threads = ThreadPoolExecutor(setup.threads)
        self.processes: list[subprocess.Popen[bytes]] = []
        self.singly = setup.at_once == 1 and not work.approvals
        if self.singly:
            self.endings = socket.socket(type=socket.SOCK_DGRAM)
            self.endings.bind(("127.0.0.1", 0))
            self.endings.settimeout(PATIENCE)
            os.environ[ENDINGS] = str(self.endings.getsockname()[1])

    def launch(self, *arguments: str) -> None:
        command = [sys.executable, "-m", "oversight", *arguments]
        self.processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))

    def launch_workers(self) -> None:
        """And first of all the scheduler."""
        self.launch("scheduler")
        for _ in range(self.setup.processes):
            self.launch("worker")

    def start(self, text: str) -> str:
        return runs.start(self.agent.actor, follow.name, {**self.work._asdict(), "text": text})

    def pending(self) -> list[summaries.CheckpointSummary]:
        inbox = visibility.inbox_for(self.reviewer.actor).select_related("run").order_by("id")
        return summaries.of_checkpoints(list(inbox.filter(id__gt=self.after)[:MAX_PAGE_SIZE]))

    def approve(self, pending: summaries.CheckpointSummary) -> None:
        decision = decisions.Decision("approve", pending.opened.entry["digest"])
        with approving():
            decisions.decide(self.reviewer.actor, pending.checkpoint.id, decision)

    def play(self, inputs: list[str]) -> Callable[[], list[str]]:
        ids: list[str] = []

        def advance() -> bool:
            room = self.setup.at_once - (busy := self.in_progress())
            started = [*self.threads.map(self.start, inputs[len(ids) : len(ids) + room])]
            ids.extend(started)
            approved = (
                [*self.threads.map(self.approve, self.pending())] if self.work.approvals else []
            )
            if len(started) + len(approved) < PAGE <= busy / 4:
                time.sleep(REST)
            return bool(started or approved or not busy)

        if self.singly:
            ids += self.one_by_one(inputs)
        while len(ids) < len(inputs):
            self.wait_until(advance, "a run to move")
        while self.in_progress():
            self.wait_until(advance, "a run to end")
        # What came since the scheduler's last seal, without idling until its next.
        waiting = watch.unsealed_since()
        require(not waiting or datetime.now(UTC) - waiting < MOST_LAG, "the sealer kept up")
        sealer.seal()
        return partial(self.results, ids)

    def one_by_one(self, inputs: list[str]) -> Iterator[str]:
        """A peer returns as its run ends. To learn of that as soon without polling throughout,
        this hears when the flow returns, and only then waits for the end to be committed."""
        for text in inputs:
            yield self.start(text)
            with suppress(TimeoutError):  # The checks that follow name the cause.
                self.endings.recv(1)
            self.wait_until(lambda: not self.in_progress(), "a run to end", pause=0.0002)

    def in_progress(self) -> int:
        return int(database.rows(IN_PROGRESS, self.after)[0][0])

    def wait_until(self, condition: Callable[[], object], what: str, pause: float = 0.005) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            require(all(each.poll() is None for each in self.processes), "no process had exited")
            require(time.monotonic() < deadline, f"{PATIENCE} seconds are enough for {what}")
            time.sleep(pause)

    def results(self, ids: list[str]) -> list[str]:
        own = Run.objects.filter(id__gt=self.after)
        total, ended = own.count(), own.exclude(status=Status.COMPLETED).first()
        require(not ended, f"every run completed: {ended and summaries.of_runs([ended])[0].error}")
        approved = Checkpoint.objects.filter(status="approved").count()
        require(approved == total * self.work.approvals, "every approval was asked for")
        logged = Entry.objects.filter(type__in=["tool.result", "model.answered"]).count()
        require(logged == total * self.work.laps * len(self.work.steps), "every step was logged")
        require(keys.last_seal().size == Entry.objects.count(), "the seal covers the whole log")
        rows = Run.objects.in_bulk(ids)
        return [summaries.of_runs([rows[each]])[0].result for each in ids]


@contextmanager
def playing(work: Work, setup: Setup) -> Iterator[Play]:
    driver = Driver(work, setup)
    driver.launch_workers()
    collector.settle()  # As in the web process, whose part this one plays.
    yield driver.play
