"""The one gate. Each function commits exactly one outcome: an intent, a refusal or a checkpoint.

An outcome is worked out from the control state that this process remembers, and commits only if
that state is still in force. Otherwise it is worked out again.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from approvals import control, sql
from approvals.checkpoints import requests
from approvals.control import Control
from approvals.gate import standing
from approvals.gate.bounds import Plan, PlanStep, corners
from approvals.gate.contract import Departure, Refusal
from approvals.gate.steps import Call, Step
from approvals.policy.verdicts import Ground, Ruling
from approvals.words import Effect, Kind, Verdict
from audit.database import Change, Conflict
from audit.events import Event
from audit.values import Json

_PLANS_ASK = Ground(Verdict.ASK, "plan", "The flow asks for approval of its plan.")
_DEPARTURES_ASK = Ground(Verdict.ASK, "plan", "This call is outside the approved plan.")
_DOUBT_ASKS = Ground(Verdict.ASK, "in_doubt", "Nobody knows whether this took effect.")
_NO_PLAN = Ground(Verdict.DENY, "plan_first", "This flow may not write before a plan is approved.")
_OUT_OF_REACH = Ground(Verdict.DENY, "reach", "The flow does not list this in tools= or flows=.")
_TOO_LATE = Refusal("expired", "The approval ran out before the call could start.")


class Outcome(NamedTuple):
    event: Event
    deadline: datetime | None = None  # It may commit only before this.


class Passage:
    """One step's way through the gate, under one control state."""

    def __init__(self, step: Step, state: Control, late: bool) -> None:
        self.step, self.state, self.late = step, state, late

    def tool(self, call: Call) -> Outcome:
        ruling = self._judge(call)
        outcome = self._tool(call, ruling)
        # A refusal would tell the flow that nothing happened, which an earlier attempt leaves open.
        writes = call.effect is not Effect.READ
        if writes and outcome.event.type != "tool.intent" and (intent := self.step.open_intent()):
            return self.in_doubt(intent, "An attempt failed, and the call may not be repeated now.")
        return outcome

    def _tool(self, call: Call, ruling: Ruling) -> Outcome:
        shown = {"tool": call.tool, "arguments": call.arguments.stored, "preview": call.preview}
        if ruling.verdict is Verdict.DENY:
            return self.deny(ruling, shown, effect=call.effect.value)
        if call.effect is Effect.READ:
            return self._approved(call, ruling, shown, None)
        contract = self.step.journal.history.contract
        place = contract.place(self.step.key, call.tool, call.effect, call.arguments)
        if place is None and call.plan_first:
            return self.deny(Ruling.of([_NO_PLAN]), shown, effect=call.effect.value)
        if isinstance(place, Refusal):
            return self._refuse(place, shown, rule="plan")
        if isinstance(place, dict):
            return self._departure(place, ruling, shown)
        deadline = None if place is None else contract.clauses[place].deadline
        return self._approved(call, ruling, shown | {"plan_step": place}, deadline)

    def _approved(
        self, call: Call, ruling: Ruling, shown: dict[str, Json], deadline: datetime | None
    ) -> Outcome:
        fields: dict[str, Any] = {"effect": call.effect.value}
        approval = self.step.approval()
        # Once a person has been asked, a policy that has loosened since does not undo that.
        if ruling.verdict is Verdict.ASK or approval:
            if lacking := standing.lacking(approval, call, ruling):
                asked = ruling if ruling.verdict is Verdict.ASK else standing.ASK_AGAIN
                shown = {**shown, **lacking, "editable": call.editable}
                return self._ask(Kind.ACTION, shown, asked, **fields)
            assert approval
            deadline = standing.deadline(approval[0], ruling)
            fields |= {name: approval[1].entry[name] for name in ("checkpoint", "digest")}
        if deadline and self.late:
            return self._refuse(_TOO_LATE, shown, **fields)
        body = {**shown, "key": call.key, "repeatable": call.repeatable}
        return Outcome(self._ruled("tool.intent", body, ruling, **fields), deadline)

    def model(self, request: dict[str, Json], provider: str, model: str) -> Outcome:
        versions = {"policy": self.state.policy.version, "model": f"{provider}:{model}"}
        return Outcome(self.step.event("model.intent", request, versions))

    def plan(self, plan: Plan) -> Outcome:
        rulings = [self._foresee(step) for step in plan["steps"]]
        grounds = [ground for each in rulings for ground in _asking(each)]
        shown = {"plan": plan, "then": [each[0].verdict for each in rulings]}
        return self._ask(Kind.PLAN, shown, Ruling.of([_PLANS_ASK, *grounds]))

    def in_doubt(self, intent: Event, cause: str) -> Outcome:
        shown = {name: intent.body[name] for name in ("tool", "arguments", "preview", "key")}
        # Those who had to approve the call say what became of it, and one of them is enough.
        approved = self.step.journal.history.requests.get(intent.entry.get("checkpoint", ""))
        groups = requests.deciding_groups(approved.body["needs"]) if approved else []
        ruling = Ruling.of([_DOUBT_ASKS._replace(reviewers=group) for group in groups or [""]])
        return self._ask(
            Kind.IN_DOUBT, shown | {"cause": cause}, ruling, effect=intent.entry["effect"]
        )

    def deny(self, ruling: Ruling, shown: dict[str, Json], **fields: Any) -> Outcome:
        if approval := self.step.approval():
            shown = {**shown, "approved_under": approval[0].entry["versions"]["policy"]}
        body = {**shown, "reason": ruling.reason}
        return Outcome(self._ruled("step.refused", body, ruling, **fields))

    def _departure(self, departure: Departure, ruling: Ruling, shown: dict[str, Json]) -> Outcome:
        plan = self.step.journal.history.contract.amended()
        shown = {**shown, "plan": plan, "departure": departure, "then": [ruling.verdict]}
        asked = Ruling.of([_DEPARTURES_ASK, *_asking([ruling])])
        return self._ask(Kind.PLAN, shown, asked, effect=departure["step"]["effect"])

    def _judge(self, call: Call) -> Ruling:
        facts = call.preview["facts"] if call.preview else {}
        values = call.arguments.values
        return self.state.policy.judge(call.tool, call.effect, self.step.flows, values, facts)

    def _foresee(self, step: PlanStep) -> list[Ruling]:
        """What the policy may say when the step is called, the likeliest to ask a person first."""
        judge, effect = self.state.policy.judge, Effect(step["effect"])
        rulings = [judge(step["tool"], effect, self.step.flows, args, {}) for args in corners(step)]
        order = (Verdict.ASK, Verdict.DENY, Verdict.ALLOW)
        return sorted(rulings, key=lambda ruling: order.index(ruling.verdict))

    def _ask(self, kind: Kind, shown: dict[str, Json], ruling: Ruling, **fields: Any) -> Outcome:
        # No deadline can settle what happened.
        expires = None if kind is Kind.IN_DOUBT else ruling.expires
        body, named = requests.ask(kind, shown, ruling.needs, expires)
        return Outcome(self._ruled("checkpoint.opened", body, ruling, **named, **fields))

    def _refuse(self, refusal: Refusal, shown: dict[str, Json], **fields: Any) -> Outcome:
        body, versions = {**shown, "reason": refusal.reason}, {"policy": self.state.policy.version}
        fields["verdict"] = refusal.verdict
        return Outcome(self.step.event("step.refused", body, versions, **fields))

    def _ruled(self, type: str, body: dict[str, Json], ruling: Ruling, **fields: Any) -> Event:
        fields |= {"verdict": ruling.verdict.value, "rule": ruling.rule}
        versions = {"policy": self.state.policy.version}
        return self.step.event(type, {**body, "why": ruling.why}, versions, **fields)


