"""What became of each run, and of everything that somebody was told had been done."""

from collections import Counter
from collections.abc import Iterator

from chaos.checker.history import History, Row, place

# None of the flows has a reason to fail or to be blocked.
ENDINGS = {f"run.{status}" for status in ("completed", "rejected", "denied", "expired", "stopped")}
SETTLING = ("checkpoint.decided", "checkpoint.expired", "checkpoint.withdrawn")


def _receipt(event: Row) -> tuple[object, ...]:
    """What `lost` makes of the receipt for this event."""
    type, run = event["type"], event["stream"].removeprefix("run/")
    if type == "policy.published":
        return type, event["versions"]["policy"]
    if type == "halt.set":
        return type, event["content"]["reason"]
    if type in ("checkpoint.voted", "checkpoint.decided"):
        return type, run, event["checkpoint"], event["actor"]
    return type, run


def lost(history: History) -> Iterator[str]:
    logged = set(map(_receipt, history.events))
    for receipt in history.receipts:
        if receipt["type"] != "sent" and tuple(receipt.values()) not in logged:
            yield f"{receipt} was acknowledged, and is not in the log"


def settled_twice(history: History) -> Iterator[str]:
    for checkpoint, times in Counter(e["checkpoint"] for e in history.of(*SETTLING)).items():
        if times > 1:
            yield f"checkpoint {checkpoint} was settled {times} times"


def after_the_end(history: History) -> Iterator[str]:
    ended = set()
    for event in history.events:
        if event["stream"] in ended and event["type"] != "step.late":
            yield f"{place(event)} is a {event['type']} after the end of its run"
        if event["type"] in ENDINGS:
            ended.add(event["stream"])


def stuck(history: History) -> Iterator[str]:
    """Every run has ended or waits for a person, and its status and its stream agree on which."""
    runs = history.runs()
    for run in runs.keys() | history.statuses.keys():
        status, events = history.statuses.get(run), runs.get(run, [])
        endings = [event["type"] for event in events if event["type"] in ENDINGS]
        opened = {e["checkpoint"] for e in events if e["type"] == "checkpoint.opened"}
        pending = opened - {e["checkpoint"] for e in events if e["type"] in SETTLING}
        waits = status == "waiting" and pending and not endings
        if not (waits or (endings == [f"run.{status}"] and not pending)):
            last = [(event["type"], event["content"].get("error")) for event in events[-2:]]
            yield f"run/{run} is {status}, after {last}"
