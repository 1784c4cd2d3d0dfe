"""The evals workload: `python -m bench.evals CASES ROUNDS`."""

import json
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from statistics import median

import django

from bench.work import payload
from bench.workloads.refund import WORK

INPUT = {"steps": WORK.steps, "laps": 1, "text": payload("")}


def live(runs: int) -> None:
    from approvals.checkpoints.decisions import Decision, decide
    from approvals.gate.journal import claim
    from approvals.runs import start
    from audit.access import Actor, Role
    from oversight.engine.execution import execute
    from oversight.engine.replay import Surroundings

    agent = Actor("u-agent", "agent", frozenset({Role.AGENT}))
    reviewer = Actor("u-reviewer", "reviewer", frozenset({Role.REVIEWER}))
    for _ in range(runs):
        start(agent, "follow", INPUT)
        while claimed := claim(1, timedelta(days=1)):
            execute(claimed[0], Surroundings())
            for opened in claimed[0].history.pending.values():
                approval = Decision("approve", opened.entry["digest"])
                decide(reviewer, opened.entry["checkpoint"], approval)


def evaluated(cases: int, concurrency: int) -> None:
    """From checking the cases to the logged result."""
    from approvals import control
    from audit.access import operator
    from oversight.evals.cases import Suite, case_of, flow_named
    from oversight.evals.evaluating import keep
    from oversight.evals.running import Eval, Options

    flow = flow_named("follow")
    tools = {tool.name: {"result": payload("")} for tool in flow.tools}
    case = {"input": INPUT, "tools": tools, "then": "approve", "status": "completed"}
    case |= {"order": ["read", "write", "pay"], "checkpoint": ["plan", "pay"]}
    suite = Suite("bench", flow, [case_of(case | {"name": n}, flow) for n in range(cases)])
    report = Eval(suite, Options(concurrency=concurrency), control.current()).run()
    keep(operator, report, None)
    assert sum(each.passes for each in report.cases) == cases, report.cases[0].failures


def measure(cases: int, rounds: int) -> dict[str, float]:
    from approvals.models import Run
    from approvals.policy.versions import publish
    from audit import commands
    from audit.access import operator
    from bench.systems.oversight_flows import policy

    def each_ms(work: Callable[[int], None]) -> float:
        began = time.perf_counter()
        work(cases)
        return (time.perf_counter() - began) / cases * 1000

    commands.prepare_database()
    publish(operator, policy(), "For the benchmark.")
    works: list[Callable[[int], None]] = [live]
    works += (partial(evaluated, concurrency=at_once) for at_once in (1, 8))
    _warm_up, *timed = ([*map(each_ms, works)] for _ in range(rounds + 1))
    assert Run.objects.filter(status="completed").count() == cases * (rounds + 1)
    run, case, together = map(median, zip(*timed, strict=True))
    return {
        "a live run, ms": run,
        "a case, ms": case,
        "a case, eight at a time, ms": together,
        "a case against a live run": case / run,
    }


if __name__ == "__main__":
    django.setup()
    print(json.dumps(measure(*map(int, sys.argv[1:]))), flush=True)
