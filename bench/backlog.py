"""One installation of the waiting workload."""

import subprocess
import time
from datetime import timedelta

# First, because it sets Django up.
from bench.systems.oversight import Driver

# isort: split
from approvals.models import Checkpoint, Run
from approvals.words import new_id
from bench import copies
from bench.stage import obey
from bench.work import Setup, Work, payload, require
from bench.workloads.refund import WORK

PLAYED = 500  # So many of the waiting runs pass through the workers. The others are copies.


class Backlog:
    def build(self, waiting: int, setup: list[int]) -> None:
        self.driver = driver = Driver(Work(["write"]), Setup(*setup))
        driver.launch_workers()
        played = [driver.start(payload(str(number))) for number in range(min(waiting, PLAYED))]
        driver.wait_until(lambda: not Run.objects.exclude(due=None).exists(), "the runs to wait")
        untold = Checkpoint.objects.exclude(follow_up=None)
        driver.wait_until(lambda: not untold.exists(), "the reviewers to be told")
        if waiting > PLAYED:
            copies.copy_runs([copies.Original(played[0])], waiting - PLAYED, timedelta(days=1))
        copies.catch_up()
        driver.work, driver.after, self.waiting = WORK, new_id(), waiting

    def refund(self, runs: int) -> float:
        inputs = [payload(new_id()) for _ in range(runs)]
        began = time.perf_counter()
        results = self.driver.play(inputs)
        took = time.perf_counter() - began
        require(results() == [*map(WORK.result, inputs)], "every run gave the right result")
        require(Run.objects.filter(status="waiting").count() == self.waiting, "the others wait")
        return runs / took

    def megabytes(self) -> float:
        """Resident in the largest worker."""
        pids = ",".join(str(each.pid) for each in self.driver.processes if "worker" in each.args)
        sizes = subprocess.check_output(["ps", "-o", "rss=", "-p", pids]).split()
        return max(map(int, sizes)) * 1024 / 10**6


if __name__ == "__main__":
    obey(Backlog())
