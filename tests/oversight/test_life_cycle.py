"""Runs and checkpoints under any order of events, against a model of the design's promises."""

import json
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from approvals import runs, steering
from approvals.checkpoints import decisions, recheck
from approvals.checkpoints.decisions import Decision
from approvals.control import EVERYTHING
from approvals.gate.journal import claim
from approvals.models import Checkpoint, Run
from audit import log, sealer
from audit.access import operator
from audit.errors import Forbidden, Stale
from audit.witness import watch
from oversight import Effect, approve_plan, at_most, flow, tool
from oversight.engine.calls import running_in
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from tests.support import driving
from tests.support.driving import Driven, reviewer

EXAMPLES = int(os.environ.get("LIFE_CYCLE_EXAMPLES", 15))
PLANNED = 60
FINANCE = [reviewer("fiona", "finance"), reviewer("frank", "finance"), reviewer("fay", "finance")]
REQUESTER = reviewer("rex", "finance")
AMOUNTS = st.sampled_from([90, 50, 10])
BOUNDS = st.sampled_from([100, 0, 20, 70])
PEOPLE = st.sampled_from([*FINANCE, reviewer("rita"), REQUESTER])
MISHAPS = st.sampled_from(["", "errs before", "errs after", "dies before", "dies after"])
# Left to chance, a worker would too seldom meet an approved call.
THEN = MISHAPS | st.sampled_from(["nothing", "a worker is lost"])
PLACE = st.integers(0, 5)
ENDED = ("completed", "rejected", "denied", "expired", "stopped")
# `work` looks two hours ahead, so it takes over a run with this lease.
LEASE = timedelta(minutes=1)


@tool(effect=Effect.IRREVERSIBLE, editable=["amount"])
def wire(order: int, amount: int) -> int:
    raise AssertionError("Each machine has a bank of its own.")


@flow(tools=[wire])
def wiring(order: int, amount: int, planned: bool) -> int:
    if planned:
        approve_plan("Wire it", [wire.step(order=order, amount=at_most(PLANNED))])
    return wire(order, amount)


@dataclass
class Case:
    """What people did about one run, and what the bank saw of it. None of it is from the log."""

    run: Driven
    amount: int
    plan_allows: int
    voters: set = field(default_factory=set)  # For this amount, and not yet used.
    voted_on: str = ""
    attempted: bool = False  # Until a person says that nothing came of it.
    paid: list = field(default_factory=list)
    must_end: str = ""
    ended: str = ""


