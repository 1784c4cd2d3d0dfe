"""Fills a log, then times Oversight from outside: over HTTP."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from http.client import HTTPConnection
from typing import Any

# First, because it sets Django up.
from bench.systems.oversight import PAGE, Driver

# isort: split
from django.conf import settings
from django.test import Client

from approvals.accounts.tokens import add_token
from approvals.accounts.users import add_user
from approvals.models import Run, User
from audit.access import operator
from audit.models import Entry
from bench.contest import Figures, spread
from bench.work import Setup, payload, require
from bench.workloads.refund import WORK
from tests.support import servers

Timed = Callable[[], object]


class Visitor:
    """One user, with a session, a token and a connection that is kept open."""

    def __init__(self, user: User, port: int) -> None:
        client = Client()
        client.force_login(user)
        name = settings.SESSION_COOKIE_NAME
        self.session = {"Cookie": f"{name}={client.cookies[name].value}"}
        self.token = {"Authorization": f"Bearer {add_token(operator, user)}"}
        self.connection = HTTPConnection("127.0.0.1", port, timeout=60)

    def send(self, method: str, path: str, body: Any = None) -> None:
        headers = self.token if path.startswith("/api/") else self.session
        self.connection.request(method, path, body and json.dumps(body).encode(), headers)
        reply = self.connection.getresponse()
        reply.read()
        require(reply.status in (200, 201), f"{method} {path} succeeds: {reply.status}")


def timed(calls: Iterable[Timed]) -> Figures:
    times = []
    for call in calls:
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    return spread(times)


def fill(driver: Driver, events: int) -> None:
    batch = 1
    while (missing := events - Entry.objects.count()) > 0:
        driver.play([payload(str(number)) for number in range(batch)])()
        made = missing - (events - Entry.objects.count())
        batch = max(min((missing - made) * batch // made, 2000), 1)


def reads(reviewer: Visitor, auditor: Visitor, pending: str, count: int) -> Figures:
    run = Run.objects.filter(status="completed").earliest("id")
    ids = {"run": run.id, "checkpoint": pending}
    shared = ["/runs", "/runs?status=completed", "/runs/{run}", "/checkpoints/{checkpoint}"]
    api = [f"/api/v1{path}" for path in (*shared, "/checkpoints?status=pending")]
    visits = {
        reviewer: [*api, "/inbox", *shared, "/runs/{run}/events/3"],
        auditor: ["/log", "/log?type=checkpoint.decided", "/log?tool=pay", "/log/run/{run}/3"],
    }
    figures = {}
    for visitor, paths in visits.items():
        for path in paths:
            visit = partial(visitor.send, "GET", path.format_map(ids))
            visit()
            figures[f"GET {path}"] = timed([visit] * count)
    return figures


def writes(driver: Driver, agent: Visitor, reviewer: Visitor, count: int) -> Figures:
    def decision() -> Timed:
        driver.wait_until(driver.pending, "a checkpoint")
        pending = driver.pending()[0]
        body = {"verdict": "approve", "digest": pending.opened.entry["digest"]}
        path = f"/api/v1/checkpoints/{pending.checkpoint.id}/decision"
        return partial(reviewer.send, "POST", path, body)

    start = {"flow": "follow", "input": {**WORK._asdict(), "text": payload("")}}
    live = Run.objects.filter(status__in=["queued", "running", "waiting"]).order_by("-id")
    return {
        "POST /api/v1/runs": timed([partial(agent.send, "POST", "/api/v1/runs", start)] * count),
        "POST /api/v1/runs/{run}/stop": timed(
            partial(agent.send, "POST", f"/api/v1/runs/{run.id}/stop") for run in live[:count]
        ),
        "POST /api/v1/checkpoints/{checkpoint}/decision": timed(decision() for _ in range(count)),
    }


def main() -> None:
    events, requests = map(int, sys.argv[1:])
    support: Any = servers
    driver, port = Driver(WORK, Setup(processes=1, threads=4, at_once=100)), support.free_port()
    driver.launch("serve", "--port", str(port))
    driver.wait_until(lambda: support.listening(port), "the web server")
    fill(driver, events)
    # A full inbox, which stays quiet while the reads are timed.
    for number in range(max(PAGE, requests)):
        driver.start(payload(str(number)))
    driver.wait_until(lambda: not Run.objects.exclude(due=None).exists(), "the runs to wait")
    users = (driver.agent, driver.reviewer, add_user(operator, "auditor", ["compliance"]))
    agent, reviewer, auditor = (Visitor(user, port) for user in users)
    size = Entry.objects.count()
    figures = reads(reviewer, auditor, driver.pending()[0].checkpoint.id, requests)
    figures |= writes(driver, agent, reviewer, requests)
    print(json.dumps({"events": size, "ms": figures}), flush=True)


if __name__ == "__main__":
    main()
