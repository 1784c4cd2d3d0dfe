"""`python -m bench.limits SECONDS MIB [WORD...]` tries the limits whose names hold a word."""

import json
import os
import resource
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

import django
from django.core.management import call_command
from django.db import connection

from audit.connections import hand_back
from audit.errors import Refused
from bench.limits import MIB, TRIALS, Trial

# Four times the size may take twice its share of time, and noise decides below half a second.
GROWTH, NOISE = 8, 0.5


def timed(trial: Trial) -> dict[str, Any]:
    with suppress(Refused):
        trial.attempt(min(trial.most // 8 + 1, 500))  # Imports are paid for once.
    found: dict[str, Any] = {"fault": "", "refusal": ""}
    for column, size in {
        "quarter": trial.most // 4,
        "at": trial.most,
        "past": trial.most + 1,
    }.items():
        began = time.process_time()
        try:
            trial.attempt(size)
        except Refused as refusal:
            found["refusal" if column == "past" else "fault"] = str(refusal)[:200]
        found[column] = time.process_time() - began
    if not found["refusal"]:
        found["fault"] = "It takes more than the limit."
    if found["at"] > max(GROWTH * found["quarter"], NOISE):
        found["fault"] += "Its time grows faster than its size."
    return found


def capped(trial: Trial, seconds: int, mib: int) -> dict[str, Any]:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        resource.setrlimit(resource.RLIMIT_DATA, (mib * MIB, mib * MIB))
        threading.stack_size(MIB)  # The cap counts a whole stack, and each branch has one.
        signal.alarm(20 * seconds)  # A deadlock uses no CPU time.
        try:
            found = timed(trial)
        except BaseException as error:
            found = {"fault": f"It raised {error!r:.200}"}
        os.write(writing, json.dumps(found).encode())
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        report = pipe.read()
    _, status, usage = os.wait4(child, 0)
    if os.WIFSIGNALED(status):
        report = json.dumps({"fault": f"{signal.strsignal(os.WTERMSIG(status))}."})
    peak = usage.ru_maxrss / (MIB if sys.platform == "darwin" else 1024)
    return {"limit": trial.most, "MiB": peak, **json.loads(report)}


def main(seconds: str, mib: str, *words: str) -> None:
    django.setup()
    for module in ("runs", "texts"):
        import_module(f"bench.limits.{module}")
    call_command("migrate", verbosity=0)
    connection.close()  # Each child opens its own.
    if connection.vendor == "postgresql":
        hand_back()
        connection.close_pool()
    chosen = (name for name in TRIALS if not words or any(word in name for word in words))
    print(json.dumps({name: capped(TRIALS[name], int(seconds), int(mib)) for name in chosen}))


if __name__ == "__main__":
    main(*sys.argv[1:])
