"""The parts of the gateway workload: `python -m bench.gateway CALLS HELD REQUESTS`."""

import json
import select
import sys
import time
from functools import partial
from http.client import HTTPConnection
from statistics import median
from typing import Any

# First, because it sets Django up.
from bench.systems.oversight import Driver

# isort: split
from approvals.models import Checkpoint
from approvals.policy import versions
from audit import database
from audit.access import operator
from bench.visitor import Visitor, timed
from bench.work import Setup, require
from bench.workloads.refund import WORK
from tests.support import servers

GATE = "/api/v1/gate"
CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"


def body(conversation: str, **more: Any) -> bytes:
    return json.dumps({"agent": "bench_agent", "conversation": conversation, **more}).encode()


def send(agent: Visitor, method: str, path: str, sent: bytes | None, expected: bytes) -> float:
    began = time.perf_counter()
    agent.connection.request(method, path, sent, agent.token)
    reply = agent.connection.getresponse().read()
    took = 1000 * (time.perf_counter() - began)
    require(expected in reply, f"{path} answers {expected!r}: {reply!r}")
    return took


def allowed_calls(agent: Visitor, calls: int, requests: int) -> dict[str, tuple[float, float]]:
    figures = {}
    rows: list[tuple[float, ...]] = []
    for number in range(1, calls + 1):
        call = body("long", id=str(number), tool="look", arguments={"path": f"src/{number}.py"})
        asked = send(agent, "POST", f"{GATE}/ask", call, b'"allow"')
        send(agent, "POST", f"{GATE}/report", body("long", id=str(number), result="x"), b"true")
        if number <= requests or number > calls - requests:
            missing = send(agent, "GET", "/api/v1/runs/none", None, b"not_found")
            rows.append((asked, missing, send(agent, "POST", f"{GATE}/end", body("none"), b"{}")))
        if number in (requests, calls):
            ms, *empty = map(median, zip(*rows[-requests:], strict=True))
            figures[f"allowed call, up to no. {number:,}"] = (min(empty), ms)
    return figures


def pages(reviewer: Visitor, requests: int) -> dict[str, float]:
    first = Checkpoint.objects.earliest("id")
    paths = {"inbox": "/inbox", "review page": f"/checkpoints/{first.id}", "runs": "/runs"}
    return {
        name: timed([partial(reviewer.send, "GET", path)] * requests)["median"]
        for name, path in paths.items()
    }


def wait_for_each(agent: Visitor, held: int) -> list[HTTPConnection]:
    waiting = [HTTPConnection("127.0.0.1", agent.connection.port) for _ in range(held)]
    for number, connection in enumerate(waiting):
        wait = body(f"held {number}", id=f"held {number}", seconds=60)
        connection.request("POST", f"{GATE}/wait", wait, agent.token)
    # Requests get their turns in order, so after this one the server has taken them all in.
    time.sleep(1)
    agent.connection.close()  # The server drops one that has been idle.
    send(agent, "POST", f"{GATE}/end", body("none"), b"{}")
    time.sleep(1)
    return waiting


def main() -> None:
    calls, held, requests = map(int, sys.argv[1:])
    support: Any = servers
    driver, port = Driver(WORK, Setup(processes=1, threads=4, at_once=100)), support.free_port()
    versions.publish(operator, "rules: [{allow: look}]", "For the benchmark.", "organisation")
    driver.launch("serve", "--port", str(port))
    driver.wait_until(lambda: support.listening(port), "the web server")
    agent = Visitor(driver.agent, port)
    figures: dict[str, Any] = {"calls": allowed_calls(agent, calls, requests)}
    for number in range(held):
        call = body(f"held {number}", id=f"held {number}", tool="pay", arguments={"order": number})
        send(agent, "POST", f"{GATE}/ask", call, b'"pending"')
    time.sleep(5)  # For the scheduler to seal and index all that.
    reviewer = Visitor(driver.reviewer, port)
    before, connections = pages(reviewer, requests), database.rows(CONNECTIONS)[0][0]
    waiting = wait_for_each(agent, held)
    during = pages(reviewer, requests)
    figures["connections"] = (connections, database.rows(CONNECTIONS)[0][0])
    answered = select.poll()
    for connection in waiting:
        answered.register(connection.sock, select.POLLIN)
    require(not answered.poll(0), "every call was held for as long as the pages were timed")
    figures["pages"] = {f"{name}, {held} held": (before[name], during[name]) for name in before}
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
