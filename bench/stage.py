"""The servers, and on them a database, a queue and a home that last for one measurement."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import psycopg
import redis

from tests.support import servers as throwaway

ROOT = Path(__file__).resolve().parents[1]


class Unfit(Exception):
    """A figure from this set-up would mean nothing."""


class Servers(NamedTuple):
    database_url: str
    redis_url: str


@contextmanager
def servers() -> Iterator[Servers]:
    given = Servers(os.environ.get("DATABASE_URL", ""), os.environ.get("REDIS_URL", ""))
    if all(given):
        yield given
        return
    if any(given):
        raise Unfit("set both DATABASE_URL and REDIS_URL, or neither.")
    support: Any = throwaway
    if not support.installed():
        raise Unfit("install PostgreSQL and Redis, or set DATABASE_URL and REDIS_URL.")
    with ExitStack() as stack:
        stack.callback((postgres := support.Postgres(fsync=True)).remove)
        stack.callback((broker := support.Redis()).remove)
        yield Servers(postgres.url, broker.url)


class Stage:
    def __init__(self, environment: dict[str, str], stack: ExitStack) -> None:
        self._environment, self._stack = environment, stack

    def start(self, *arguments: object) -> subprocess.Popen[str]:
        """Runs `python -m ...`. It and its children end with the stage."""
        process = subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            env=self._environment,
            cwd=self._environment["HOME"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(_kill, process)
        return process

    def ask(self, *arguments: object) -> Any:
        """What `python -m ...` prints as JSON. Its peak of memory is that of this work alone."""
        return _answer(self.start(*arguments), " ".join(map(str, arguments)))


class Part:
    """A process that stays, and calls the methods of the object that it gave to `obey`."""

    def __init__(self, own: Stage, module: str, *arguments: object) -> None:
        self._process, self._asked = own.start(module, *arguments), module

    def tell(self, method: object, *arguments: object) -> None:
        self._asked = " ".join(map(str, (method, *arguments)))
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)

    def answer(self) -> Any:
        return _answer(self._process, self._asked)

    def ask(self, method: str, *arguments: object) -> Any:
        self.tell(method, *arguments)
        return self.answer()

    def signal(self, number: int) -> None:
        """To its children too."""
        os.killpg(self._process.pid, number)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """So that another stage has the cores to itself."""
        self.signal(signal.SIGSTOP)
        yield
        self.signal(signal.SIGCONT)


def obey(part: object) -> None:
    for method, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(part, method)(*arguments)), flush=True)


def _answer(process: subprocess.Popen[str], asked: str) -> Any:
    line = next(process.stdout or iter(()), None)
    if line is None:
        raise Unfit(f"`{asked}` failed.")
    return json.loads(line)


@contextmanager
def stage(on: Servers | None, **settings: str) -> Iterator[Stage]:
    """A database, a queue and a home, and processes that do not outlive them.

    Without servers, Oversight uses SQLite and a folder.
    """
    name = f"oversight_bench_{secrets.token_hex(6)}"
    with ExitStack() as stack:
        try:
            if on:
                settings["DATABASE_URL"] = stack.enter_context(_database(on.database_url, name))
                settings["REDIS_URL"] = on.redis_url
                stack.enter_context(_queue(on.redis_url, name))
        except (psycopg.Error, redis.RedisError, ValueError) as error:
            raise Unfit(f"the servers cannot be used: {error}") from None
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="oversight-bench-"))
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "PYTHONPATH": str(ROOT),
            "OVERSIGHT_HOME": f"{home}/oversight",
            "OVERSIGHT_FLOWS": "bench.systems.oversight_flows",
            "DJANGO_SETTINGS_MODULE": "oversight.site.settings",
            "BENCH_KEY_PREFIX": f"{name}:",
        }
        yield Stage(environment | settings, stack)


@contextmanager
def _database(server_url: str, name: str) -> Iterator[str]:
    parts = urlsplit(server_url)
    if parts.scheme not in ("postgres", "postgresql") or "dbname" in dict(parse_qsl(parts.query)):
        raise Unfit("DATABASE_URL must be a postgres:// URL with the database in its path.")
    url = f"postgresql://{parts.netloc}/{name}{'?' if parts.query else ''}{parts.query}"
    with psycopg.connect(server_url, autocommit=True) as server:
        _require_durable(server)
        server.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")
        try:
            # Oversight sets these for itself. The peers get them too, or a plan that was prepared
            # while their tables were empty would go on scanning.
            server.execute(f"ALTER DATABASE {name} SET enable_seqscan = off")
            server.execute(f"ALTER DATABASE {name} SET jit = off")
            with psycopg.connect(url) as own:
                _require_durable(own)
            yield url
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _require_durable(connection: psycopg.Connection[Any]) -> None:
    for setting in ("fsync", "synchronous_commit"):
        if connection.execute(f"SHOW {setting}").fetchone() == ("off",):
            raise Unfit(f"PostgreSQL has {setting} off, so its commits are not durable.")


@contextmanager
def _queue(url: str, name: str) -> Iterator[None]:
    with redis.Redis.from_url(url) as broker:
        broker.ping()
        try:
            yield
        finally:
            for key in broker.scan_iter(f"{name}:*", count=1000):
                broker.delete(key)


def _kill(process: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
