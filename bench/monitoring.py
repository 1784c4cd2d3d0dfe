"""One part of the monitoring workload: `python -m bench.monitoring EVENTS`."""

import json
import sys
import time

import django

from bench.inbox import timed
from bench.report import fill


def visit() -> dict[str, float]:
    from django.test import Client

    from approvals.accounts.users import add_user
    from audit import database
    from audit.access import operator
    from oversight.monitoring import index

    client = Client(headers={"Host": "localhost"})
    client.force_login(add_user(operator, "admin", ["admin"]))
    began = time.perf_counter()
    index.catch_up()
    figures = {"index the log, once": (time.perf_counter() - began) * 1000}
    database.rows("ANALYZE")

    def home() -> None:
        assert "refund → payout" in client.get("/", follow=True).text

    return figures | timed("home", home)


if __name__ == "__main__":
    django.setup()
    fill(int(sys.argv[1]))
    print(json.dumps(visit()))
