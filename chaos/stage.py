"""The workers and the scheduler under test, and what can go wrong around them."""

import os
import re
import shutil
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from subprocess import CalledProcessError
from typing import BinaryIO

import redis
from django.db import Error, connection

from approvals import control
from approvals.policy import versions
from audit.access import operator
from chaos import ledger
from chaos.ledger import Ledger
from oversight.site import bell
from oversight.site.celery import app, drain
from tests.support.backend import Backend
from tests.support.processes import Process, Processes

Fault = Callable[[Random], None]
LEASE = 2  # Seconds.
SERVICES = ("worker", "worker", "scheduler")
NO_SPACE = re.compile("No space left on device|disk is full")
REWRITE = "UPDATE audit_body SET salt = %s WHERE stream = 'policy' AND seq = 1"


class Stage:
    def __init__(self, processes: Processes, disk: Path | None = None) -> None:
        """`disk` is a small file system of our own that holds the database and the home."""
        self.processes, self.disk = processes, disk
        self.backend: Backend = processes.backend
        self.folder: Path = processes.folder
        self.effects = Ledger(self.folder / "effects.jsonl")
        self.receipts = Ledger(self.folder / "receipts.jsonl")
        self.counts: Counter[str] = Counter()
        self._live: dict[Process, datetime] = {}  # With the time of its start.

    def revive(self) -> None:
        """Does a supervisor's job."""
        for process in [each for each in self._live if each.poll() is not None]:
            self.counts[f"{process.name}s that ended by themselves"] += 1
            self._kill(process)
        if self._postgres_is_down():
            self.counts["times PostgreSQL ended by itself"] += 1
            self.backend.postgres.start()
        missing = Counter(SERVICES) - Counter(each.name for each in self._live)
        settings = {"OVERSIGHT_LEASE_SECONDS": str(LEASE), ledger.FOLDER: self.folder}
        for name in missing.elements():
            born = datetime.now(UTC)
            self._live[self.processes.start(name, **settings)] = born

    def clear(self) -> None:
        for process in [*self._live]:
            self._kill(process)

    def oldest_worker(self) -> datetime:
        born = (born for each, born in self._live.copy().items() if each.name == "worker")
        return min(born, default=datetime.now(UTC))

    def took_effect(self, key: str) -> bool:
        return any(row["key"] == key for row in reversed(self.effects.rows()))

    def faults(self) -> list[Fault]:
        faults = [self.kill_worker, self.freeze_worker, self.kill_scheduler]
        faults += [self.duplicate_wake_ups, self.drop_wake_ups, self.rewrite_log, self.fill_disk]
        if self.backend.postgres:
            faults += [self.restart_postgres, self.empty_redis]
        return faults

    def _kill(self, process: Process) -> None:
        self.processes.kill(process)
        del self._live[process]

    def _named(self, name: str) -> list[Process]:
        return [each for each in self._live if each.name == name]

    def _busy_worker(self) -> Process:
        latest = [row["worker"] for row in self.effects.rows()[-1:]]
        return max(self._named("worker"), key=lambda each: each.pid in latest)

    def kill_worker(self, dice: Random) -> None:
        """Sometimes both, after which every call in doubt can be settled."""
        for worker in self._named("worker") if dice.random() < 0.3 else [self._busy_worker()]:
            self._kill(worker)

    def kill_scheduler(self, dice: Random) -> None:
        self._kill(self._named("scheduler")[0])

    def freeze_worker(self, dice: Random) -> None:
        """For longer than its lease, so that it wakes to find its runs taken over."""
        worker = self._busy_worker()
        with suppress(ProcessLookupError):  # It may have failed to start in the last fault.
            os.kill(worker.pid, signal.SIGSTOP)
            time.sleep(LEASE * dice.uniform(1.2, 1.6))
            os.kill(worker.pid, signal.SIGCONT)

    def restart_postgres(self, dice: Random) -> None:
        """Without a shutdown, so it recovers from its write-ahead log."""
        with suppress(CalledProcessError):  # A full disk may just have ended it.
            self.backend.postgres.stop()
        self.backend.postgres.start()

    def empty_redis(self, dice: Random) -> None:
        with redis.Redis.from_url(self.backend.redis.url) as client:
            client.flushall()

    def duplicate_wake_ups(self, dice: Random) -> None:
        for _ in range(dice.randint(5, 30)):
            drain.apply_async()

    def drop_wake_ups(self, dice: Random) -> None:
        """Takes messages away as a rival consumer would."""
        until = time.monotonic() + dice.uniform(0.2, 0.5)
        with app.connection_for_write() as broker:
            while time.monotonic() < until:
                taken = broker.default_channel.basic_get(app.conf.task_default_queue, no_ack=True)
                if self.backend.redis and taken is None:
                    taken = bell.client(app).rpop(bell.KEY)
                self.counts["wake-ups dropped"] += taken is not None
                time.sleep(0.002)

    def rewrite_log(self, dice: Random) -> None:
        """As a careless script would. Only the checker says whether it got through."""
        with suppress(Error), connection.cursor() as cursor:
            cursor.execute(REWRITE, [dice.randbytes(16).hex()])
        connection.close()

    def fill_disk(self, dice: Random) -> None:
        """Until Oversight has refused a change for that reason, and for a while longer."""
        assert self.disk and self.disk.is_mount()
        ballast = self.disk / "ballast"
        with ballast.open("wb") as file:
            # Both databases have some room in hand, which long reasons use up.
            for _ in range(200):
                _take_free_space(file)
                if self._refused_for_space(os.urandom(2**16).hex()):
                    self.counts["times that the disk was too full for a change"] += 1
                    break
            until = time.monotonic() + dice.uniform(0.5, 1.5)
            while time.monotonic() < until:
                _take_free_space(file)
                time.sleep(0.01)
        ballast.unlink()

    def _refused_for_space(self, reason: str) -> bool:
        try:
            self.publish(control.current().layers["organisation"], reason)
        except Error as error:
            connection.close()
            return bool(NO_SPACE.search(str(error))) or self._postgres_is_down()
        return False

    def _postgres_is_down(self) -> bool:
        """It shuts itself down if it cannot write its write-ahead log."""
        postgres = self.backend.postgres
        return bool(postgres) and not (postgres.folder / "data/postmaster.pid").exists()

    def publish(self, text: str, reason: str = "Chaos.") -> None:
        self.receipts.note(
            type="policy.published", version=versions.publish(operator, text, reason)
        )


def _take_free_space(file: BinaryIO) -> None:
    if free := shutil.disk_usage(file.name).free:
        with suppress(OSError):  # Others took some of it meanwhile.
            os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, free)
