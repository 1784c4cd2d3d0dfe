"""The demo's past. A script plays customers and a reviewer, and the real engine does the rest.

It pays nothing and deletes nothing, so the shop opens as it was stocked.
"""

from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from approvals import runs, steering
from approvals.accounts import users
from approvals.attention import votes
from approvals.checkpoints import decisions
from approvals.gate.journal import claim
from approvals.models import Checkpoint, Run, User
from approvals.policy import versions
from approvals.policy.rules import ORGANISATION
from approvals.words import Dial, stream_of
from audit.access import Role, operator
from audit.incidents.records import open_incident
from audit.incidents.standing import Severity
from oversight import Flow
from oversight.engine.execution import execute
from oversight.engine.replay import Surroundings
from oversight.monitoring import index, proposals
from oversight.register import firings
from oversight.shop import office, seed, widening
from oversight.shop.flows import support
from oversight.shop.models import Customer
from oversight.shop.widening import LABEL

SCRIPT = "demo-script"
CUSTOMER = "C-2"
NARROW = """\
  - ask: subscribe_marketing
  - ask: unsubscribe_marketing
"""
LATE = "The return window of 30 days has passed."
REMOVAL = "Remove me from your marketing list."
MISTAKEN = "The customer wants no more newsletters, and keeps the account."
# Each message, with the reviewer's reason if they reject it.
DAY = [
    ("Please stop the newsletter.", ""),
    ("Where is my order A-1004?", ""),
    ("Sign me up for your offers.", ""),
    (REMOVAL, ""),
    ("The milk jug (A-1005) from last spring has a dent. Please refund it.", LATE),
    ("Turn marketing mails on, please.", ""),
    ("Good morning!", ""),
    ("Subscribe me to the newsletter.", ""),
]
DAYS = 5  # Before the policy is widened, and again after it.
RENEWALS = 75
# The stand-in's keywords get these two wrong.
MISREAD_CLOSING = "Please close my account's newsletter subscription."
MISREAD_WISH = "No complaints, keep the newsletter coming!"


class Script:
    def __init__(self) -> None:
        self.agent = users.add_user(operator, SCRIPT, [Role.AGENT])
        self.reviewer = users.add_user(operator, f"{SCRIPT}-reviewer", [Role.REVIEWER])
        self._dice = Random(7)

    def write(self, message: str, objection: str = "") -> str:
        return self.play(support, objection, message=message)

    def play(self, flow: Flow[..., Any], objection: str = "", **input: str) -> str:
        input["customer_id"] = CUSTOMER
        run_id = runs.start(self.agent.actor, flow.name, input, subjects=[CUSTOMER])
        _work()
        while waiting := Checkpoint.objects.filter(run=run_id, closed=None).first():
            digest = decisions.snapshot(waiting.id).opened.entry["digest"]
            played = {"via": "demo", "seen_ms": self._dice.randint(12_000, 50_000)}
            verdict = "reject" if objection else "approve"
            decision = decisions.Decision(verdict, digest, objection, context=played)
            decisions.decide(self.reviewer.actor, waiting.id, decision)
            _work()
        return run_id

    def leave(self) -> None:
        """Or the reviewer would count as someone who can be asked."""
        for user in (self.agent, self.reviewer):
            users.change_user(operator, user, active=False)


def _work() -> None:
    # Never a named model, which would be paid for each of these runs.
    while claimed := claim(1, timedelta(minutes=1)):
        execute(claimed[0], Surroundings(prefer_stand_ins=True))


def make() -> None:
    """Only in a new installation, whose log holds nobody's real work."""
    policy = versions.in_force(ORGANISATION)
    used = Run.objects.all(), Customer.objects.all(), User.objects.filter(username=SCRIPT)
    if any(rows.exists() for rows in used) or policy != seed.POLICY.read_text("utf-8"):
        return
    seed.add_customers()
    script = Script()
    try:
        _widen(script, policy)
        _renew(script)
        widening.evaluate(script.write(MISREAD_CLOSING, MISTAKEN))
        widening.run_shadows()
        widening.run_canary(lambda: [script.write(REMOVAL, MISTAKEN) for _ in range(5)])
        _cause_incident(script)
    finally:
        script.leave()
        if versions.in_force(ORGANISATION) != policy:
            versions.publish(operator, policy, LABEL)
    index.catch_up()
    votes.follower.follow()
    firings.follower.follow()
    proposals.refresh()


def _widen(script: Script, policy: str) -> None:
    stages = {policy + NARROW: "Start narrow.", policy: "Mail preferences need no review."}
    for text, reason in stages.items():
        versions.publish(operator, text, f"{reason} {LABEL}")
        for message, objection in DAY * DAYS:
            script.write(message, objection)


def _renew(script: Script) -> None:
    flow = office.renew_consent
    steering.set_dial(operator, flow.name, Dial.ASK_EVERY_WRITE, f"It is new. {LABEL}")
    for _ in range(RENEWALS):
        script.play(flow)


def _cause_incident(script: Script) -> None:
    script.write("Subscribe me, please.")
    misread = stream_of(script.write(MISREAD_WISH))
    script.write("Subscribe me again, please.")
    title, now = "Newsletter switched off against a customer's wish", datetime.now(UTC)
    open_incident(operator, title, Severity.NOT_SERIOUS, now, misread, description=LABEL)
