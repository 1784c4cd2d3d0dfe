"""LangGraph with PostgresSaver, a connection for each thread, and every step saved in turn.

To spare it work, an interrupt shares the node of the step that it guards, the state holds only
the latest payload, and laps are a loop, because each further node slows every step.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from bench.work import APPROVED, Play, Setup, Work, approving, payload, require


class State(TypedDict):
    text: str
    done: int


def _node(step: str) -> Any:
    def node(state: State) -> State:
        if step in APPROVED:
            require(interrupt({"tool": step, "text": state["text"]}) == "approve", "it is approved")
        return {"text": payload(state["text"]), "done": state["done"] + 1}

    return node


def _graph(work: Work) -> Any:
    graph = StateGraph(State)
    names = [f"{step}_{number}" for number, step in enumerate(work.steps)]
    for name, step in zip(names, work.steps, strict=True):
        graph.add_node(name, _node(step))
    for before, after in pairwise([START, *names]):
        graph.add_edge(before, after)
    if work.laps == 1:
        return graph.add_edge(names[-1], END)
    total = work.laps * len(names)
    return graph.add_conditional_edges(names[-1], lambda s: names[0] if s["done"] < total else END)


@contextmanager
def playing(work: Work, setup: Setup) -> Iterator[Play]:
    own, url = threading.local(), os.environ["DATABASE_URL"]
    with PostgresSaver.from_conn_string(url) as first:
        first.setup()

    def connect() -> None:
        own.graph = _graph(work).compile(stack.enter_context(PostgresSaver.from_conn_string(url)))

    def config(text: str) -> dict[str, Any]:
        limit = work.laps * len(work.steps) + 2
        return {"configurable": {"thread_id": text[:32]}, "recursion_limit": limit}

    def run(text: str) -> None:
        state = own.graph.invoke({"text": text, "done": 0}, config(text), durability="sync")
        for _ in range(work.approvals):
            require("__interrupt__" in state, "the run is waiting")
            with approving():
                state = own.graph.invoke(Command(resume="approve"), config(text), durability="sync")

    def stored_result(text: str) -> str:
        return str(own.graph.get_state(config(text)).values["text"])

    def play(inputs: list[str]) -> Callable[[], list[str]]:
        list(threads.map(run, inputs))
        return lambda: list(threads.map(stored_result, inputs))

    with ExitStack() as stack, ThreadPoolExecutor(setup.threads, initializer=connect) as threads:
        yield play
