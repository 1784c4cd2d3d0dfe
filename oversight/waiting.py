"""`wait_until` and `wait_for`: waits that hold no worker and survive a restart."""

from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar, overload

from approvals.gate import gate
from approvals.gate.steps import Step
from approvals.words import Status, check_signal_name
from audit.errors import Invalid
from audit.events import Event, timestamp
from oversight.engine.answers import answer_type
from oversight.engine.codecs import Codec
from oversight.engine.frames import Frame, current
from oversight.errors import DefinitionError, Expired

T = TypeVar("T")
WEEK = timedelta(days=7)
LONGEST = timedelta(days=3660)


def wait_until(moment: datetime | timedelta) -> None:
    """Waits until a time with a zone, or for as long as given."""
    frame = current("wait_until()")
    if isinstance(moment, datetime) and moment.utcoffset() is None:
        raise DefinitionError("wait_until() needs a time with a zone, such as now() + a duration.")
    step = frame.step("a wait")
    until = _begin(frame, step, moment, {})
    while step.events[-1].type != "wait.ended":
        frame.go_live()
        if frame.replay.journal.now() >= until:
            step.add("wait.ended", {})
        else:
            frame.pause(Status.WAITING, until)


@overload
def wait_for(output: type[T], signal: str, *, timeout: timedelta = WEEK) -> T: ...
@overload
def wait_for(output: Any, signal: str, *, timeout: timedelta = WEEK) -> Any: ...
def wait_for(output: Any, signal: str, *, timeout: timedelta = WEEK) -> Any:
    """The value of the next signal of that name, sent earlier or later. Raises `Expired`."""
    frame, answer = current("wait_for()"), answer_type(output)
    check_signal_name(signal)
    step = frame.step(f"a wait for the signal {signal}")
    until = _begin(frame, step, timeout, {"signal": signal, "schema": answer.codec.schema()})
    journal = frame.replay.journal

    def arrived() -> Event | None:
        return next((e for e in journal.history.signals.get(signal, ()) if e.time <= until), None)

    while (last := step.events[-1]).type != "wait.ended":
        frame.go_live()
        if sent := arrived():
            _take(step, answer.codec, sent)
        elif journal.now() < until:
            frame.pause(Status.WAITING, until, lambda: arrived() is not None)
        elif not gate.read(step, journal.look):  # One may have come in time, and be unread.
            step.add("wait.ended", {"reason": f"No signal {signal} came."}, verdict="expired")
    if last.verdict == "expired":
        raise Expired(last.body["reason"])
    return frame.replay.decode(step, answer.codec, last.body["value"])


def _begin(frame: Frame, step: Step, end: datetime | timedelta, body: dict[str, Any]) -> datetime:
    if step.last is None:
        frame.go_live()
        now = datetime.now(UTC)
        if (end if isinstance(end, timedelta) else end - now) > LONGEST:
            raise DefinitionError("A wait may last up to ten years.")
        until = now + end if isinstance(end, timedelta) else end
        step.add("wait.started", body | {"until": timestamp(until)})
    return datetime.fromisoformat(step.events[0].body["until"])


def _take(step: Step, codec: Codec, sent: Event) -> None:
    taken = {"signal": sent.body["name"], "sent": sent.entry["seq"]}
    try:
        value = codec.encode(codec.validate(sent.body["value"], "value"))
    except Invalid as error:
        step.add("wait.skipped", taken | {"error": str(error)})
    else:
        step.add("wait.ended", taken | {"value": value})
