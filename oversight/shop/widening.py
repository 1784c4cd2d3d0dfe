"""The demo's evals, shadows and canary, on top of its past runs."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from approvals import control
from audit.access import operator
from oversight.candidates import canary, deciding, shadow, trials
from oversight.engine.replay import Surroundings
from oversight.evals import evaluating, reading, regressions
from oversight.evals.running import Eval, Options
from oversight.monitoring import index
from oversight.shop.flows import brisk_account, careful_account, support

LABEL = "Made by the demo."
CASES = Path(__file__).with_name("cases.yaml")
SHADOWED = 12
MOST_CANARY_ROUNDS = 20


def evaluate(rejected_run: str) -> None:
    """The run's case fails as the shop is, and passes with the careful candidate."""
    rules, options = control.current(), Options(trials=2)
    regressions.make(operator, rejected_run)
    for candidate in (careful_account.function.__name__, ""):
        chosen, stored = replace(options, candidate=candidate), regressions.active(support.name)
        report = evaluating.run_stored(stored, chosen, rules, _quietly)
        evaluating.keep(operator, report, rules.policy.version, stored)
    for candidate in (brisk_account.function.__name__, ""):
        chosen = replace(options, candidate=candidate)
        report = Eval(reading.read(CASES, "", ""), chosen, rules).run(_quietly)
        evaluating.keep(operator, report, rules.policy.version)


def run_shadows() -> None:
    for candidate in (brisk_account, careful_account):
        named = (operator, support.name, candidate.function.__name__, LABEL)
        trial = trials.start_shadow(*named, runs=SHADOWED, dollars=Decimal(1), past=True)
        while trials.running(trials.SHADOW):
            shadow.job(Surroundings(prefer_stand_ins=True), trial, _quietly)


def run_canary(traffic: Callable[[], object]) -> None:
    named = (operator, support.name, brisk_account.function.__name__, LABEL)
    trials.start_canary(*named, share=trials.MAX_SHARE)
    try:
        for _ in range(MOST_CANARY_ROUNDS):
            traffic()
            index.catch_up()
            canary.watch()
            if not trials.running(trials.CANARY):
                return
    finally:
        for trial in trials.running(trials.CANARY):
            deciding.stop(operator, trial, LABEL)


def _quietly(*progress: object) -> None:
    pass
