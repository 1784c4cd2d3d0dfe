"""The clock and randomness, as steps: a replay sees what the first execution saw."""

from collections.abc import Callable
from datetime import UTC, datetime
from random import SystemRandom
from typing import Any
from uuid import UUID, uuid4

from oversight.engine.frames import current


def now() -> datetime:
    return datetime.fromisoformat(_recorded("now", lambda: datetime.now(UTC).isoformat()))


def uuid() -> UUID:
    return UUID(_recorded("uuid", uuid4))


def random() -> float:
    """From 0 up to, but not including, 1."""
    return float(_recorded("random", SystemRandom().random))


def _recorded(kind: str, draw: Callable[[], Any]) -> Any:
    frame = current(f"{kind}()")
    step = frame.step(f"{kind}()")
    if step.last is None:
        frame.go_live()
        step.add("value.recorded", {"kind": kind, "value": draw()})
    return step.events[0].body["value"]
