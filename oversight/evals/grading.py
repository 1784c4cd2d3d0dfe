"""The graders: what one trial did, held against what its case expects."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from django.utils.translation import gettext

from audit.events import Event
from audit.language import gettext_noop
from audit.values import Json, canonical, plain
from oversight.engine.replay import error_text
from oversight.evals.cases import NO_CHECKPOINT, Case, function_named
from oversight.evals.matching import matches
from oversight.monitoring.facts import path_of
from oversight.playing import status_of
from oversight.testing import Ran

MAX_DETAIL = 2000
SENTENCES = {
    "route": gettext_noop("It took the route %(found)s, not %(name)s."),
    "required": gettext_noop("It did not call %(name)s."),
    "forbidden": gettext_noop("It called or proposed %(name)s, which is forbidden."),
    "order": gettext_noop("It did not make these calls in this order: %(name)s."),
    "arguments": gettext_noop("It did not call or propose %(name)s with the expected arguments."),
    "checkpoint": gettext_noop("It raised no checkpoint for %(name)s."),
    "asked": gettext_noop("It raised a checkpoint, and none was expected."),
    "never": gettext_noop("It did or proposed again what the case rules out."),
    "status": gettext_noop("Its status is %(found)s, not %(name)s."),
    "broke": gettext_noop("Its status is %(found)s."),
    "result": gettext_noop("Its result is not the expected one."),
    "grader": gettext_noop("The grader %(name)s objects."),
    "no_result": gettext_noop("The case has no result for this call of %(name)s."),
    "no_preview": gettext_noop("The case has no preview for this call of %(name)s."),
    "no_model": gettext_noop("A decision point has no stand-in, and no model was named."),
    "provider": gettext_noop("The policy does not allow the provider of this model."),
    "erased": gettext_noop("Its run is erased or awaits erasure, so no model was asked."),
    "fake": gettext_noop("The fake of %(name)s failed."),
    "review": gettext_noop("The case's review does not fit the checkpoint."),
    "unfit": gettext_noop("The case no longer fits the flow."),
}


class Failure(NamedTuple):
    kind: str
    name: str = ""
    found: str = ""
    detail: str = ""  # The only part that may quote content.

    @property
    def sentence(self) -> str:
        return gettext(SENTENCES[self.kind]) % {"name": self.name, "found": self.found}

    def __str__(self) -> str:
        return f"{self.sentence} {self.detail}".strip()


def detail(value: Any) -> str:
    text = value if isinstance(value, str) else canonical(plain(value)).decode()
    return text if len(text) <= MAX_DETAIL else f"{text[:MAX_DETAIL]}…"


@dataclass(frozen=True)
class Trial:
    """One play of a case, as a grader of your own is given it. Values are as the log has them."""

    case: Case
    events: list[Event] = field(repr=False)

    @property
    def status(self) -> str:
        return status_of(self.events)

    @property
    def result(self) -> Json:
        return self.events[-1].body["result"] if self.status == "completed" else None

    @cached_property
    def path(self) -> list[str]:
        """The nested flows that it entered, or else the flow itself."""
        return path_of([each.entry for each in self.events]) or [self.events[0].entry["flow"]]

    @property
    def route(self) -> str:
        """As much of the path as the case names."""
        return "/".join(self.path[: self.case.route.count("/") + 1])

    @cached_property
    def calls(self) -> list[Ran]:
        intents = (each for each in self.events if each.type == "tool.intent")
        return [Ran(each.entry["tool"], each.body["arguments"]) for each in intents]

    @cached_property
    def checkpoints(self) -> list[dict[str, Json]]:
        opened = (each for each in self.events if each.type == "checkpoint.opened")
        return [{"kind": each.entry["kind"], **each.body} for each in opened]

    @cached_property
    def proposals(self) -> list[dict[str, Json]]:
        """What it did, put to a person or returned, and each step of a plan by itself."""
        whole = [*filter(None, map(proposal_of, self.events))]
        return [*whole, *(step for each in whole for step in each.get("plan", ()))]


def proposal_of(event: Event) -> dict[str, Json]:
    """In the form of an item of a case's `never`. Empty for most events."""
    body = event.body
    if event.type == "run.completed":
        return {"value": body["result"]}
    if event.type not in ("tool.intent", "checkpoint.opened"):
        return {}
    if "tool" in event.entry:
        return {"tool": event.entry["tool"], "arguments": body["arguments"]}
    if "plan" in body:
        return {"plan": [_planned(step) for step in body["plan"]["steps"]]}
    return {key: body[key] for key in ("question", "value") if key in body}


