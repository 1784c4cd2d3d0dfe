"""Runs work through faults, lets it come to rest, and writes down what the checker needs."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from django.db import Error, connection

from approvals.models import Checkpoint, Run
from audit import keys
from audit.access import operator
from audit.export import export_zip
from chaos.people import REVIEWERS, People, persist
from chaos.stage import Stage

RUNS_PER_FAULT = 100
BACKLOG = 200  # More runs than this do not wait for a worker before the next are started.


class Storm:
    def __init__(self, stage: Stage, seed: int, patience: float = 60) -> None:
        """Work that has not moved for `patience` seconds is left to the checker."""
        self.stage, self.seed, self.patience = stage, seed, patience
        self.people = People(stage)
        self.struck: Counter[str] = Counter()
        self._pool = ThreadPoolExecutor(len(REVIEWERS) + 2)
        self._effects, self._moved = 0, time.monotonic()
        self._acting: list[Future[None]] = []

    def run(self, runs: int, tell: Callable[[str], None] = lambda line: None) -> Counter[str]:
        people = self.people
        people.publish(self._dice("first policy"))
        self.stage.revive()
        try:
            starting = self._act(people.start_runs, self._dice("agent"), runs)
            steering = self._act(people.steer, self._dice("admin"))
            for reviewer in REVIEWERS:
                self._act(people.review, self._dice(reviewer.name), reviewer)
            self._strike(runs, tell)
            self._until(starting.done)
            people.calm.set()
            self._until(steering.done)
            self._until(lambda: time.monotonic() - people.last_decision > 0.3 and _at_rest())
        finally:
            people.calm.set()
            people.over.set()
            people.may_start.release()
            self._pool.shutdown()
        self._rest()
        persist(partial(write_down, self.stage.folder))
        return self.struck + self.stage.counts + people.counts

    def _dice(self, name: str) -> Random:
        return Random(f"{self.seed}/{name}")

    def _act(self, role: Callable[..., None], *arguments: Any) -> Future[None]:
        def act() -> None:
            try:
                role(*arguments)
            finally:
                connection.close()

        self._acting.append(self._pool.submit(act))
        return self._acting[-1]

    def _strike(self, runs: int, tell: Callable[[str], None]) -> None:
        """Every fault comes at least once, each while a batch of runs is taking effect."""
        stage, dice, kinds = self.stage, self._dice("faults"), self.stage.faults()
        rounds = math.ceil(runs / RUNS_PER_FAULT / len(kinds))
        faults = [fault for _ in range(rounds) for fault in dice.sample(kinds, len(kinds))]
        for done, fault in enumerate(faults):
            before, after = (runs * n // len(faults) for n in (done, done + 1))
            self._until(lambda n=before: n - len(self.people.started) + _unfinished() <= BACKLOG)
            middle = (before + 3 * after) // 4
            effects = len(stage.effects.rows()) + dice.randint(1, 1 + (middle - before) // 2)
            self._admit(middle - before)
            self._until(partial(self._under_way, effects, middle))
            self._admit(after - middle)  # These are started in the thick of it.
            fault(dice)
            self.struck[fault.__name__] += 1
            tell(f"{len(self.people.started):>6} runs started: {fault.__name__}")

    def _admit(self, runs: int) -> None:
        for _ in range(runs):
            self.people.may_start.release()

    def _under_way(self, effects: int, started: int) -> bool:
        if len(self.stage.effects.rows()) >= effects:
            return True
        return len(self.people.started) >= started and not _unfinished()

    def _until(self, condition: Callable[[], bool]) -> bool:
        while True:
            self.stage.revive()
            for each in filter(Future.done, self._acting):
                each.result()
            try:
                if condition():
                    return True
            except Error:
                connection.close()
            if self._effects != (effects := len(self.stage.effects.rows())):
                self._effects, self._moved = effects, time.monotonic()
            if time.monotonic() - self._moved > self.patience:
                return False
            time.sleep(0.02)

    def _rest(self) -> None:
        """The scheduler may wake a run at the last moment, and the workers then come back."""
        while True:
            rested = self._until(_at_rest)
            self.stage.clear()
            if not rested or persist(_at_rest):
                return


def write_down(folder: Path) -> None:
    with (folder / "log.zip").open("wb") as file:
        export_zip(file, operator)
    (folder / "key.txt").write_text(str(keys.verifier_key()))
    (folder / "runs.json").write_text(json.dumps(dict(Run.objects.values_list("id", "status"))))


def _unfinished() -> int:
    return Run.objects.filter(status__in=["queued", "running"]).count()


def _at_rest() -> bool:
    soon = datetime.now(UTC) + timedelta(minutes=1)
    expiring = Checkpoint.objects.filter(closed=None, deadline__lte=soon)
    return not (_unfinished() or expiring.exists())
