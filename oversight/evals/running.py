"""Plays every case k times, each trial on the real engine and gate in a private database."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from django.conf import settings

from approvals import control
from approvals.checkpoints.decisions import Decision
from approvals.control import Control
from approvals.gate.versions import promoted
from approvals.private import private_database
from approvals.words import STAND_IN, new_id
from audit.errors import Invalid, Refused
from audit.events import Event
from oversight import candidates, playing
from oversight.engine.replay import Surroundings
from oversight.evals.cases import Case, Suite
from oversight.evals.doubles import Doubles, ForEveryTool
from oversight.evals.figures import Graded
from oversight.evals.grading import Failure, Trial, detail, grade
from oversight.evals.spending import Cap, Capped
from oversight.flows import Flow
from oversight.guidance import guidance_from

MAX_TRIALS = 50
MAX_CONCURRENCY = 64
MAX_DOLLARS = 10_000
MAX_REVIEWS = 200  # So that `then` ends a flow which asks again for as long as it is refused.


@dataclass(frozen=True)
class Options:
    trials: int = 1
    model: str = ""
    candidate: str = ""
    dollars: Decimal = Decimal(1)
    concurrency: int | None = None
    real_reads: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.trials <= MAX_TRIALS:
            raise Invalid(f"A case has 1 to {MAX_TRIALS} trials.")
        if self.concurrency is not None and not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise Invalid(f"1 to {MAX_CONCURRENCY} trials run at a time.")
        if not (self.dollars.is_finite() and 0 < self.dollars <= MAX_DOLLARS):
            raise Invalid(f"The spending cap is above 0 and at most {MAX_DOLLARS:,} dollars.")

    @property
    def at_once(self) -> int:
        """Trials that wait for nothing outside would only take turns, at twice the cost."""
        return self.concurrency or (8 if self.model or self.real_reads else 1)


class Report(NamedTuple):
    suite: str
    flow: str
    model: str
    version: str
    candidate: str
    trials: int
    cases: list[Graded]
    unplayed: list[str]  # The cases that the cap left without all their trials.
    cost: int


class _Played(NamedTuple):
    route: str
    ms: int
    cost: int
    calls: list[str]
    failures: list[Failure]


class Eval:
    def __init__(
        self,
        suite: Suite,
        options: Options,
        rules: Control,
        erased: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """`erased` takes a case's name, and is asked before each request to a model."""
        self.suite, self.options, self.erased = suite, options, erased
        self._stuck = ""
        # A halt or freeze guards the world, which no trial touches, and an eval may help lift it.
        kept = {
            key: rules.state[key] for key in rules.state.keys() & {"layers", "version", "dials"}
        }
        self.rules = Control(new_id(), kept)
        self.versions = _versions(suite.flow.name, options.candidate, rules)
        self.cap = Cap(options.model, int(options.dollars * 10**6)) if options.model else None
        self.guidance = guidance_from(settings.OVERSIGHT_GUIDANCE, "")

    def run(self, progress: Callable[[int, int], None] = lambda done, total: None) -> Report:
        cases, trials = self.suite.cases, self.options.trials
        graded, unplayed = [], []
        pool = ThreadPoolExecutor(self.options.at_once, "eval")
        try:
            played = pool.map(self._trial, (case for case in cases for _ in range(trials)))
            for done, case in enumerate(cases, 1):
                own = [*filter(None, islice(played, trials))]
                if len(own) == trials:
                    graded.append(_graded(case, own))
                else:
                    unplayed.append(case.name)
                progress(done, len(cases))
        finally:
            if self.cap:
                self.cap.reached = True  # After an interruption, nothing more is spent.
            pool.shutdown(cancel_futures=True)
        flow, candidate = self.suite.flow, self.options.candidate
        tried = candidates.loaded(flow.name).get(candidate) or self.versions.get(flow.name, flow)
        about = (self.options.model or STAND_IN, tried.version, candidate, trials)
        spent = self.cap.spent if self.cap else 0
        return Report(self.suite.name, flow.name, *about, graded, unplayed, spent)

    def _trial(self, case: Case) -> _Played | None:
        """None if the cap came first."""
        if self._stuck:
            raise playing.Overrun(self._stuck)
        if self.cap and self.cap.reached:
            return None
        doubles = Doubles(case, self.options.real_reads)
        model = self.cap and Capped(self.cap, doubles.gaps, partial(self.erased, case.name))
        surroundings = Surroundings(
            model=model or doubles,
            prefer_stand_ins=not model,
            guidance=self.guidance,
            tools=ForEveryTool(doubles.call),
            previews=ForEveryTool(doubles.preview),
            reconciles=ForEveryTool(doubles.reconcile),
            versions=self.versions,
            recall=doubles.recall,
        )
        began, flow = time.perf_counter(), self.suite.flow
        settle, signals = _reviewer(case, doubles.gaps), [(s.name, s.value) for s in case.signals]
        with private_database():
            control.adopt(self.rules)
            stored = flow.stored_input(case.input)
            try:
                script = (settle, signals, playing.MOST_SECONDS)
                trial = Trial(case, playing.play(flow.name, stored, surroundings, *script))
            except playing.Overrun as overrun:
                self._stuck = f"The eval has stopped at the case {case.name}: {overrun}"
                raise playing.Overrun(self._stuck) from None
        if model and model.cut_short:
            return None
        ms = round((time.perf_counter() - began) * 1000)
        cost = sum(each.entry.get("cost", 0) for each in trial.events)
        calls = [*dict.fromkeys(call.tool for call in trial.calls)]
        # What follows a gap says nothing about the flow, though the way there does.
        found = [each for each in grade(trial) if not doubles.gaps or each.kind in _DESPITE_GAPS]
        return _Played(trial.route, ms, cost, calls, [*doubles.gaps[:1], *found])


_DESPITE_GAPS = ("route", "forbidden", "never")


def _versions(flow: str, candidate: str, rules: Control) -> Mapping[str, Flow[..., Any]]:
    """What a new run would get, and the candidate on top."""
    loaded = candidates.loaded(flow)
    if candidate and candidate not in loaded:
        known = ", ".join(loaded) or "none"
        raise Invalid(f"{flow} has no candidate {candidate[:100]!r}. Those loaded: {known}.")
    chosen = (loaded[name] for name in (*promoted(rules, flow), candidate) if name in loaded)
    return {each.name: each for each in chosen}


def _reviewer(case: Case, gaps: list[Failure]) -> Callable[[Event], bool]:
    script = chain(case.reviews, repeat(case.then, MAX_REVIEWS))

    def settle(opened: Event) -> bool:
        if gaps or (said := next(script, None)) is None:
            return False
        try:
            playing.review(opened, Decision(digest="", **dict(said)))
        except Refused as refusal:
            gaps.append(Failure("review", detail=detail(str(refusal))))
        return not gaps

    return settle


def _graded(case: Case, trials: list[_Played]) -> Graded:
    failing = [each for each in trials if each.failures]
    failures: Iterable[Failure] = dict.fromkeys(f for each in failing for f in each.failures)
    return Graded(
        case.name,
        case.route,
        routes=[each.route for each in trials],
        ms=[each.ms for each in trials],
        passed=len(trials) - len(failing),
        cost=sum(each.cost for each in trials),
        calls=(failing or trials)[0].calls,
        failures=[*islice(failures, 20)],
    )
