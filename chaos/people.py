"""An agent, racing reviewers and an admin. They call what the views call, and keep receipts."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random
from threading import Event, Semaphore
from typing import Any, TypeVar

from django.db import Error, connection

from approvals import control, runs, steering
from approvals.checkpoints import decisions
from approvals.checkpoints.decisions import Decision, Snapshot
from approvals.models import Checkpoint
from audit import log
from audit.access import Actor, Role, operator
from audit.errors import Forbidden, NotFound, Stale
from chaos import flows
from chaos.stage import Stage

T = TypeVar("T")

AGENT = Actor("u-agent", "agent", frozenset({Role.AGENT}))
REVIEWERS = [
    Actor(f"u-{name}", name, frozenset({Role.REVIEWER}), frozenset(groups))
    for name, groups in (("fiona", ["finance"]), ("frank", ["finance"]), ("rita", []))
]
FLOWS = [each.name for each in (flows.single, flows.unattended, flows.planned, flows.branching)]
PATIENCE = 120  # Seconds for which someone tries again while the database is away.


def persist(action: Callable[[], T]) -> T:
    until = time.monotonic() + PATIENCE
    while True:
        try:
            return action()
        except Error:
            if time.monotonic() > until:
                raise
            connection.close()
            time.sleep(0.1)


def pending() -> list[str]:
    waiting = Checkpoint.objects.filter(status="pending").order_by("opened")
    return list(waiting.values_list("id", flat=True))


def policy(dice: Random) -> str:
    rules = [
        {"allow": "transfer", "when": f"args.amount <= {dice.randrange(10, 50)}"},
        {"ask": "transfer", "when": "args.amount <= 4", "expires": "1s"},
        {"ask": "transfer", "when": f"args.amount > {dice.randrange(50, 80)}"}
        | {"reviewers": "finance", "quorum": 2},
        {"deny": "transfer", "when": f"args.amount > {dice.randrange(85, 100)}"},
        {"deny": "book", "when": f"args.amount > {dice.randrange(85, 100)}"},
    ]
    return json.dumps({"rules": rules})


class People:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.note = stage, stage.receipts.note
        self.may_start = Semaphore(0)
        self.calm, self.over = Event(), Event()
        self.started: list[str] = []
        self.counts: Counter[str] = Counter()
        self.last_decision = 0.0

    def start_runs(self, dice: Random, count: int) -> None:
        for order in range(count):
            self.may_start.acquire()
            if self.over.is_set():
                return
            flow, amount = dice.choice(FLOWS), dice.randint(1, 100)
            # Some requests arrive twice, as after a lost reply.
            for _ in range(1 + (dice.random() < 0.05)):
                run = self.start(flow, order, amount)
            self.started.append(run)

    def start(self, flow: str, order: int, amount: int) -> str:
        input = {"order": order, "amount": amount}
        input |= {"most": 70} if flow == flows.planned.name else {}
        run = persist(lambda: runs.start(AGENT, flow, input, idempotency_key=str(order)))
        self.note(type="run.started", run=run)
        return run

    def review(self, dice: Random, reviewer: Actor) -> None:
        """All take the oldest request first, so they meet on it."""
        put_off: dict[str, float] = {}
        while not self.over.wait(0.05):
            for id in persist(pending):
                if put_off.get(id, 0) < time.monotonic():
                    done = persist(partial(self.consider, dice, reviewer, id))
                    put_off[id] = math.inf if done else time.monotonic() + 2

    def consider(self, dice: Random, reviewer: Actor, id: str) -> bool:
        """False if it cannot be answered yet."""
        seen = decisions.snapshot(id)
        if seen.status != "pending":
            return True
        if seen.opened.body.get("arguments", {}).get("order", 0) % 50 == 49:
            return True  # Nobody ever comes.
        if seen.opened.entry["kind"] == "in_doubt":
            choice = self._what_happened(seen)
        else:
            choice = _opinion(dice, seen)
        if choice is None:
            return False
        vote = {"run": seen.run_id, "checkpoint": id, "actor": reviewer.id}
        self.note(type="sent", **vote, verdict=choice["verdict"], groups=sorted(reviewer.groups))
        self.last_decision = time.monotonic()
        try:
            event = decisions.decide(
                reviewer, id, Decision(digest=seen.opened.entry["digest"], **choice)
            )
        except Stale:
            self.counts["decisions that lost a race"] += 1
        except Forbidden:
            self.counts["decisions by the wrong group"] += 1
        else:
            self.note(type=event.type, **vote)
        return True

    def _what_happened(self, seen: Snapshot) -> dict[str, Any] | None:
        """A call cannot be ruled out while a worker lives that may yet make it."""
        key, oldest = seen.opened.body["key"], self.stage.oldest_worker()
        if self.stage.took_effect(key):
            return {"verdict": "happened"}
        if seen.opened.time < oldest:
            return {"verdict": "not_happened"}
        intents = (each for each in log.read(seen.head.stream) if each.type == "tool.intent")
        gone = all(each.time < oldest for each in intents if each.body["key"] == key)
        return {"verdict": "not_happened"} if gone else None

    def steer(self, dice: Random) -> None:
        while True:
            for change in dice.sample([self.publish, self.halt, self._stop], 3):
                if self.calm.wait(dice.uniform(0.1, 0.6)):
                    return
                change(dice)

    def publish(self, dice: Random) -> None:
        persist(partial(self.stage.publish, policy(dice)))

    def halt(self, dice: Random) -> None:
        scope, reason = dice.choice(["*", *FLOWS]), f"Halt {dice.getrandbits(64)}."
        persist(lambda: steering.halt(operator, scope, reason))
        self.note(type="halt.set", reason=reason)
        time.sleep(dice.uniform(0.1, 0.4))
        while scope in persist(control.current).halts:
            with suppress(Stale):
                persist(lambda: steering.lift_halt(operator, scope, "Over."))

    def _stop(self, dice: Random) -> None:
        back = dice.randint(1, 10)
        for run in self.started[-back:][:1]:
            with suppress(Stale, NotFound):  # A run that is gone is for the checker to find.
                persist(partial(runs.stop, operator, run))
                self.note(type="run.stopped", run=run)


def _opinion(dice: Random, seen: Snapshot) -> dict[str, Any]:
    luck = dice.random()
    if luck < 0.04:
        return {"verdict": "reject", "reason": "No."}
    if luck < 0.1 and seen.opened.entry["kind"] == "action":
        amount = max(seen.opened.body["arguments"]["amount"] - 5, 1)
        return {"verdict": "approve", "arguments": {"amount": amount}}
    return {"verdict": "approve"}
