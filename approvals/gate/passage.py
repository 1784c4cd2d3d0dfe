"""Works out what the gate says to one step, under one control state. It commits nothing."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from approvals.checkpoints import requests, votes
from approvals.control import Control
from approvals.gate import foresight, standing
from approvals.gate.bounds import Plan
from approvals.gate.contract import Clause, Departure, Refusal
from approvals.gate.steps import Call, Guarded, Step
from approvals.gate.tallies import CountedPast, RunPast
from approvals.policy.verdicts import Ground, Proposal, Ruling
from approvals.words import REQUESTER, STAND_IN, Effect, Kind, Verdict
from audit.events import Event, event
from audit.language import gettext_noop
from audit.statements import Change
from audit.values import Json

_DOUBT_ASKS = Ground(
    Verdict.ASK, "in_doubt", gettext_noop("Nobody knows whether this took effect.")
)
_NO_PLAN = Ground(
    Verdict.DENY, "plan_first", gettext_noop("This flow may not write before a plan is approved.")
)
_ASKS_REQUESTER = Ground(
    Verdict.ASK, "question", gettext_noop("The flow asks whoever started it."), reviewers=REQUESTER
)
_PLAN_VOID = Ground(
    Verdict.ASK, "approval", gettext_noop("A restore from a backup voided the plan's approval.")
)
_MAYBE_LOST = gettext_noop(
    "Oversight was restored from a backup. This call may have been made after that backup, "
    "perhaps with other arguments."
)
_MODELS_RUN = Ruling.of([Ground(Verdict.ALLOW, "default", "")])
_TOO_LATE = Refusal("expired", gettext_noop("The approval ran out before the call could start."))

Guards = Callable[[], Guarded]
Shown = dict[str, Json]


class Outcome(NamedTuple):
    event: Event
    deadline: datetime | None = None  # It may commit only before this,
    changes: Sequence[Change] = ()  # and only together with these.


class Passage:
    def __init__(self, step: Step, state: Control, now: datetime) -> None:
        self.step, self.state, self.now = step, state, now

    def hold(self) -> Outcome | None:
        if not self.state.halts or (scope := self.state.halt_on(self.step.flows)) is None:
            return None
        body = {"scope": scope, "reason": self.state.halts[scope]["reason"]}
        return Outcome(event("run.held", body, root=self.step.flows[0], flow=self.step.flows[-1]))

    def deny_if_halted(self, call: Call) -> Outcome | None:
        """For an outside agent, which cannot be put to sleep until the halt is lifted."""
        if (held := self.hold()) is None:
            return None
        ground = Ground(Verdict.DENY, "halt", f"Halted: {held.event.body['reason']}")
        return self.deny(Ruling.of([ground]), self._shown(call), effect=call.effect.value)

    def ceiling(self, spends: bool = False) -> Outcome | None:
        """Ends the run. A flow that could catch this could also go on for ever."""
        history, bounds = self.step.journal.history, self.state.policy.bounds(self.step.flows)
        if len(history.steps) >= bounds.max_steps and not self.step.events:
            reached = f"{bounds.max_steps:,} steps"
        elif spends and history.spend >= bounds.max_spend * 10**6:
            reached = f"${bounds.max_spend:,f} for models"
        else:
            return None
        body, root = {"error": f"The run has reached its ceiling of {reached}."}, self.step.flows[0]
        return Outcome(event("run.denied", body, root=root, flow=root, rule="ceiling"))

    def tool(self, call: Call, guards: Guards) -> Outcome:
        return self.unless_in_doubt(self._tool(call, guards))

    def unless_in_doubt(self, outcome: Outcome) -> Outcome:
        """A refusal says that nothing happened, which an earlier attempt may leave open."""
        intent = outcome.event.type != "tool.intent" and self.step.open_intent()
        if intent and intent.entry["effect"] != Effect.READ:
            return self.in_doubt(
                intent, gettext_noop("An attempt failed, and the call may not be repeated now.")
            )
        return outcome

    def _tool(self, call: Call, guards: Guards) -> Outcome:
        ruling, past = self._judge(call)
        shown = self._shown(call)
        if ruling.verdict is not Verdict.DENY:
            guarded = guards()
            if guarded.rewritten:
                # Both forms are judged, so that a rewrite cannot slip a call under a rule.
                proposed, call = call, guarded.rewritten
                rewritten, past = self._judge(call)
                ruling = rewritten.with_grounds(ruling.grounds)
                shown = self._shown(call) | {"proposed": proposed.arguments.stored}
            ruling = ruling.with_grounds(guarded.grounds)
            if guarded.notes:
                shown["guards"] = guarded.notes
        if self.step.maybe_lost(call.effect):
            return self._maybe_lost(call, ruling, shown)
        if ruling.verdict is Verdict.DENY:
            return self.deny(ruling, shown, effect=call.effect.value)
        outcome = self._planned(call, ruling, shown)
        if outcome.event.type != "tool.intent":
            return outcome
        # A scheduled freeze changes no row when it begins, so the commit checks the clock.
        if self.state.freezes and (freeze := self.state.next_freeze(self.step.flows, self.now)):
            outcome = outcome._replace(deadline=min(freeze, outcome.deadline or freeze))
        return outcome._replace(changes=changes) if (changes := past.changes()) else outcome

    def _judge(self, call: Call) -> tuple[Ruling, RunPast]:
        facts = call.preview["facts"] if call.preview else {}
        known = (call.arguments.values, facts, call.notes.get("origins"), call.notes.get("context"))
        proposal = Proposal(call.tool, call.effect, self.step.flows, *known)
        journal = self.step.journal
        intents = self.step.all("tool.intent")
        counted = intents and any(intent.body["key"] == call.key for intent in intents)
        past = (CountedPast if counted else RunPast)(
            journal.run_id, journal.history.returned, self.now
        )
        ruling = self.state.judge(proposal, past, self.now)
        return ruling.with_grounds(past.repeats(proposal, call.once)) if call.once else ruling, past

    def _shown(self, call: Call) -> Shown:
        """With `numbers` and `flows`, the event alone is enough to judge the call again."""
        stored, values = call.arguments
        numbers = {} if values == stored else {n: v for n, v in values.items() if v != stored[n]}
        shown = {"tool": call.tool, "arguments": stored, "preview": call.preview}
        return {**shown, "numbers": numbers, "flows": [*self.step.flows], **call.notes}

    def _planned(self, call: Call, ruling: Ruling, shown: Shown) -> Outcome:
        effect, clause = str(call.effect), None
        contract = self.step.journal.history.contract
        if call.effect is not Effect.READ:
            place = contract.place(self.step.key, call.tool, call.effect, call.arguments)
            unplanned = place is None and not contract.prose
            if unplanned and (call.plan_first or self.state.demands_plan(self.step.flows)):
                return self.deny(Ruling.of([_NO_PLAN]), shown, effect=effect)
            if isinstance(place, Refusal):
                return self._refuse(place, shown, rule="plan", effect=effect)
            if isinstance(place, dict):
                return self._depart(call, ruling, shown | {"plan": contract.amended()}, place)
            shown["plan_step"] = place
            clause = None if place is None else contract.clauses[place]
        elif contract.clauses and (struck := contract.struck_read(call.tool, call.arguments)):
            return self._refuse(struck, shown, rule="plan", effect=effect)
        body = {**shown, "key": call.key, "repeatable": call.repeatable}
        if clause and standing.is_void(self.step, clause.approval[0]):
            # The plan still bounds the call, but those who decide plans must approve it anew.
            deciders = self.state.policy.deciders(Kind.PLAN, self.step.flows)
            ruling, clause = ruling.with_grounds([_PLAN_VOID, *deciders]), None
        if clause and (met := standing.met_by_plan(clause, call, ruling)):
            rest = [ground for ground in ruling.grounds if ground not in met]
            if not rest and self._only_planned():
                return self._by_plan(clause, ruling, shown, body, effect=effect)
            # The plan's share runs out like any approval, and its reviewers are then asked too.
            if rest and self.now < (until := standing.deadline(clause.approval[0], Ruling.of(met))):
                shown |= {"met_by_plan": Ruling.of(met).why}
                outcome = self._approved(call, Ruling.of(rest), shown, "tool.intent", body, None)
                return outcome._replace(deadline=min(until, outcome.deadline or until))
        deadline = clause.deadline if clause else None
        return self._approved(call, ruling, shown, "tool.intent", body, deadline)

    def _depart(self, call: Call, ruling: Ruling, shown: Shown, departure: Departure) -> Outcome:
        if covered := any(ground.by_plan for ground in ruling.grounds):
            departure["step"] |= {"covered": True, "preview": call.preview}
        shown |= {"departure": departure, "then": [foresight.outlook(ruling, covered)]}
        asked = foresight.of_departure(self.state, self.step.flows, ruling)
        return self._ask(Kind.PLAN, shown, asked, effect=call.effect.value)

    def _only_planned(self) -> bool:
        """False once a person was asked about this very call, or what became of it."""
        opened = self.step.all("checkpoint.opened")
        settled = len(self.step.since_settled()) < len(self.step.events)
        return not settled and all(each.entry["kind"] == Kind.PLAN for each in opened)

    def _by_plan(
        self, clause: Clause, ruling: Ruling, shown: Shown, body: Shown, **fields: Any
    ) -> Outcome:
        opened, decided = clause.approval
        fields |= {name: decided.entry[name] for name in ("checkpoint", "digest")}
        body = {**body, "satisfied_by": "plan"}
        return self._intent(
            "tool.intent", body, ruling, standing.deadline(opened, ruling), fields, shown
        )

    def model(self, call: Call, request: Shown, model: str, guards: Guards) -> Outcome:
        """`call` stands for the request wherever a person or a guard has a say."""
        provider = model.partition(":")[0]
        allowed = self.state.policy.bounds(self.step.flows).providers
        if allowed is not None and provider not in {*allowed, STAND_IN}:
            reason = f"Policy does not let this flow's data go to {provider}."
            return self.deny(
                Ruling.of([Ground(Verdict.DENY, "providers", reason)]), {"model": model}
            )
        guarded = guards()
        call, ruling = guarded.rewritten or call, _MODELS_RUN.with_grounds(guarded.grounds)
        noted = {"guards": guarded.notes} if guarded.notes else {}
        if ruling.verdict is Verdict.DENY:
            return self.deny(ruling, {"model": model, **noted})
        shown = {"tool": call.tool, "arguments": call.arguments.stored, "preview": call.preview}
        # Another attempt logs the data again only if a guard has made something else of it.
        data, earlier = call.arguments.stored["data"], self.step.all("model.intent")
        sent = [intent.body["data"] for intent in earlier if "data" in intent.body][-1:]
        body = request | noted | ({} if sent == [data] else {"data": data})
        outcome = self._approved(call, ruling, shown | noted, "model.intent", body, None)
        outcome.event.entry["versions"] |= {"model": model, **call.notes}
        return outcome

    def _approved(
        self,
        call: Call,
        ruling: Ruling,
        shown: Shown,
        type: str,
        body: Shown,
        deadline: datetime | None,
    ) -> Outcome:
        """The intent, if it needs no approval or has one that stands."""
        fields: dict[str, Any] = {"effect": str(call.effect)}
        approval = self.step.approval()
        # Once a person has been asked, a policy that has loosened since does not undo that.
        if ruling.verdict is Verdict.ASK or approval:
            if lacking := standing.lacking(self.step, call, ruling):
                asked = ruling if ruling.verdict is Verdict.ASK else standing.ASK_AGAIN
                shown = {**shown, **lacking, "editable": [*call.editable]}
                return self._ask(Kind.ACTION, shown, asked, **fields)
            assert approval
            deadline = standing.deadline(approval[0], ruling)
            fields |= {name: approval[1].entry[name] for name in ("checkpoint", "digest")}
        elif type == "model.intent":
            return Outcome(self.step.event(type, body, self._versions()))
        return self._intent(type, body, ruling, deadline, fields, shown)

    def _intent(
        self,
        type: str,
        body: Shown,
        ruling: Ruling,
        deadline: datetime | None,
        fields: dict[str, Any],
        shown: Shown,
    ) -> Outcome:
        if deadline and deadline <= self.now:
            return self._refuse(_TOO_LATE, shown, **fields)
        if self.step.open_intent():
            fields["retry"] = True
        return Outcome(self._ruled(type, body, ruling, **fields), deadline)

    def plan(self, plan: Plan) -> Outcome:
        flows = [*self.step.flows]
        ruling, then = foresight.of_plan(self.state, flows, plan)
        return self._ask(Kind.PLAN, {"plan": plan, "then": then, "flows": flows}, ruling)

    def prose_plan(self, call: Call, guards: Guards) -> Outcome:
        """The call that presents a plan in prose. It always asks, unless it is denied."""
        ruling, shown, effect = self._judge(call)[0], self._shown(call), call.effect.value
        if ruling.verdict is not Verdict.DENY:
            ruling = ruling.with_grounds(guards().grounds)
        if ruling.verdict is Verdict.DENY:
            return self.deny(ruling, shown, effect=effect)
        plan = Plan(title=(call.preview or {}).get("summary", ""), ordered=False, steps=[])
        plan["prose"] = True
        asked, last = foresight.of_departure(self.state, self.step.flows, ruling), self.step.last
        asked = foresight.of_plan(self.state, self.step.flows, plan)[0].with_grounds(
            asked.grounds[1:]
        )
        given = last.body["votes"] if last and last.verdict == "approve" else []
        if not (last and given and votes.satisfied(asked.needs, given, asked.handling)):
            return self._ask(Kind.PLAN, shown | {"plan": plan, "then": []}, asked, effect=effect)
        deadline = standing.deadline(self.step.all("checkpoint.opened")[-1], asked)
        fields = {name: last.entry[name] for name in ("checkpoint", "digest", "effect")}
        body = {**shown, "key": call.key, "repeatable": False}
        return self._intent("tool.intent", body, asked, deadline, fields, shown)

    def consultation(self, kind: Kind, shown: Shown) -> Outcome:
        ruling = foresight.of_consultation(self.state, self.step.flows, kind)
        return self._ask(kind, {**shown, "flows": self.step.flows}, ruling)

    def question_to_requester(self, shown: Shown, expires: timedelta) -> Outcome:
        ruling = Ruling.of([_ASKS_REQUESTER._replace(expires=expires)])
        return self._ask(Kind.QUESTION, shown, ruling, audience="requester")

    def in_doubt(self, intent: Event, cause: str) -> Outcome:
        shown = {name: intent.body[name] for name in ("tool", "arguments", "preview", "key")}
        approved = self.step.journal.history.requests.get(intent.entry.get("checkpoint", ""))
        needs = approved.body["needs"] if approved else {}
        return self._doubt(shown, needs, cause, effect=intent.entry["effect"])

    def _maybe_lost(self, call: Call, ruling: Ruling, shown: Shown) -> Outcome:
        contract = self.step.journal.history.contract
        place = contract.place(self.step.key, call.tool, call.effect, call.arguments)
        shown |= {"key": call.key, "plan_step": place if isinstance(place, int) else None}
        asked = self.step.all("checkpoint.opened")
        needs = ruling.needs if ruling.verdict is Verdict.ASK else {}
        needs = asked[-1].body["needs"] if asked else needs
        return self._doubt(shown, needs, _MAYBE_LOST, effect=call.effect.value, restored=True)

    def _doubt(self, shown: Shown, needs: dict[str, int], cause: str, **fields: Any) -> Outcome:
        # Those who had to approve the call say what became of it, and one of them is enough.
        groups = requests.deciding_groups(needs)
        ruling = Ruling.of([_DOUBT_ASKS._replace(reviewers=group) for group in groups or [""]])
        for named in self.state.policy.deciders(Kind.IN_DOUBT, self.step.flows, shown["tool"])[:1]:
            # A flow's layer can only tighten, so it takes the say from no group.
            if named.reviewers and not (groups and named.source and named.source.flow):
                ruling = Ruling.of([named])
            else:
                ruling = Ruling.of([named._replace(reviewers=group) for group in groups or [""]])
        shown["cause"] = cause
        return self._ask(Kind.IN_DOUBT, shown, ruling, **fields)

    def deny(self, ruling: Ruling, shown: Shown, **fields: Any) -> Outcome:
        if approval := self.step.approval():
            shown = {**shown, "approved_under": approval[0].entry["versions"]["policy"]}
        body = {**shown, "reason": ruling.reason}
        return Outcome(self._ruled("step.refused", body, ruling, **fields))

    def _ask(self, kind: Kind, shown: Shown, ruling: Ruling, **fields: Any) -> Outcome:
        # No deadline can settle what happened.
        expires = None if kind is Kind.IN_DOUBT else ruling.expires
        if expires and "patience" in shown:  # An outside agent waits no longer.
            expires = min(expires, timedelta(seconds=shown["patience"]))
        shown = {**shown, "handling": handling} if (handling := ruling.handling) else shown
        body, named = requests.ask(kind, shown, ruling.needs, expires)
        return Outcome(self._ruled("checkpoint.opened", body, ruling, **named, **fields))

    def _refuse(self, refusal: Refusal, shown: Shown, **fields: Any) -> Outcome:
        body, fields["verdict"] = {**shown, "reason": refusal.reason}, refusal.verdict
        return Outcome(self.step.event("step.refused", body, self._versions(), **fields))

    def _ruled(self, type: str, body: Shown, ruling: Ruling, **fields: Any) -> Event:
        fields["verdict"], fields["rule"] = str(ruling.verdict), ruling.rule
        return self.step.event(type, {**body, "why": ruling.why}, self._versions(), **fields)

    def _versions(self) -> dict[str, Any]:
        return {"policy": self.state.policy.version}