class LifeCycle(RuleBasedStateMachine):
    def __init__(self, db):
        super().__init__()
        db.reset()
        self.cases, self.frozen, self.breaches, self.pending = [], [], [], []
        self.halted, self.mishap, self.losses = False, "", 0
        self.surroundings = Surroundings(tools={wire.name: self.bank})

    def bank(self, order, amount):
        """The engine would catch a failed assertion here, so an invariant reports the breaches."""
        case, journal = self.cases[order], running_in.get()
        last = case.run.events()[-1]
        promises = {
            "recorded first": last.type == "tool.intent"
            and last.body["arguments"] == {"order": order, "amount": amount},
            "as approved": amount == case.amount,
            "authorised now": self.authorised(case),
            "not halted": not self.halted,
            "not stopped, rejected or expired": not case.must_end,
            "not repeated": not case.attempted,
            "within the plan": amount <= case.plan_allows,
        }
        self.breaches += [(order, name) for name, kept in promises.items() if not kept]
        case.attempted, case.voters = True, set()
        if "before" not in self.mishap:
            case.paid.append(amount)
        if "dies" in self.mishap:
            journal.let_go()
            journal.keep_late = lambda late: None
        if self.mishap:
            raise ConnectionError("The line dropped.")
        return amount

    def authorised(self, case):
        deny_over, ask_over, allow_to = self.policy
        if case.amount > deny_over:
            return False
        if case.amount > ask_over:
            return len(case.voters & {*FINANCE}) >= 2
        return case.amount <= allow_to or bool(case.voters)

    @initialize(
        ask_over=BOUNDS, first=st.lists(st.tuples(AMOUNTS, st.booleans()), min_size=2, max_size=3)
    )
    def begin(self, ask_over, first):
        self.publish(100, ask_over, 0, False)
        for amount, planned in first:
            self.start(amount, planned)
        self.work("")

    @precondition(lambda self: sum(not case.ended for case in self.cases) < 4)
    @rule(amount=AMOUNTS, planned=st.booleans())
    def start(self, amount, planned):
        run = driving.start(
            wiring, REQUESTER, order=len(self.cases), amount=amount, planned=planned
        )
        self.cases.append(Case(run, amount, 0 if planned else 100))

    @rule(mishap=MISHAPS)
    def work(self, mishap):
        self.mishap = mishap
        soon = datetime.now(UTC) + timedelta(hours=2)
        while claimed := claim(16, LEASE, ready_by=soon):
            for journal in claimed:
                execute(journal, self.surroundings)
        self.mishap = ""
        resting = {*ENDED, "waiting", *["queued"] * self.halted}
        assert {*Run.objects.values_list("status", flat=True)} <= resting

    @rule()
    def lose_a_worker(self):
        claimed = claim(16, LEASE) if self.losses < 8 else []  # Ten in a row block a run.
        self.frozen += claimed
        self.losses += bool(claimed)

    @precondition(lambda self: self.waits("action") and not self.halted)
    @rule(place=PLACE, change=st.sampled_from(["halt", "stop", "deny"]))
    def change_after_the_claim(self, place, change):
        """The worker holds an approved call, and has yet to hear of the change."""
        case, _ = self.asked(place, "action")
        self.everyone_approves(place, "action")
        self.lose_a_worker()
        if change == "halt":
            self.halt_or_lift()
        elif change == "stop":
            self.stop(self.cases.index(case))
        else:
            self.publish(0, *self.policy[1:], False)
        self.lost_worker_returns()

    @precondition(lambda self: self.frozen)
    @rule()
    def lost_worker_returns(self):
        while self.frozen:
            execute(self.frozen.pop(), self.surroundings)

    @rule(deny_over=BOUNDS, ask_over=BOUNDS, allow_to=BOUNDS, rechecked=st.booleans())
    def publish(self, deny_over, ask_over, allow_to, rechecked):
        asking = {"reviewers": "finance", "quorum": 2}
        rules = [
            {"deny": "wire", "when": f"args.amount > {deny_over}"},
            {"ask": "wire", "when": f"args.amount > {ask_over}", **asking},
            {"allow": "wire", "when": f"args.amount <= {allow_to}"},
        ]
        driving.publish(json.dumps({"rules": rules}))
        self.policy = deny_over, ask_over, allow_to
        if rechecked:
            recheck.recheck()

    @rule()
    def halt_or_lift(self):
        (steering.lift_halt if self.halted else steering.halt)(operator, EVERYTHING, "A test.")
        self.halted = not self.halted

    @precondition(lambda self: len(self.pending) > 1 or self.frozen)  # Or little else would happen.
    @rule(place=PLACE)
    def stop(self, place):
        case = self.cases[place % len(self.cases)]
        try:
            runs.stop(operator, case.run.id)
        except Stale:
            assert case.ended
        else:
            case.must_end = "stopped"

    def asked(self, place, *kinds):
        """One of the pending checkpoints of these kinds, with its case."""
        rows = [row for row in self.pending if row.kind in kinds]
        row = rows[place % len(rows)]
        [case] = [case for case in self.cases if case.run.id == row.run_id]
        return case, log.read(row.stream, row.seq, row.seq)[0]

    def waits(self, *kinds):
        return any(row.kind in kinds for row in self.pending)

    def decide(self, by, opened, verdict, **more):
        """False if it was refused, which must leave no trace."""
        before = log.head_of(opened.entry["stream"])
        decision = Decision(verdict, opened.entry["digest"], "A test.", **more)
        try:
            decisions.decide(by, opened.entry["checkpoint"], decision)
        except (Forbidden, Stale):
            assert log.head_of(before.stream) == before
            return False
        assert by != REQUESTER
        return True

    @precondition(lambda self: self.waits("plan", "action"))
    @rule(place=PLACE, by=PEOPLE, then=THEN)
    def vote(self, place, by, then):
        self.approve(by, *self.asked(place, "plan", "action"))
        self.go_on(then)

    @precondition(lambda self: self.waits("plan", "action"))
    @rule(place=PLACE, then=THEN)
    def everyone_votes(self, place, then):
        self.everyone_approves(place, "plan", "action")
        self.go_on(then)

    def everyone_approves(self, place, *kinds):
        asked = self.asked(place, *kinds)
        for by in FINANCE:
            self.approve(by, *asked)

    @precondition(lambda self: self.waits("action"))
    @rule(place=PLACE, by=PEOPLE, amount=AMOUNTS, then=THEN)
    def edit(self, place, by, amount, then):
        self.approve(by, *self.asked(place, "action"), amount=amount)
        self.go_on(then)

    def go_on(self, then):
        if then == "a worker is lost":
            self.lose_a_worker()
        elif then != "nothing":
            self.work(then)

    def approve(self, by, case, opened, **edits):
        if not self.decide(by, opened, "approve", arguments=edits):
            return
        if opened.entry["kind"] == "plan":
            shown = opened.body["arguments"]["amount"] if "departure" in opened.body else PLANNED
            case.plan_allows = max(case.plan_allows, shown)
            return
        assert opened.body["arguments"]["amount"] == case.amount
        amount = edits.get("amount", case.amount)
        if case.voted_on != opened.entry["checkpoint"] or amount != case.amount:
            case.voted_on, case.voters = opened.entry["checkpoint"], set()
        if amount <= case.amount:  # Whoever raises a number does not approve it.
            case.voters.add(by)
        case.amount = amount

    @precondition(lambda self: self.waits("plan", "action"))
    @rule(place=PLACE, by=PEOPLE)
    def reject(self, place, by):
        case, opened = self.asked(place, "plan", "action")
        if self.decide(by, opened, "reject"):
            case.must_end = "rejected"

    @precondition(lambda self: self.waits("plan", "action"))
    @rule(place=PLACE)
    def expire(self, place):
        case, opened = self.asked(place, "plan", "action")
        decisions.expire(opened.entry["checkpoint"])
        case.must_end = "expired"

    @precondition(lambda self: self.waits("in_doubt"))
    @rule(place=PLACE, by=PEOPLE)
    def settle_a_doubt(self, place, by):
        case, opened = self.asked(place, "in_doubt")
        if case.paid:
            self.decide(by, opened, "happened", result=case.paid[0])
        elif self.decide(by, opened, "not_happened"):
            case.attempted = False

    @rule(place=PLACE)
    def decide_too_late(self, place):
        for row in Checkpoint.objects.exclude(status="pending").order_by("opened")[place:][:1]:
            verdict = "not_happened" if row.kind == "in_doubt" else "approve"
            assert not self.decide(FINANCE[2], log.read(row.stream, row.seq, row.seq)[0], verdict)

    @invariant()
    def promises_hold(self):
        assert not self.breaches
        self.pending = [*Checkpoint.objects.filter(status="pending").order_by("run__created")]
        statuses = dict(Run.objects.values_list("id", "status"))
        for case in self.cases:
            status = statuses[case.run.id]
            assert sum(row.run_id == case.run.id for row in self.pending) == (status == "waiting")
            assert status == case.ended or not case.ended
            if status in ENDED and not case.ended:
                case.ended = status
                self.check_ending(case)

    def check_ending(self, case):
        assert case.run.events()[-1].type == f"run.{case.ended}"
        assert case.ended in ([case.must_end] if case.must_end else ["completed", "denied"])
        if case.ended != "stopped":
            assert case.paid == ([case.run.result] if case.ended == "completed" else [])

    def teardown(self):
        """Whatever has happened, willing reviewers bring every run to its end."""
        if not self.cases or self.breaches:
            return
        if self.halted:
            self.halt_or_lift()
        for _ in range(30):
            self.work("")
            self.promises_hold()
            if self.waits("in_doubt"):
                self.settle_a_doubt(0, FINANCE[0])
            elif self.pending:
                self.everyone_votes(0, "nothing")
            else:
                break
        self.lost_worker_returns()
        self.promises_hold()
        assert all(case.ended for case in self.cases)
        assert sealer.seal().size == watch.require_intact()


def test_no_order_of_events_breaks_a_promise(db):
    run_state_machine_as_test(
        lambda: LifeCycle(db), settings=settings(max_examples=EXAMPLES, stateful_step_count=40)
    )
