"""The parts of the evidence workload: `python -m bench.evidence PART SIZE`."""

import json
import random
import resource
import sys
import threading
import time
from collections.abc import Callable
from hashlib import sha256
from io import BufferedReader
from pathlib import Path
from statistics import median
from zipfile import ZipFile

import orjson

# The events of one run, in order. One run in FLOWS belongs to the flow `refund`.
RUN = (
    *("run.started", "model.intent", "model.answered", "tool.intent", "tool.result"),
    *("checkpoint.opened", "checkpoint.decided", "tool.intent", "tool.result", "run.completed"),
)
FLOWS = ("refund", *(f"other_{n}" for n in range(9)))
VERDICTS = {"tool.intent": "allow", "checkpoint.opened": "ask", "checkpoint.decided": "approve"}
RUNS_IN_A_COMMIT = 100
WRITERS = 8
FULL, FILTERED, KEY = Path("full.zip"), Path("filtered.zip"), Path("log.key")


def append_run(name: str, number: int) -> None:
    """Bodies are about 350 bytes, and half of that does not compress."""
    from audit import log
    from audit.events import Head, event

    flow, chance, events = FLOWS[number % len(FLOWS)], random.Random(number), []
    for type in RUN:
        tool = "pay_refund" if type.startswith(("tool", "checkpoint")) else None
        body = {"arguments": {"order": number, "note": chance.randbytes(150).hex()}, "ms": 12}
        events.append(
            event(type, body, root=flow, flow=flow, tool=tool, verdict=VERDICTS.get(type))
        )
    head = Head(f"run/{name}{number:024x}")
    log.append(head, log.chain(head, events))


def fill_log(events: int) -> None:
    """Grows the log to about `events` events, in runs of ten, and seals it. Needs Django set up."""
    from django.db import transaction

    from audit import commands, database, sealer
    from audit.models import Stream

    commands.prepare_database()
    runs = range(Stream.objects.filter(name__startswith="run/").count(), events // len(RUN))
    for start in range(0, len(runs), RUNS_IN_A_COMMIT):
        with transaction.atomic():
            for number in runs[start : start + RUNS_IN_A_COMMIT]:
                append_run("", number)
    sealer.seal()
    database.rows("ANALYZE")


def cost(name: str, work: Callable[[], object]) -> dict[str, float]:
    began = time.perf_counter()
    work()
    took = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak * (1 if sys.platform == "darwin" else 2**10) / 10**6
    return {f"{name}, s": took, f"{name}, peak MB": megabytes}


def fill(events: int) -> dict[str, float]:
    from audit import keys

    fill_log(events)
    KEY.write_text(str(keys.verifier_key()))
    return {}


def export(_: int, path: Path = FULL) -> dict[str, float]:
    from audit.access import operator
    from audit.export import export_zip
    from audit.models import Entry

    entries = None if path == FULL else Entry.objects.filter(flow=FLOWS[0])
    with path.open("wb") as out:
        figures = cost(f"export {path}", lambda: export_zip(out, operator, entries))
    return figures | {f"{path}, MB": path.stat().st_size / 10**6}


def verify(events: int, path: Path = FULL) -> dict[str, float]:
    from audit.proof.notes import VerifierKey
    from audit.proof.verify import verify

    def work() -> None:
        with path.open("rb") as file:
            found = verify(file, VerifierKey.parse(KEY.read_text()))
        assert found.entries >= events // len(RUN) // len(FLOWS) * len(RUN)

    return cost(f"verify {path}", work)


def bare(_: int) -> dict[str, float]:
    """Reads, parses and hashes each line, and compares nothing."""

    def work() -> None:
        with ZipFile(FULL) as archive:
            for name in ("entries.jsonl", "bodies.jsonl"):
                for line in BufferedReader(archive.open(name), 2**18):
                    orjson.loads(line)
                    sha256(line).digest()

    return cost("bare loop", work)


def check(_: int) -> dict[str, float]:
    from audit.witness.watch import check_all

    def work() -> None:
        assert check_all().faults == []

    return cost("full check", work)


def write(seconds: int) -> dict[str, float]:
    """Appends as fast as it can while a scheduler runs, and times each seal's oldest new entry."""
    from django.db import connection

    from audit import keys, sealer

    ends, commits = time.monotonic() + seconds, []

    def writer(name: str) -> None:
        number = 0
        while time.monotonic() < ends:
            append_run(name, number := number + 1)
            commits.append(number)
        connection.close()

    threads = [threading.Thread(target=writer, args=(f"w{n}-",)) for n in range(WRITERS)]
    oldest = """SELECT min(e.time) FROM audit_leaf l JOIN audit_entry e ON e.id = l.entry_id
        WHERE l."index" >= %s AND l."index" < %s"""
    # The scheduler is up once it has sealed something.
    size = keys.last_seal().size
    append_run("first-", 0)
    while keys.last_seal().size == size:
        assert time.monotonic() < ends + 60, "The scheduler seals nothing."
        time.sleep(0.02)
    size = first = keys.last_seal().size
    ends, lags = time.monotonic() + seconds, []
    for thread in threads:
        thread.start()
    while any(map(threading.Thread.is_alive, threads)) or size < first + len(commits) * len(RUN):
        assert time.monotonic() < ends + 600, "The scheduler has stopped sealing."
        if (sealed := keys.last_seal().size) > size:
            lags.append(time.time() - sealer.query(oldest, size, sealed)[0][0].timestamp())
            size = sealed
        time.sleep(0.02)
    return {
        "busy log, events/s": len(commits) * len(RUN) / seconds,
        "sealing lag, median s": median(lags),
        "sealing lag, worst s": max(lags),
    }


PARTS: dict[str, Callable[[int], dict[str, float]]] = {
    "fill": fill,
    "export": export,
    "verify": verify,
    "bare": bare,
    "export-filtered": lambda events: export(events, FILTERED),
    "verify-filtered": lambda events: verify(events, FILTERED),
    "check": check,
    "write": write,
}

if __name__ == "__main__":
    # An auditor has no Django, so its memory is not counted against verification.
    if not sys.argv[1].startswith(("verify", "bare")):
        import django

        django.setup()
    print(json.dumps(PARTS[sys.argv[1]](int(sys.argv[2]))), flush=True)