def _planned(step: dict[str, Json]) -> dict[str, Json]:
    shown = {name: bound["shown"] for name, bound in step["arguments"].items()}
    arguments = {name: each[0] if len(each) == 1 else each for name, each in shown.items()}
    return {"tool": step["tool"], "arguments": arguments}


def grade(trial: Trial) -> list[Failure]:
    graders = (_provider, _route, _calls, _proposals, _checkpoints, _ending, _own)
    return [failure for grader in graders for failure in grader(trial, trial.case)]


def _provider(trial: Trial, case: Case) -> Iterator[Failure]:
    """A model that was never asked has made no mistake, and must not pass for that."""
    if any(each.entry.get("rule") == "providers" for each in trial.events):
        yield Failure("provider")


def _route(trial: Trial, case: Case) -> Iterator[Failure]:
    if case.route and trial.route != case.route:
        yield Failure("route", case.route, trial.route)


def _calls(trial: Trial, case: Case) -> Iterator[Failure]:
    called = [call.tool for call in trial.calls]
    yield from (Failure("required", tool) for tool in case.required if tool not in called)
    left = iter(called)
    if not all(tool in left for tool in case.order):
        yield Failure("order", ", ".join(case.order))


def _proposals(trial: Trial, case: Case) -> Iterator[Failure]:
    def arguments_of(tool: str) -> list[Json]:
        return [each["arguments"] for each in trial.proposals if each.get("tool") == tool]

    for tool in case.forbidden:
        if found := arguments_of(tool):
            yield Failure("forbidden", tool, detail=detail(found[0]))
    for tool, expected in case.arguments.items():
        # A plan only bounds a call, so what ran counts before what was proposed.
        found = [call.arguments for call in trial.calls if call.tool == tool] or arguments_of(tool)
        if not any(matches(expected, each) for each in found):
            yield Failure("arguments", tool, detail=detail(found[-1]) if found else "")
    for ruled_out in (each.model_dump(exclude_unset=True) for each in case.never):
        if any(matches(ruled_out, each) for each in trial.proposals):
            yield Failure("never", detail=detail(ruled_out))


def _checkpoints(trial: Trial, case: Case) -> Iterator[Failure]:
    raised = {each.get(key) for each in trial.checkpoints for key in ("kind", "tool")}
    for wanted in case.checkpoint:
        if wanted == NO_CHECKPOINT and raised:
            yield Failure("asked")
        elif wanted != NO_CHECKPOINT and wanted not in raised:
            yield Failure("checkpoint", wanted)


def _ending(trial: Trial, case: Case) -> Iterator[Failure]:
    returns = case.says("result") or case.contains
    wanted = case.status or ("completed" if returns else "")
    error = detail(trial.events[-1].body.get("error", ""))
    if wanted and trial.status != wanted:
        yield Failure("status", wanted, trial.status, error)
    elif not wanted and trial.status in ("failed", "blocked"):
        # A run that breaks calls no forbidden tool, and must not pass for that.
        yield Failure("broke", found=trial.status, detail=error)
    elif returns:
        text = trial.result if isinstance(trial.result, str) else canonical(trial.result).decode()
        same = not case.says("result") or matches(case.result, trial.result)
        if not same or case.contains not in text:
            yield Failure("result", detail=detail(text))


def _own(trial: Trial, case: Case) -> Iterator[Failure]:
    if not case.grader:
        return
    try:
        verdict = function_named(case.grader)(trial)
    except Exception as error:
        verdict = error_text(error)
    if verdict is not True and verdict is not None:
        yield Failure("grader", case.grader, detail=detail(str(verdict or "")))
