"""The shapes workload: `python -m bench.shapes STEPS TURNS CALLS ROUNDS`."""

import json
import sys
import time
from datetime import timedelta
from functools import partial
from statistics import median
from typing import Any

import django

from oversight import Budget, Effect, Flow, agent, flow, parallel, propose, tool

POLICY = "rules: []\nmax_steps: 100000\n"


@tool(effect=Effect.READ)
def read_page(number: int) -> str:
    return f"{number:0300}"


@tool(effect=Effect.READ)
def take_a_second(number: int) -> int:
    time.sleep(1)
    return number


@flow(tools=[read_page])
def long_chain(size: int) -> int:
    return len([read_page(number) for number in range(size)])


@flow(tools=[read_page])
def long_agent(size: int) -> int:
    def read_on(data: None, heard: list[Any]) -> Any:
        return propose(read_page, number=len(heard)) if len(heard) < size - 1 else size

    return agent("Read every page.", output=int, budget=Budget(steps=2 * size), stand_in=read_on)


@flow(tools=[take_a_second])
def side_by_side(size: int) -> int:
    return len(parallel((partial(take_a_second, n) for n in range(size)), limit=size))


def played(shape: Flow[..., int], size: int) -> tuple[float, int]:
    """The seconds from the claim of a run to its end, and the bytes of its entries and bodies."""
    from approvals import runs
    from approvals.gate.journal import claim
    from approvals.words import stream_of
    from audit import log
    from audit.access import Actor, Role
    from audit.models import Entry
    from oversight.engine.execution import execute
    from oversight.engine.replay import Surroundings

    starter = Actor("u-bench", "bench", frozenset({Role.AGENT}))
    stream = stream_of(runs.start(starter, shape.name, {"size": size}))
    began = time.perf_counter()
    execute(claim(1, timedelta(days=1))[0], Surroundings())
    took = time.perf_counter() - began
    last = log.read(stream, log.head_of(stream).seq)[0]
    assert last.body.get("result") == size, last.body
    entries = Entry.objects.filter(stream=stream).with_bodies()
    return took, sum(len(f"{entry.line}{entry.body}".encode()) for entry in entries)


def measure(steps: int, turns: int, calls: int, rounds: int) -> dict[str, float]:
    from approvals.policy.versions import publish
    from audit import commands
    from audit.access import operator

    commands.prepare_database()
    publish(operator, POLICY, "For the benchmark.")
    played(long_chain, 50)  # Connections and prepared statements.
    sizes = (steps, 10 * steps)
    timed = [[played(long_chain, n)[0] / n * 1000 for n in sizes] for _ in range(rounds)]
    short, long = map(median, zip(*timed, strict=True))
    few, many = (played(long_agent, n)[1] / n for n in (turns, 10 * turns))
    return {
        f"a step of {steps:,}, ms": short,
        f"a step of {10 * steps:,}, ms": long,
        "a step, ratio": long / short,
        f"log for a turn of {turns:,}, bytes": few,
        f"log for a turn of {10 * turns:,}, bytes": many,
        "log for a turn, ratio": many / few,
        f"{calls} parallel one-second calls, s": median(
            played(side_by_side, calls)[0] for _ in range(rounds)
        ),
    }


if __name__ == "__main__":
    django.setup()
    print(json.dumps(measure(*map(int, sys.argv[1:]))), flush=True)
