"""The parts of the inbox workload: `python -m bench.inbox WAITING`."""

import json
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from statistics import median
from typing import Any

import django

FEW = 5  # Checkpoints for the small group. They sort last, behind all of the others.
RUNS_IN_A_COMMIT = 100
REQUESTS = 41


def add_waiting(number: int, group: str, effect: str, hours: int) -> None:
    """A named run that waits at an action, written as the gate would write it."""
    from approvals import sql
    from approvals.checkpoints import requests
    from approvals.words import Kind, new_id, stream_of
    from audit import log
    from audit.events import Head, event
    from audit.statements import Change
    from oversight.previews import stored_preview

    run_id, named = new_id(), {"root": "refund", "flow": "refund"}
    shown = {"tool": "pay", "arguments": {"order": number}, "flows": ["refund"], "editable": []}
    shown |= {"preview": stored_preview(f"Refunds order {number}")}
    body, fields = requests.ask(Kind.ACTION, shown, {group: 1}, timedelta(hours=hours))
    fields |= {"step": "1", "tool": "pay", "effect": effect, "versions": {"policy": 0}}
    title = {"title": f"Refund of order {number}", "references": [f"customer {number % 997}"]}
    events = [
        event("run.started", {"input": {"order": number}, "subjects": []}, "u-agent", **named),
        event("run.named", title, **named),
        event("checkpoint.opened", body | {"why": []}, **named, **fields),
    ]
    head = Head(stream_of(run_id))
    links = log.chain(head, events)
    started = Change(sql.START_RUN, (run_id, "refund", "u-agent", "", "", events[0].time))
    log.append(head, links, started, requests.open_row(run_id, links[-1].entry, events[-1]))


def fill(waiting: int) -> None:
    from django.db import transaction

    from approvals import search
    from approvals.accounts.users import add_user
    from approvals.models import Bookmark, Checkpoint, Run, User
    from audit import commands, database, sealer
    from audit.access import operator

    commands.prepare_database()
    if not User.objects.exists():
        for group in ("payments", "legal"):
            add_user(operator, group, ["reviewer"], [group])
        for number in range(FEW):
            add_waiting(number, "legal", "reversible", 200)
    numbers = range(Checkpoint.objects.count(), waiting + FEW)
    for start in range(0, len(numbers), RUNS_IN_A_COMMIT):
        with transaction.atomic():
            for number in numbers[start : start + RUNS_IN_A_COMMIT]:
                add_waiting(number, "payments", "irreversible", 100 + number % 50)
    Run.objects.filter(status="queued").update(status="waiting", due=None, title_seq=2)
    size = sealer.seal().size
    while not Bookmark.objects.filter(name="search", position__gte=size).exists():
        search.follow_log()
    database.rows("ANALYZE")


def timed(name: str, work: Callable[[], object]) -> dict[str, float]:
    times = []
    for _ in range(REQUESTS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return {name: median(times) * 1000}


def visit(group: str) -> dict[str, float]:
    from django.test import Client

    from approvals.inbox.queue import Queue
    from approvals.models import Checkpoint, User

    user, client = User.objects.get(username=group), Client(headers={"Host": "localhost"})
    client.force_login(user)

    def get(address: str, **more: Any) -> None:
        assert client.get(address, **more).status_code == 200, address

    theirs = Checkpoint.objects.filter(groups=f",{group},").order_by("deadline")
    middle = theirs[theirs.count() // 2]
    figures = timed("inbox", lambda: get("/inbox"))
    figures |= timed("inbox, refreshed", lambda: get("/inbox", headers={"HX-Request": "true"}))
    figures |= timed("review page", lambda: get(f"/checkpoints/{middle.id}"))
    figures |= timed("finding the next", lambda: Queue(user.actor).following(middle))
    figures |= timed("runs", lambda: get("/runs"))
    for name, words in (("search, few runs", "order 7"), ("search, all runs", "refund order")):
        address = client.post("/runs/search", {"words": words})["Location"]
        figures |= timed(name, partial(get, address))
    return {f"{group}: {name}": value for name, value in figures.items()}


if __name__ == "__main__":
    django.setup()
    fill(int(sys.argv[1]))
    print(json.dumps(visit("payments") | visit("legal")))
