"""The parts of the policy workload: `python -m bench.policy PART SIZE`."""

import json
import resource
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from statistics import median

import django

from oversight import Effect, flow, tool

VERDICTS = 2000
CALLS_IN_A_RUN = 10
IN_FORCE = "rules:\n- allow: transfer\n"
DRAFT = f"""{IN_FORCE}
- ask: transfer
  when: args.amount > 90
- ask: transfer
  over: 150
  sum: amount
  per: customer
  within: 1d
- deny: transfer
  unless_after: check_customer
  same: customer
"""


@tool(effect=Effect.READ)
def check_customer(customer: int) -> None: ...


@tool(effect=Effect.IRREVERSIBLE)
def transfer(customer: int, amount: Decimal) -> None: ...


@flow(tools=[check_customer, transfer])
def transfers(first: int) -> None:
    """Each customer is new, so the totals that a replay keeps grow with the log."""
    for customer in range(first, first + CALLS_IN_A_RUN // 2):
        check_customer(customer)
        transfer(customer, Decimal(customer % 100))


def policy(tools: list[str]) -> str:
    rule = "- ask: {}\n  when: args.amount > {} && flow == 'transfers'\n  reason: Large.\n"
    return "rules:\n" + "".join(rule.format(name, n) for n, name in enumerate(tools))


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def rules(rounds: int) -> dict[str, float]:
    from approvals.control import Control
    from approvals.policy import conditions
    from approvals.policy.checks import findings
    from approvals.policy.parse import read
    from approvals.policy.verdicts import Proposal

    call = Proposal("transfer", Effect.IRREVERSIBLE, ["transfers"], {"amount": 5.0}, {})

    def judge(state: Control) -> None:
        for _ in range(VERDICTS):
            state.judge(call)

    ten = ["transfer"] * 10
    texts = policy(ten), policy(ten + [f"other_{n}" for n in range(990)])
    states = [Control("", {}).with_layer("organisation", text) for text in texts]
    assert states[0].judge(call) == states[1].judge(call)
    timed = [[seconds(partial(judge, state)) for state in states] for _ in range(rounds)]
    few, many = (median(times) / VERDICTS * 10**6 for times in zip(*timed, strict=True))
    figures = {"verdict, 10 rules, µs": few, "verdict, 1,000 rules, µs": many}
    figures["verdict, ratio"] = many / few
    for size in (1000, 10_000):
        # Every rule names a loaded tool, so that each is compared with its arguments.
        text = policy(["transfer"] * size)
        assert findings(text, "organisation", database=False) == []
        for name, work in (("parse", read), ("check", partial(findings, database=False))):
            times = []
            for _ in range(rounds):
                conditions.compiled.cache_clear()
                times.append(seconds(partial(work, text, "organisation")))
            figures[f"{name}, {size:,} rules, s"] = median(times)
    return figures


def fill(calls: int) -> dict[str, float]:
    """Real runs, through the gate."""
    from approvals import runs
    from approvals.gate.journal import claim
    from approvals.models import Run
    from approvals.policy.versions import publish
    from audit import commands, database
    from audit.access import Actor, Role, operator
    from oversight.engine.execution import execute
    from oversight.engine.replay import Surroundings

    commands.prepare_database()
    publish(operator, IN_FORCE, "For the benchmark.")
    agent = Actor("u-bench", "bench", frozenset({Role.AGENT}))
    for number in range(Run.objects.count(), calls // CALLS_IN_A_RUN):
        runs.start(agent, transfers.name, {"first": number * CALLS_IN_A_RUN // 2})
        for journal in claim(1, timedelta(days=1)):
            execute(journal, Surroundings())
    database.rows("ANALYZE")
    return {}


def replay(calls: int) -> dict[str, float]:
    from approvals.trials.replay import replay

    now, began = datetime.now(UTC), time.perf_counter()
    found = replay(DRAFT, "organisation", now - timedelta(days=1), now, lambda *_: None)
    took = time.perf_counter() - began
    assert found["calls"] == calls - calls % CALLS_IN_A_RUN and found["changed"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return {f"replay, {calls:,} calls, s": took, f"replay, {calls:,} calls, peak MiB": megabytes}


if __name__ == "__main__":
    django.setup()
    part = {"rules": rules, "fill": fill, "replay": replay}[sys.argv[1]]
    print(json.dumps(part(int(sys.argv[2]))), flush=True)