def _asking(rulings: list[Ruling]) -> list[Ground]:
    """The written ask rules among them: a plan needs their reviewers and quorum."""
    asked = (ruling for ruling in rulings if ruling.verdict is Verdict.ASK)
    return [ground for ruling in asked for ground in ruling.grounds if ground.rule != "default"]


def _pass(step: Step, way: Callable[[Passage], Outcome]) -> Event:
    state, late = control.remembered(), False
    while True:
        outcome = way(Passage(step, state, late))
        conditions = [Change(sql.SAME_CONTROL, [state.revision])]
        if outcome.deadline:
            conditions.append(Change(sql.BEFORE_DEADLINE, [outcome.deadline]))
        try:
            step.journal.commit(outcome.event, *conditions)
        except Conflict as conflict:
            late = conflict.sql == sql.BEFORE_DEADLINE
            state = control.current()
        else:
            return outcome.event


def admit_tool(step: Step, call: Call) -> Event:
    return _pass(step, lambda passage: passage.tool(call))


def admit_model(step: Step, request: dict[str, Json], provider: str, model: str) -> Event:
    return _pass(step, lambda passage: passage.model(request, provider, model))


def propose_plan(step: Step, plan: Plan) -> Event:
    return _pass(step, lambda passage: passage.plan(plan))


def raise_doubt(step: Step, intent: Event, cause: str) -> Event:
    return _pass(step, lambda passage: passage.in_doubt(intent, cause))


def deny_out_of_reach(step: Step, shown: dict[str, Json]) -> Event:
    return _pass(step, lambda passage: passage.deny(Ruling.of([_OUT_OF_REACH]), shown))
