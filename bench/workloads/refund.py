"""Runs a second, each of six steps, a plan approval and an action approval.

The model and the tools answer at once, with 300 bytes. Oversight's clock stops when every run has
completed and every entry is sealed.
"""

from argparse import Namespace

from bench.contest import OURS, Figures, compare, table
from bench.stage import Servers
from bench.work import Setup, Work

WORK = Work(["model", "read", "read", "model", "write", "pay"])
COMPARES = True
OPTIONS = {
    "runs": (1200, "runs in each round, after half as many to warm up"),
    "rounds": (5, "rounds"),
    "workers": (2, "Oversight's Celery workers"),
    "clients": (24, "threads that start and approve Oversight's runs"),
    "at-once": (400, "Oversight's runs in progress"),
    "peer-processes": (2, "processes of each peer"),
    "langgraph-threads": (1, "threads in each process, with a connection each"),
    "dbos-threads": (4, "threads in each process"),
}


def setups_of(options: Namespace) -> dict[str, Setup]:
    setups = {OURS: Setup(options.workers, options.clients, options.at_once)}
    for peer, threads in (("langgraph", options.langgraph_threads), ("dbos", options.dbos_threads)):
        setups[peer] = Setup(options.peer_processes, threads, options.peer_processes * threads)
    return setups


def measure(on: Servers, options: Namespace) -> tuple[Figures, str]:
    systems = compare(on, WORK, options.runs, setups_of(options), options)
    rate = systems[OURS]["median"] if OURS in systems else None
    figures = {"runs_per_s": rate, "runs": options.runs, "rounds": options.rounds}
    return figures | {"systems": systems}, table("refund, runs/s", systems)
