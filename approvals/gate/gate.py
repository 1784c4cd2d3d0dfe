"""The one gate. Each function commits one outcome: an intent, a refusal, a checkpoint or a hold.

An outcome is worked out from the control state that this process remembers, and commits only if
that state and the tallies that it read are unchanged. Otherwise it is worked out again.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from random import uniform
from typing import Concatenate, ParamSpec, TypeVar

from django.db import Error

from approvals import control, sql
from approvals.gate.bounds import Plan
from approvals.gate.journal import Released
from approvals.gate.passage import Guards, Outcome, Passage, Shown
from approvals.gate.steps import Call, Step
from approvals.policy.verdicts import Ground, Ruling
from approvals.words import Kind, Status, Verdict
from audit.events import Event
from audit.key_files import KeyUnusable
from audit.language import gettext_noop
from audit.statements import Change, Conflict

logger = logging.getLogger(__name__)
P = ParamSpec("P")
R = TypeVar("R")

_OUT_OF_REACH = Ground(
    Verdict.DENY, "reach", gettext_noop("The flow does not list this in tools= or flows=.")
)
_EARLIEST = datetime.min.replace(tzinfo=UTC)


def _or_later(function: Callable[Concatenate[Step, P], R]) -> Callable[Concatenate[Step, P], R]:
    """Our own trouble is not the flow's: it must neither catch it nor fail of it."""

    def guarded(step: Step, /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(step, *args, **kwargs)
        except (Error, KeyUnusable):
            logger.exception("Run %s: the gate cannot judge, and will again", step.journal.run_id)
            step.journal.release(Status.QUEUED, due=datetime.now(UTC) + timedelta(seconds=5))
            raise Released from None

    return guarded


def admit_tool(step: Step, call: Call, guards: Guards) -> Event:
    return _pass(
        step, lambda passage: passage.hold() or passage.ceiling() or passage.tool(call, guards)
    )


def admit_outside(step: Step, call: Call, guards: Guards, kind: Kind) -> Event:
    return _pass(
        step,
        lambda passage: (
            passage.ceiling()
            or passage.deny_if_halted(call)
            or (passage.prose_plan if kind is Kind.PLAN else passage.tool)(call, guards)
        ),
    )


def admit_model(step: Step, call: Call, request: Shown, model: str, guards: Guards) -> Event:
    return _pass(
        step,
        lambda passage: (
            passage.hold()
            or passage.ceiling(spends=True)
            or passage.model(call, request, model, guards)
        ),
    )


def propose_plan(step: Step, plan: Plan) -> Event:
    return _pass(step, lambda passage: passage.hold() or passage.plan(plan))


def consult(step: Step, kind: Kind, shown: Shown) -> Event:
    return _pass(step, lambda passage: passage.hold() or passage.consultation(kind, shown))


def ask_requester(step: Step, shown: Shown, expires: timedelta) -> Event:
    return _pass(
        step, lambda passage: passage.hold() or passage.question_to_requester(shown, expires)
    )


def raise_doubt(step: Step, intent: Event, cause: str) -> Event:
    return _pass(step, lambda passage: passage.in_doubt(intent, cause))


def deny_out_of_reach(step: Step, shown: Shown) -> Event:
    ruling = Ruling.of([_OUT_OF_REACH])
    return _pass(step, lambda passage: passage.unless_in_doubt(passage.deny(ruling, shown)))


def withhold(step: Step, objection: Ruling, notes: list[Shown]) -> Event:
    """A guard objects to the result of a call that changed nothing."""
    return _pass(step, lambda passage: passage.deny(objection, {"guards": notes, "withheld": True}))


@_or_later
def read(step: Step, source: Callable[[], R]) -> R:
    """For whatever else a step reads from the database."""
    return source()


@_or_later
def hold_if_halted(step: Step) -> None:
    """An early look. Every call is held at its intent in any case."""
    if control.remembered().halts:
        state = control.current()
        if held := Passage(step, state, datetime.now(UTC)).hold():
            with suppress(Conflict):
                step.journal.commit(held.event, Change(sql.SAME_CONTROL, (state.revision,)))


@_or_later
def end_at_ceiling(step: Step) -> None:
    """For a new step that may pass no gate, such as a recorded value."""
    steps = len(step.journal.history.steps)
    # Now and then it asks anew, since only the gate brings news of a change.
    near = steps % 100 == 99 or steps >= control.remembered().policy.bounds(step.flows).max_steps
    if near and (ended := Passage(step, control.current(), datetime.now(UTC)).ceiling()):
        step.journal.commit(ended.event)


@_or_later
def _pass(step: Step, way: Callable[[Passage], Outcome]) -> Event:
    state, passed, contended = control.remembered(), _EARLIEST, 0
    while True:
        outcome = way(Passage(step, state, max(datetime.now(UTC), passed)))
        conditions = [Change(sql.SAME_CONTROL, (state.revision,)), *outcome.changes]
        if outcome.deadline:
            conditions.append(Change(sql.BEFORE_DEADLINE, (outcome.deadline,)))
        try:
            step.journal.commit(outcome.event, *conditions)
        except Conflict as conflict:
            if conflict.statement is sql.SAME_CONTROL:
                state = control.current()
            elif conflict.statement is sql.BEFORE_DEADLINE:
                passed = outcome.deadline or passed  # The database's clock may be ahead of ours.
            else:
                contended += 1  # Another call took the tally's next row.
                time.sleep(uniform(0, min(0.001 * 2**contended, 0.25)))
        else:
            return outcome.event
