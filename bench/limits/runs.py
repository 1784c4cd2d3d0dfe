"""The limits that a run meets, on the real engine and database."""

from datetime import timedelta
from functools import partial
from typing import Any

from approvals import runs, signalling
from audit.errors import Refused
from audit.stored_files import lifetime
from bench.limits import MIB, filled, limit
from oversight import Effect, File, approve_plan, decide, flow, parallel, tool, wait_for
from oversight.gateway import calls, conversations
from tests.support import driving


def numbers(size: int) -> list[int]:
    """As JSON it has `size` bytes, in as many values as a table of that size might."""
    count, rest = divmod(size - 3, 8)
    return [*range(10**6, 10**6 + count), 10**rest]


def nested(depth: int) -> Any:
    return [nested(depth - 1)] if depth else 0.5


@tool(effect=Effect.REVERSIBLE)
def take(value: Any) -> None: ...


@tool(effect=Effect.READ)
def give(size: int) -> list[int]:
    return numbers(size)


@tool(effect=Effect.READ)
def give_nested(depth: int) -> Any:
    return nested(depth)


@flow(tools=[take])
def taking(size: int) -> None:
    take(numbers(size - len('{"value":}')))


@flow(tools=[give])
def giving(size: int) -> int:
    return len(give(size))


@flow(tools=[give_nested])
def nesting(size: int) -> None:
    give_nested(size)


@flow()
def deciding(size: int) -> bool:
    return decide(bool, "Is it a table?", data=numbers(size), stand_in=bool)


@flow(tools=[take])
def planning(size: int, ordered: bool = True) -> None:
    approve_plan("Take them", [take.step(value=n) for n in range(size)], ordered=ordered)
    for n in range(size):
        take(n)


@flow(tools=[take])
def stepping(size: int) -> None:
    for n in range(size):
        take(n)


@flow(tools=[take])
def branching(size: int) -> None:
    parallel(partial(take, n) for n in range(size))


@tool(effect=Effect.IRREVERSIBLE)
def risk(value: int) -> None: ...


@flow(tools=[risk])
def asking(size: int) -> None:
    parallel((partial(risk, n) for n in range(size)), limit=100)


@flow()
def listening(size: int) -> None:
    parallel(
        (partial(wait_for, int, f"news_{n}", timeout=timedelta(days=1)) for n in range(size)),
        limit=100,
    )


@flow()
def filing(files: list[File]) -> None: ...


@flow()
def receiving(value: Any = None) -> None: ...


def complete(chosen: Any, size: int, **more: Any) -> None:
    run = driving.run(chosen, size=size, **more)
    if run.status == "waiting":
        run.approve()
    if run.status != "completed":
        raise Refused(run.error)


limit("A call's arguments, bytes", 4 * MIB)(partial(complete, taking))
limit("A result, bytes", 4 * MIB)(partial(complete, giving))
limit("A decision point's data, bytes", 4 * MIB)(partial(complete, deciding))
limit("Nesting of a result", 64)(partial(complete, nesting))
limit("Steps in a plan, carried out", 1000)(partial(complete, planning))
limit("Steps in an unordered plan, carried out", 1000)(partial(complete, planning, ordered=False))
limit("Steps in a run", 10_000)(partial(complete, stepping))
limit("Branches", 1000)(partial(complete, branching))


@limit("A run's input, bytes", MIB)
def _input(size: int) -> None:
    driving.run(receiving, value=numbers(size - len('{"value":}')))


@limit("Subjects of a run", 100)
def _subjects(size: int) -> None:
    runs.start(driving.AGENT, receiving.name, {}, subjects=[f"{n:255}" for n in range(size)])


@limit("A reviewer's reason, characters", 10_000)
def _reason(size: int) -> None:
    driving.run(planning, size=1).reject(filled(size, "No. "))


@limit("Signals to a run", 1000)
def _signals(size: int) -> None:
    run = driving.run(planning, size=1)
    for n in range(size):
        signalling.send(driving.AGENT, run.id, "news", n, str(n))


def waiting(chosen: Any, size: int) -> driving.Driven:
    if (run := driving.run(chosen, size=size)).status != "waiting":
        raise Refused(run.error)
    return run


@limit("Branches that all ask, then stopped", 1000)
def _stopped(size: int) -> None:
    runs.stop(driving.AGENT, waiting(asking, size).id)


@limit("Branches that all wait, then signalled", 1000)
def _signalled(size: int) -> None:
    signalling.send(driving.AGENT, waiting(listening, size).id, "news_0", 1)


@limit("A file, bytes", 20 * MIB)
def _file(size: int) -> None:
    lifetime.upload(driving.AGENT, bytes(size), "scan.bin", "")


@limit("Files in an input", 1000)
def _files(size: int) -> None:
    owner = driving.reviewer(f"uploader-{size}")
    files = [lifetime.upload(owner, b"%d" % n, "a.txt", "text/plain") for n in range(size)]
    driving.run(filing, owner, files=files)


@limit("Held calls in a conversation", 100)
def _held(size: int) -> None:
    run = conversations.of(driving.AGENT, "helper", str(size))
    for n in range(size):
        calls.ask(driving.AGENT, run, calls.OutsideCall(f"{size}/{n}", "unknown", {"n": n}))
