"""`review`, `ask_person` and `ask_requester`: the checkpoints that a flow opens by itself."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar, cast, overload

from approvals.checkpoints.edits import is_raised
from approvals.gate import gate
from approvals.gate.passage import Shown
from approvals.gate.steps import Step
from approvals.policy.rules import DEFAULT_EXPIRY
from approvals.words import Kind
from audit.errors import Invalid
from audit.events import Event
from audit.values import canonical, plain
from oversight.engine.answers import answer_type
from oversight.engine.codecs import Codec, limited
from oversight.engine.frames import Frame, current
from oversight.engine.replay import raise_if_refused
from oversight.errors import DefinitionError

T = TypeVar("T")
# What these hold has no type at run time, so it could not be rebuilt from an edit.
_UNTYPED = (list, tuple, set, frozenset, dict)


def review(value: T, title: str = "", *, before: Any = None, editable: bool = False) -> T:
    """Holds a result until a reviewer releases it, and returns it as approved.

    The reviewer sees how it differs from `before`. Raises `Rejected`, `SentBack` or `Expired`.
    """
    frame, stored = current("review()"), limited(plain(value))
    if editable and isinstance(value, _UNTYPED):
        raise DefinitionError("An editable result is text, a number, a model or a dataclass.")
    codec = partial(Codec, type(value), "The result")
    shown = {"title": str(title), "value": stored, "editable": editable}
    shown["schema"] = codec().schema() if editable else {}
    if before is not None:
        shown["before"] = limited(plain(before))
    step = frame.step("a result", value)

    def released(opened: Event, decided: Event) -> Any:
        approved = decided.body.get("result", opened.body["value"])
        if canonical(approved) == canonical(stored):
            return value
        if isinstance(value, _UNTYPED):
            frame.replay.block(f"The result of step {step.key} is not the one that was approved.")
        return codec().validate(approved, "result")

    return cast(T, _settle(frame, step, shown, released, partial(gate.consult, step, Kind.RESULT)))


@overload
def ask_person(output: type[T], question: str, *, data: Any = None) -> T: ...
@overload
def ask_person(output: Any, question: str, *, data: Any = None) -> Any: ...
def ask_person(output: Any, question: str, *, data: Any = None) -> Any:
    """Hands a case to staff and returns their answer. Raises `Rejected` or `Expired`."""
    return _answer(
        "staff",
        output,
        question,
        data,
        lambda step, shown: gate.consult(step, Kind.QUESTION, shown),
    )


@overload
def ask_requester(
    output: type[T], question: str, *, data: Any = None, expires: timedelta = DEFAULT_EXPIRY
) -> T: ...
@overload
def ask_requester(
    output: Any, question: str, *, data: Any = None, expires: timedelta = DEFAULT_EXPIRY
) -> Any: ...
def ask_requester(
    output: Any, question: str, *, data: Any = None, expires: timedelta = DEFAULT_EXPIRY
) -> Any:
    """Asks whoever started the run, through the API. The answer approves nothing."""
    if not timedelta() < expires <= timedelta(days=366):
        raise DefinitionError("A question expires after more than no time, and within a year.")
    ask = partial(gate.ask_requester, expires=expires)
    return _answer("the requester", output, question, data, ask)


def _answer(
    whom: str, output: Any, question: str, data: Any, ask: Callable[[Step, Shown], Event]
) -> Any:
    frame, answer = current(f"A question to {whom}"), answer_type(output)
    shown = {"question": str(question), "data": limited(plain(data))}
    shown["schema"] = answer.codec.schema()
    # The wording is left out, so that changing it strands no run.
    step = frame.step(f"a question to {whom} of type {answer.name}", data)

    def given(opened: Event, decided: Event) -> Any:
        return answer.codec.validate(decided.body["result"], "result")

    return _settle(frame, step, shown, given, partial(ask, step))


def _settle(
    frame: Frame,
    step: Step,
    shown: Shown,
    read: Callable[[Event, Event], Any],
    ask: Callable[[Shown], Event],
) -> Any:
    """Asks until `read` can make a value of the decision."""
    replay = frame.replay
    while True:
        last, asked = step.last, step.all("checkpoint.opened")
        # What an edit has made of the request outlasts a withdrawal.
        again: Shown = {
            n: asked[-1].body[n] for n in ("value", "barred") if asked and n in asked[-1].body
        }
        if last and last.verdict in ("approve", "answer"):
            try:
                value = read(asked[-1], last)
            except Invalid as error:
                again["objection"] = str(error)
            else:
                if last.verdict == "answer" or "result" not in last.body:
                    break
                # Only the type knows what its defaults and validators make of an edit.
                edited = limited(plain(value))
                raised = last.body["raised"] or is_raised(again["value"], edited)
                if not (raised or last.body["again"]):
                    break
                raiser = [last.entry["actor"]] * raised
                again = {"value": edited, "barred": again.get("barred", []) + raiser}
        elif last:
            raise_if_refused(last)
        if frame.may_advance(step):
            ask(shown | again)
    if not frame.retracing:  # A halt also holds back a result that was released meanwhile.
        gate.hold_if_halted(step)
        replay.require_held()
    return value
