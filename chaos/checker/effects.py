"""Holds the ledger against the log."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from chaos.checker.history import History, Row, place

READS = {"look_up"}
IDEMPOTENT = {"reserve"}


def _call(row: Row) -> tuple[object, ...]:
    return row["tool"], row["key"], *sorted(row["arguments"].items())


def unrecorded(history: History) -> Iterator[str]:
    """Each effect has an intent of its own, with the same arguments."""
    intents = Counter(_call(intent["content"]) for intent in history.of("tool.intent"))
    for call in Counter(map(_call, history.effects)) - intents:
        yield f"{call} took effect more often than it has intents"


def repeated(history: History) -> Iterator[str]:
    keys = defaultdict(list)
    for row in history.effects:
        keys[row["tool"], row["arguments"]["order"], row["arguments"]["part"]].append(row["key"])
    for (tool, order, part), used in keys.items():
        # The service behind an idempotent tool acts once for each key.
        if (times := len(set(used) if tool in IDEMPOTENT else used)) > 1:
            yield f"{tool} of order {order}, part {part}, took effect {times} times"


def invented(history: History) -> Iterator[str]:
    """What the log says was done is in the ledger."""
    done, latest = set(map(_call, history.effects)), {}
    for event in history.of("tool.intent", "tool.result"):
        step = event["stream"], event["step"]
        if event["type"] == "tool.intent":
            latest[step] = _call(event["content"])
        elif event["tool"] not in READS and latest.get(step) not in done:
            yield f"{place(event)} is the result of a call that had no effect"
