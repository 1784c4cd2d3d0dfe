"""The models workload: `python -m bench.crowd AT_ONCE WORKERS SECONDS ROUNDS`."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from itertools import pairwise

# First, because it sets Django up.
from bench.systems.oversight import Driver

# isort: split
from approvals import runs, summaries
from approvals.models import Run
from audit import database
from audit.models import Entry
from bench import model
from bench.work import Setup, Work, payload, require
from tests.support import claude

WORK = Work(["model"] * 5)
SLOW_RUNS = 10
CONNECTIONS = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'"""

Period = tuple[datetime, datetime]


class Crowd:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.connections = driver, 0
        self.inputs: dict[str, str] = {}

    def keep_up(self, seconds: float, at_once: int, at_first: int | None = None) -> Period:
        """Replaces each run that ends. From `at_first`, their number rises evenly."""
        began, first = datetime.now(UTC), at_once if at_first is None else at_first
        while (share := (datetime.now(UTC) - began).total_seconds() / seconds) < 1:
            room = round(first + share * (at_once - first)) - self.driver.in_progress()
            texts = [payload(str(len(self.inputs) + number)) for number in range(room)]
            self.inputs |= zip(
                self.driver.threads.map(self.driver.start, texts), texts, strict=True
            )
            self.connections = max(self.connections, database.rows(CONNECTIONS)[0][0])
            time.sleep(0.03)
        return began, datetime.now(UTC)

    def beside_slow_runs(self, seconds: float, at_once: int) -> Period:
        slow = [self.driver.start(model.SLOW) for _ in range(SLOW_RUNS)]
        period = self.keep_up(seconds, at_once + SLOW_RUNS)
        running = Run.objects.filter(id__in=slow, status="running").count()
        require(running == SLOW_RUNS, "the slow runs were still at work")
        for run_id in slow:
            runs.stop(self.driver.agent.actor, run_id)
        return period

    def finish(self) -> list[tuple[datetime, float]]:
        """When each answer came, and the seconds since the one before it or the run's start."""
        self.driver.wait_until(lambda: not self.driver.in_progress(), "the runs to end")
        rows = Run.objects.in_bulk(self.inputs)
        results = {each.run.id: each.result for each in summaries.of_runs([*rows.values()][:200])}
        right = all(result == WORK.result(self.inputs[id]) for id, result in results.items())
        require(right and {row.status for row in rows.values()} == {"completed"}, "all went right")
        marks = Entry.objects.filter(type__in=["run.started", "model.answered"])
        times = marks.order_by("stream", "seq").values_list("stream", "time")
        return [(b[1], (b[1] - a[1]).total_seconds()) for a, b in pairwise(times) if a[0] == b[0]]


def main() -> None:
    at_once, workers, seconds, rounds = map(int, sys.argv[1:])
    mock = subprocess.Popen([sys.executable, "-m", "bench.model"], stdout=subprocess.PIPE)
    os.environ["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{int(next(mock.stdout or iter(())))}"
    os.environ |= {"ANTHROPIC_API_KEY": claude.KEY, "OVERSIGHT_MODEL": "claude-sonnet-5-6"}
    driver = Driver(WORK, Setup(workers, 4, at_once))
    driver.launch_workers()
    crowd = Crowd(driver)
    # Workers start and load the SDK. Then runs are staggered, so that they do not end in waves.
    while not Entry.objects.filter(type="model.answered").exists():
        crowd.keep_up(1, min(at_once, 10), 0)
    crowd.keep_up(len(WORK.steps) * model.SECONDS, at_once, driver.in_progress())
    crowd.keep_up(2 * model.SECONDS, at_once)
    periods: dict[str, list[Period]] = {"alone": [], f"beside {SLOW_RUNS} slow runs": []}
    for _ in range(rounds):
        for made, keep in zip(
            periods.values(), (crowd.keep_up, crowd.beside_slow_runs), strict=True
        ):
            made.append(keep(seconds, at_once))
    answers, figures = crowd.finish(), {}
    for name, made in periods.items():
        calls = [[took for at, took in answers if began <= at < end] for began, end in made]
        rates = [len(c) / (b - a).total_seconds() for c, (a, b) in zip(calls, made, strict=True)]
        figures[f"% of ideal, {name}"] = [100 * rate * model.SECONDS / at_once for rate in rates]
        figures[f"ms a call, {name}"] = [1000 * took for each in calls for took in each]
    print(json.dumps(figures | {"most database connections": [crowd.connections]}), flush=True)


if __name__ == "__main__":
    main()
