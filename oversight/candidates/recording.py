"""A past run's steps, lent to a candidate, and how the candidate's way through them differs."""

from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, cast

from approvals import catalog
from approvals.gate.bounds import PlanStep
from approvals.gate.history import History
from approvals.gate.steps import Step
from approvals.words import Kind, Status
from audit.errors import Invalid
from audit.events import Event
from audit.values import Json, plain
from oversight.engine.replay import ASIDE, REFUSALS, Replay, describe
from oversight.flows import Flow
from oversight.monitoring.facts import ENDINGS, path_of
from oversight.tools import Tool

SAME, ROUTE, CALLS, ARGUMENTS, RESULT = "same", "route", "calls", "arguments", "result"
UNFINISHED = "unfinished"
# The steps that a shadow takes by itself. Any other, and any new kind of step, needs a record.
_OWN = (
    *("the flow ", "a decision of type ", "parallel branches"),
    *("an agent ", "a turn of an agent", "a procedure"),
)
_VALUES = ("now()", "uuid()", "random()")
_OUTCOMES = ("tool.result", "tool.failed", "wait.ended", "value.recorded")


class Recording:
    def __init__(self, events: list[Event]) -> None:
        self.events, self.history = events, History(events)
        self._unused: dict[str, deque[str]] = defaultdict(deque)  # Keys, by what a step asked for.
        for key in sorted(self.history.steps, key=_place):
            if ASIDE not in key:
                self._unused[self.history.steps[key][0].body["match"]].append(key)
        self._lent: dict[str, str] = {}  # The recorded step's key, by the candidate's.
        self._stop: dict[str, Json] | None = None

    def recall(self, replay: Replay, step: Step, what: str, asked: Any) -> None:
        """A step that has its outcome goes to no gate, tool, preview or person."""
        if what.startswith(_OWN) or _out_of_reach(replay, step):
            return
        if step.key not in self._lent and self._unused[step.match]:
            self._lent[step.key] = self._unused[step.match].popleft()
        events = self.history.steps.get(self._lent.get(step.key, ""))
        if events and _settled(events[-1]):
            history = replay.journal.history
            history.steps[step.key] = [*events]
            if events[-1].type == "tool.result" or events[-1].verdict == "happened":
                intent = step.last_attempt()
                history.returned.setdefault(intent.entry["tool"].casefold(), []).append(intent)
        elif what not in _VALUES:
            name = step.tool or _kind_of(what)
            proposed = {"call": name, "proposed": _proposed(step.tool, name, asked)}
            self._stop = self._stop or ({} if events else proposed)
            replay.end(Status.STOPPED, {"error": f"The baseline has no outcome for {what}."})

    def compare(self, shadow: list[Event]) -> tuple[dict[str, Any], dict[str, Json]]:
        """The entry's fields and the body of `shadow.compared`."""
        last = shadow[-1]
        before, after = (path_of([each.entry for each in run]) for run in (self.events, shadow))
        whole = last.type in ENDINGS and self._stop is None
        recorded = self._calls(sorted(self.history.steps, key=_place))
        made = self._calls([self._lent[key] for key in sorted(self._lent, key=_place)])
        body: dict[str, Json] = {"baseline_calls": [*recorded.values()], "calls": [*made.values()]}
        body |= {"ending": last.type} | _content(last) | (self._stop or {})
        # A run that failed on its way has not chosen another route, nor left out a call.
        chose = whole and last.type == "run.completed"
        if after != before[: len(after)] or (chose and after != before):
            outcome = ROUTE
        elif self._stop:
            twins = (k for k, name in recorded.items() if name == body["call"] and k not in made)
            if twin := next(twins, None):
                body["instead_of"] = twin
            outcome = ARGUMENTS if twin else CALLS
        elif not whole:
            outcome = UNFINISHED
        elif chose and [*made] != [*recorded]:
            outcome = CALLS
        else:
            end = ending_of(self.events)
            alike = (last.type, last.body.get("result")) == (end.type, end.body.get("result"))
            outcome = (SAME if [*made] == [*recorded] else CALLS) if alike else RESULT
        paths = {"path": "/".join(before), "candidate_path": "/".join(after)}
        costs = {"baseline_spend": self.history.spend, "whole": whole}
        return {"outcome": outcome, **paths, **costs}, body

    def _calls(self, keys: list[str]) -> dict[str, str]:
        """Of these steps, those that call a tool, ask a person or wait, each with its name."""
        firsts = {key: self.history.steps[key][0] for key in keys if ASIDE not in key}
        return {key: name for key, first in firsts.items() if (name := _name_of(first))}


def _out_of_reach(replay: Replay, step: Step) -> bool:
    """The gate denies a tool that the flow does not list, as it would in a real run."""
    name = step.flows[-1]
    flow = replay.versions.get(name) or cast(Flow[..., Any], catalog.flows[name])
    return step.tool is not None and all(tool.name != step.tool for tool in flow.tools)


def ending_of(events: list[Event]) -> Event:
    return next(each for each in reversed(events) if each.type in ENDINGS)


def recorded_arguments(step: list[Event]) -> dict[str, Json]:
    """What the baseline proposed, in the form in which the candidate's proposal is stored."""
    for each in step:
        if "arguments" in each.body:
            return dict(each.body.get("proposed", each.body["arguments"]))
        if "plan" in each.body:
            return _flattened(each.body["plan"]["steps"])
    return {"value": step[0].body.get("value", step[0].body.get("data"))}


def _proposed(tool: str | None, name: str, asked: Any) -> Json:
    if tool:
        with suppress(Invalid):
            return catalog.tools[tool].final_arguments(asked).stored
        return plain(asked)
    if name != Kind.PLAN:
        return {"value": plain(asked)}
    tools = cast(dict[str, Tool[..., Any]], catalog.tools)
    return _flattened(
        tools[each].step(bounds, times=times).stored for each, times, bounds in asked[1]
    )


def _flattened(plan: Iterable[PlanStep]) -> dict[str, Json]:
    return {
        f"{number}. {step['tool']}: {name}": value
        for number, step in enumerate(plan, 1)
        for name, value in [
            *((name, _bound(it["limit"], it["shown"])) for name, it in step["arguments"].items()),
            ("(times)", step["times"]),
        ]
    }


def _bound(limit: str, values: Any) -> Any:
    return values[0] if limit == "exactly" else {limit: values[0] if len(values) == 1 else values}


def _content(last: Event) -> dict[str, Json]:
    return {name: last.body[name] for name in ("result", "error") if name in last.body}


def _settled(last: Event) -> bool:
    if last.type in _OUTCOMES or last.verdict in (*REFUSALS, "happened"):
        return True
    # After the approval of a call, the call itself is still to come.
    decided = last.verdict in ("approve", "answer") and not last.body.get("again")
    return decided and "tool" not in last.entry


def _name_of(first: Event) -> str | None:
    if tool := first.entry.get("tool"):
        return str(tool)
    # A guard may put a model's request to a person, which is no call of the flow's.
    asks = first.type == "checkpoint.opened" and first.entry["kind"] != Kind.ACTION
    return _kind_of(describe(first)) if asks or first.type == "wait.started" else None


def _kind_of(what: str) -> str:
    """Of "a plan" or "a wait for the signal paid", the second word."""
    return what.split()[1]


def _place(key: str) -> list[str]:
    return [part.zfill(9) for part in key.split(".")]
